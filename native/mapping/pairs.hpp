// Reading pairs, and summing over them. Sums are over fixed stretches of the points, in order, so
// they have the same bits on every run and every device.
#pragma once

#include "analysis/moments.hpp"
#include "mapping/rigid.hpp"
#include "mapping/surfaces.hpp"
#include "primitives/loops.hpp"

namespace vx::detail {

template <class T>
struct NormalsOf {
  const Point<T>* vectors;
  const uint8_t* shapes;

  explicit NormalsOf(const Normals& normals)
      : vectors(static_cast<const Point<T>*>(normals.vectors)), shapes(normals.shapes) {}

  VX_FN Point<T> operator[](Index i) const { return vectors[i]; }
  VX_FN Shape shape(Index i) const {
    return !vectors[i].finite() ? kNoSurface : shapes ? Shape(shapes[i]) : kFlat;
  }
};

template <class T>
struct Pair {
  Index source, target;  // the latter is negative where there is no partner
  Point<T> offset;       // of the source point from the source's centre, after the motion
  Point<T> residual;     // the source point less its partner, or NaN
};

// The derivative of a point's height along `normal`, for a small rotation and a translation.
template <class T>
struct HeightJacobian {
  T of[6];

  VX_FN HeightJacobian(Point<T> offset, Point<T> normal) {
    const Point<T> turn = cross(offset, normal);
    of[0] = turn.x, of[1] = turn.y, of[2] = turn.z;
    of[3] = normal.x, of[4] = normal.y, of[5] = normal.z;
  }
};

// Geman and McClure: w = (s^2 / (s^2 + r' W r))^2
template <class T>
VX_FN T robust_weight(T cost, T squared_scale) {
  const T root = squared_scale / (squared_scale + greater(cost, 0));
  return root * root;
}

// Adds to the `weight` and the `moments`, from which the mass matrix is made.
template <class Sums, class T>
VX_FN void add_mass(Sums& sums, Point<T> offset, T w) {
  Moments<T> own;
  own.add(offset.x, offset.y, offset.z);
  sums.weight += w;
  VX_UNROLL for (int i = 0; i < 9; ++i) sums.moments[i] += w * own.sums[i];
}

// Calls adder(sums, pair) for each source point.
template <class T, class Sums, class Adder>
void sum_in_runs(Executor& exec, const Partners& partners, Adder adder, Index runs, Sums* out) {
  const auto* const moved = static_cast<const Point<T>*>(partners.moved.coordinates.data);
  const auto* const target = static_cast<const Point<T>*>(partners.target);
  const Indices indices = partners.indices;
  const bool indexed = partners.indexed;
  const Point<T> centre = point_of<T>(partners.motion.translation.data());
  const Index count = partners.moved.batch.rows, length = ceil_div(count, runs);
  for_each_heavy<T>(
      exec, runs, VX_KERNEL(Index run) {
        Sums sums{};
        for (Index i = run * length; i < lesser(count, (run + 1) * length); ++i) {
          const Index partner = indexed || indices[i] < 0 ? indices[i] : i;
          const Point<T> end = partner < 0 ? Point<T>{kNaN<T>, kNaN<T>, kNaN<T>} : target[partner];
          adder(sums, {i, partner, minus(moved[i], centre), minus(moved[i], end)});
        }
        out[run] = sums;
      });
}

}  // namespace vx::detail
