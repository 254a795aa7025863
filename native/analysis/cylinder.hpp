// The visitor that sums how far along its axis the points in each query's cylinder lie.
#pragma once

#include "analysis/ball.hpp"

namespace vx::detail {

// A cylinder on each query of a packet. A lane that has none has a negative bound.
template <class T, int N>
struct CylinderPacket {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;
  // Relative to the lengths involved, this is more than rounding can move a point or a box.
  static constexpr T kSlack = 32 * std::numeric_limits<T>::epsilon();

  Point<Real> axis;
  Real bound;
  T radius, depth;

  struct Place {
    Real along, squared_across;
  };

  // Taking the square along the axis from the whole square would cancel in a long cylinder.
  VX_FN Place place_of(const Point<Real>& offset) const {
    const Real along = dot(offset, axis);
    const Point<Real> across = minus(offset, scaled(axis, along));
    return {along, dot(across, across)};
  }

  VX_FN Whole holds(const Place& place) const {
    return (place.squared_across <= bound) & (magnitude(place.along) <= depth);
  }

  struct Overlap {
    Whole some, all;  // whether it may hold some of the points, and whether it surely holds all
  };

  // Judged by the sphere around the child's box. What overflows to NaN is left undecided.
  VX_FN Overlap overlap(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Point<T> half = scaled(box_sides(node, child), T{0.5});
    const T size = square_root(dot(half, half));
    const Place centre =
        place_of(plus(offsets_to(packet, low_corner(node, child)), in_every_lane<T, N>(half)));
    const Real along = magnitude(centre.along);
    const Real margin = along * kSlack + (size + (size + radius) * kSlack);
    const Real outer = margin + radius, inner = Real(radius) - margin;
    const Whole apart = (outer * outer < centre.squared_across) | (margin + depth < along);
    const Whole within = (Real(0) < inner) & (centre.squared_across < inner * inner);
    const Whole exists = Real(0) <= bound;
    return {equal(apart, 0) & exists, within & (along + margin < depth) & exists};
  }
};

// The points' positions are summed from that of the first one found. From the query, a large change
// would cancel the digits of a small spread.
template <class T, int N>
struct CylinderSums {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  CylinderPacket<T, N> cylinders;
  Subtrees<T> subtrees;
  Whole count = 0;
  Real first = 0, sum = 0, squares = 0;

  // The packet's box is that of its cylinders.
  VX_DEVICE T reach() const { return 0; }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const auto overlap = cylinders.overlap(packet, node, child);
    if (!subtrees.has_children_of(node) || !overlap.all.any()) return overlap.some.any();
    const Whole addable = overlap.all & scatter_along(subtrees.of(node, child)).is_accurate;
    return (overlap.some & equal(addable, 0)).any();
  }

  struct Scatter {
    Real value;
    Whole is_accurate;
  };

  // Across a tilted sheet that is very thin, the terms cancel. Its points are then taken one by
  // one.
  VX_DEVICE Scatter scatter_along(const Subtree<T>& subtree) const {
    constexpr T kLeastShare = sizeof(T) == 4 ? 1e-3 : 1e-6;
    const Point<Real>& n = cylinders.axis;
    const Symmetric<T>& s = subtree.scatter;
    const Real diagonal = n.x * n.x * s.xx + n.y * n.y * s.yy + n.z * n.z * s.zz;
    const Real value = diagonal + (n.x * n.y * s.xy + n.x * n.z * s.xz + n.y * n.z * s.yz) * 2;
    return {value, diagonal * kLeastShare <= value};
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    if (!subtrees.has_children_of(node)) return;
    const Whole inside = cylinders.overlap(packet, node, child).all;
    if (!inside.any()) return;
    const Subtree<T>& subtree = subtrees.of(node, child);
    const Point<Real> mean =
        plus(offsets_to(packet, low_corner(node, child)), in_every_lane<T, N>(subtree.mean));
    add(inside, dot(mean, cylinders.axis), node.size[child]);
    squares = squares + select(inside, scatter_along(subtree).value, T{0});
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const auto place = cylinders.place_of(offsets_to(packet, sites[i].place()));
      add(cylinders.holds(place), place.along, 1);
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
