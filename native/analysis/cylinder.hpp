// The visitor that sums how far along its axis the points in each query's cylinder lie.
#pragma once

#include "analysis/subtrees.hpp"

namespace vx::detail {

// Relative to the lengths involved, this is more than rounding can move a point or a sphere.
template <class T>
inline constexpr T kSlack = 64 * std::numeric_limits<T>::epsilon();

// A cylinder on each query of a packet. A lane that has none has a negative bound and a NaN axis.
template <class T, int N>
struct CylinderPacket {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Point<Real> axis;
  Real bound;
  T radius, depth;

  // Taking the square along the axis from the whole square would cancel in a long cylinder.
  VX_FN Real squared_across(const Point<Real>& offset, const Real& along) const {
    const Point<Real> across = minus(offset, scaled(axis, along));
    return dot(across, across);
  }

  VX_FN Whole holds(const Point<Real>& offset, const Real& along) const {
    return (squared_across(offset, along) <= bound) & (magnitude(along) <= depth);
  }

  // The lanes whose cylinders surely hold all of a sphere.
  VX_FN Whole holds_sphere(const Packet<T, N>& packet, const Sphere<T>& sphere) const {
    const Point<Real> offset = packet.offsets_to(sphere.centre);
    const Real along = dot(offset, axis);
    const Real size = (magnitude(along) + radius) * kSlack<T> + sphere.radius;
    const Real room = Real(radius) - size;
    return (squared_across(offset, along) < room * magnitude(room)) &
           (magnitude(along) + size < depth);
  }
};

// The same cylinders in float32, which is enough to rule spheres out, and twice as quick.
template <int N>
struct RoughCylinders {
  using Real = Lanes<float, N>;
  using Whole = typename Real::Mask;
  static constexpr float kLeast = 1e-18f;  // its square does not underflow

  Point<Real> axis;
  Whole exists;
  Real radius, depth;

  template <class T>
  VX_FN explicit RoughCylinders(const CylinderPacket<T, N>& exact)
      : axis(narrowed(exact.axis)),
        exists(Real(0) <= as_floats(exact.bound)),
        radius(float(exact.radius) + kLeast),
        depth(float(exact.depth) + kLeast) {}

  template <class V>
  VX_FN static Point<Real> narrowed(const Point<V>& p) {
    return {as_floats(p.x), as_floats(p.y), as_floats(p.z)};
  }

  // The lanes whose cylinders may hold a part of a sphere. NaN, from an overflow, rules none out.
  template <class T>
  VX_FN Whole may_meet(const Packet<T, N>& packet, const Sphere<T>& sphere) const {
    constexpr float kShrink = 1 - kSlack<float>;
    const Point<Real> offset = narrowed(packet.offsets_to(sphere.centre));
    const Real along = dot(offset, axis), squared_along = along * along;
    const Real rim = radius + float(sphere.radius), end = depth + float(sphere.radius);
    const Whole apart = (rim * rim + squared_along < dot(offset, offset) * kShrink) |
                        (end * end < squared_along * kShrink);
    return equal(apart, 0) & exists;
  }
};

// The points' positions are summed from that of the first one found. From the query, a large change
// would cancel the digits of a small spread.
template <class T, int N>
struct CylinderSums {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;
  static constexpr bool kHasFixedReach = true;

  CylinderPacket<T, N> cylinders;
  Subtrees<T> subtrees;
  RoughCylinders<N> rough{cylinders};
  Whole count = 0;
  Real first = 0, sum = 0, squares = 0;

  // The packet's box is that of its cylinders.
  VX_DEVICE T reach() const { return 0; }
  VX_DEVICE bool can_add_children_of(const Node<T>& node) const { return subtrees.is_upper(node); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const auto meets = rough.may_meet(packet, subtrees.sphere(node, child));
    if (!might_fit(node, child)) return meets.any();
    const Real added = select(can_add(packet, node, child), Real(1), Real(0));
    return (meets & equal(as_floats(added), 0)).any();
  }

  VX_DEVICE bool might_fit(const Node<T>& node, int child) const {
    return can_add_children_of(node) && subtrees.sphere(node, child).radius < cylinders.radius;
  }

  // Across a tilted sheet that is very thin, the scatter's terms cancel, so it has to be opened.
  VX_DEVICE Whole can_add(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    constexpr T kLeastShare = sizeof(T) == 4 ? 1e-3 : 1e-6;
    const Scatter scatter = scatter_along(subtrees.of(node, child).scatter);
    return cylinders.holds_sphere(packet, subtrees.sphere(node, child)) &
           (scatter.of_diagonal * kLeastShare <= scatter.whole);
  }

  struct Scatter {
    Real whole, of_diagonal;
  };

  VX_DEVICE Scatter scatter_along(const Symmetric<T>& s) const {
    const Point<Real>& n = cylinders.axis;
    const Real diagonal = n.x * n.x * s.xx + n.y * n.y * s.yy + n.z * n.z * s.zz;
    return {diagonal + (n.x * n.y * s.xy + n.x * n.z * s.xz + n.y * n.z * s.yz) * 2, diagonal};
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    if (!might_fit(node, child)) return;
    const Whole inside = can_add(packet, node, child);
    const Real along = dot(subtrees.offsets_to_mean(packet, node, child), cylinders.axis);
    add(inside, along, node.size[child]);
    squares = squares + select(inside, scatter_along(subtrees.of(node, child).scatter).whole, T{0});
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Point<Real> offset = packet.offsets_to(sites[i].place());
      const Real along = dot(offset, cylinders.axis);
      add(cylinders.holds(offset, along), along, 1);
    }
  }

  VX_DEVICE void add(const Whole& inside, const Real& along, Row points) {
    first = select(equal(count, 0), along, first);
    const Real step = select(inside, along - first, T{0});
    sum = sum + step * T(points);
    squares = squares + step * step * T(points);
    count = count + (inside & Whole(points));
  }
};

}  // namespace vx::detail
