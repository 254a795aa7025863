// From a neighbourhood's points to its normal and features.
#pragma once

#include "analysis/analysis.hpp"
#include "analysis/eigen.hpp"

namespace vx::detail {

// Of offsets from the query point, which keeps float32 accurate at map coordinates.
template <class V>
struct Moments {
  V sums[9] = {0, 0, 0, 0, 0, 0, 0, 0, 0};

  VX_FN void add(const V& x, const V& y, const V& z) {
    const V terms[9] = {x, y, z, x * x, y * y, z * z, x * y, x * z, y * z};
    VX_UNROLL for (int i = 0; i < 9; ++i) sums[i] = sums[i] + terms[i];
  }

  // Adds several points at once, by their mean and the sums of products about it.
  VX_FN void add_group(const V& count, const Point<V>& mean, const Symmetric<V>& scatter) {
    const Point<V> sum = scaled(mean, count);
    const V terms[9] = {sum.x,
                        sum.y,
                        sum.z,
                        sum.x * mean.x + scatter.xx,
                        sum.y * mean.y + scatter.yy,
                        sum.z * mean.z + scatter.zz,
                        sum.x * mean.y + scatter.xy,
                        sum.x * mean.z + scatter.xz,
                        sum.y * mean.z + scatter.yz};
    VX_UNROLL for (int i = 0; i < 9; ++i) sums[i] = sums[i] + terms[i];
  }

  VX_FN Point<V> mean(Row count) const {
    return scaled(Point<V>{sums[0], sums[1], sums[2]}, V{1} / static_cast<V>(count));
  }

  VX_FN Symmetric<V> products() const {
    return {sums[3], sums[4], sums[5], sums[6], sums[7], sums[8]};
  }

  VX_FN Symmetric<V> covariance(Row count) const {
    const Point<V> m = mean(count);
    const Symmetric<V> p = products().over(static_cast<V>(count));
    return {p.xx - m.x * m.x, p.yy - m.y * m.y, p.zz - m.z * m.z,
            p.xy - m.x * m.y, p.xz - m.x * m.z, p.yz - m.y * m.z};
  }
};

// Curves in a plane have the normals of the walls that would stand on them. This gives their
// covariance such a height, if there is a `plane_normal`.
template <class T>
VX_FN Symmetric<T> extruded(Symmetric<T> c, const Point<T>* plane_normal) {
  if (!plane_normal) return c;
  const Point<T> n = *plane_normal, m = scaled(n, c.xx + c.yy + c.zz);
  return {c.xx + n.x * m.x, c.yy + n.y * m.y, c.zz + n.z * m.z,
          c.xy + n.x * m.y, c.xz + n.x * m.z, c.yz + n.y * m.z};
}

// Counts distinct points up to three. Rounding hides that in the moments.
template <class T>
struct Variety {
  Point<T> first{}, second{};
  int count = 0;

  VX_FN bool spans_plane() const { return count == 3; }
  VX_FN void add(Point<T> p) {
    const auto is = [&](Point<T> seen) { return p.x == seen.x && p.y == seen.y && p.z == seen.z; };
    if (spans_plane() || (count > 0 && is(first)) || (count > 1 && is(second))) return;
    if (count == 0) first = p;
    second = p;
    ++count;
  }
};

template <class T>
struct Neighborhood {
  Moments<T> moments;
  Row count;
  bool spans_plane;
};

// Turns a normal round if `side` is negative. Where that is 0, the normal faces up or, if it is
// level, along y and then x. Rounding must not decide that, or an exact wall would face both ways.
template <class T>
VX_FN Point<T> facing(Point<T> normal, T side) {
  constexpr T kRounding = sizeof(T) == 4 ? 1e-5 : 1e-11;
  if (side == 0 && magnitude(normal.z) < kRounding) normal.z = 0;
  if (side == 0) side = normal.z;
  if (side == 0) side = magnitude(normal.y) < kRounding ? normal.x : normal.y;
  const Point<T> turned = scaled(normal, T(side < 0 ? -1 : 1));
  return {turned.x + 0, turned.y + 0, turned.z + 0};  // -0 + 0 is 0
}

template <class T>
struct Describer {
  Points<T> points;
  Viewpoints toward;
  Descriptions out;

  VX_FN static void put(void* array, Index at, T value) {
    if (array) static_cast<T*>(array)[at] = value;
  }
  VX_FN static void put(void* array, Index row, Point<T> value) {
    put(array, 3 * row, value.x);
    put(array, 3 * row + 1, value.y);
    put(array, 3 * row + 2, value.z);
  }

  VX_FN Point<T> oriented(Point<T> normal, Row query, Row cloud) const {
    T side = 0;
    if (toward.points) {
      const Point<T> p = points[query];
      const Point<T> eye =
          Points<T>{static_cast<const T*>(toward.points), 3}[toward.for_each_cloud ? cloud : 0];
      side = dot(normal, Point<T>{eye.x - p.x, eye.y - p.y, eye.z - p.z});
    }
    return facing(normal, side);
  }

  VX_FN void write(Row query, Row cloud, const Neighborhood<T>& neighborhood) const {
    const auto& [moments, count, spans_plane] = neighborhood;
    constexpr T kNone = kNaN<T>;
    const auto* const plane_normal = static_cast<const Point<T>*>(out.plane_normal);
    const Eigen<T> eigen = count > 0 ? eigen_of(extruded(moments.covariance(count), plane_normal))
                                     : Eigen<T>{kNone, kNone, kNone, {}};
    const Point<T> normal =
        spans_plane ? oriented(eigen.vector, query, cloud) : Point<T>{kNone, kNone, kNone};
    const T a = eigen.greatest, b = eigen.middle, c = eigen.least;
    put(out.normals, query, normal);
    put(out.eigenvalues, query, Point<T>{a, b, c});
    put(out.linearity, query, (a - b) / a);
    put(out.planarity, query, (b - c) / a);
    put(out.sphericity, query, c / a);
    put(out.anisotropy, query, (a - c) / a);
    put(out.surface_variation, query, c / (a + b + c));
    put(out.verticality, query, greater(1 - magnitude(normal.z), 0));
    if (out.count) out.count[query] = count;
  }
};

}  // namespace vx::detail
