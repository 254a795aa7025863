// The points near each of several planes, which RANSAC counts and least squares sums.
#pragma once

#include "primitives/points.hpp"

namespace vx {

// The rows of `Columns` are padded with NaN to a multiple of this, which is a CPU's vector.
inline constexpr int kColumnPadding = 8;

// Coordinates with a row for each axis.
struct Columns {
  Typed values;
  Index length;  // of a row, with its padding
};

// Writes points[rows] less `origin`.
void points_to_columns(Executor& exec, PointArray points, const Row* rows, Index count,
                       const void* origin, Columns out);

// Each plane is a unit normal and an offset, of the points' type. A point is near a plane if it is
// within `tolerance` of it.
struct Planes {
  const void* coefficients;
  Index count;
  double tolerance;
};

// Cuts the points into `runs` equal stretches, and writes a count for each plane and stretch.
void count_near_planes(Executor& exec, Columns points, Planes planes, Index runs, Row* counts);

template <class T>
struct PlaneSums {
  T points;
  T moments[9];  // x, y, z, xx, yy, zz, xy, xz and yz
};

// Likewise, with a PlaneSums for each.
void sum_near_planes(Executor& exec, Columns points, Planes planes, Index runs, void* sums);

// Flags those of the first `count` points that are near the first plane.
void flag_near_plane(Executor& exec, Columns points, Index count, Planes planes, uint8_t* flags);

}  // namespace vx
