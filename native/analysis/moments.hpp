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

  VX_FN Symmetric<V> covariance(Row count) const {
    V mean[9];
    const V share = V{1} / static_cast<V>(count);
    VX_UNROLL for (int i = 0; i < 9; ++i) mean[i] = sums[i] * share;
    const V x = mean[0], y = mean[1], z = mean[2];
    return {mean[3] - x * x, mean[4] - y * y, mean[5] - z * z,
            mean[6] - x * y, mean[7] - x * z, mean[8] - y * z};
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

// Counts distinct offsets up to three, with the query's own. Rounding hides that in the moments.
template <class T>
struct Variety {
  Point<T> last{};
  int count = 1;

  VX_FN bool spans_plane() const { return count == 3; }
  VX_FN void add(T x, T y, T z) {
    if (spans_plane() || (x == 0 && y == 0 && z == 0) ||
        (x == last.x && y == last.y && z == last.z))
      return;
    last = {x, y, z};
    ++count;
  }
};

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
    side = side != 0 ? side : normal.z != 0 ? normal.z : normal.y != 0 ? normal.y : normal.x;
    const Point<T> turned = scaled(normal, T(side < 0 ? -1 : 1));
    return {turned.x + 0, turned.y + 0, turned.z + 0};  // -0 + 0 is 0
  }

  VX_FN void write(Row query, Row cloud, const Moments<T>& moments, Row count,
                   bool spans_plane) const {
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
    put(out.verticality, query, greater(1 - (normal.z < 0 ? -normal.z : normal.z), 0));
    if (out.count) out.count[query] = count;
  }
};

}  // namespace vx::detail
