// Heights above the ground: the steps before and after an interpolation in x and y.
#pragma once

#include "primitives/points.hpp"

namespace vx {

// Puts some rows of 3-D points in an order that depends only on their x and y, and with
// `by_height` on z too. Searches then break their ties alike in every tile.
void order_by_place(Executor& exec, PointArray points, bool by_height, Row* rows, Index count);

// Writes the rows' x and y, relative to an origin, to `places`, and their z to `z`.
void split_places(Executor& exec, PointArray points, const Row* rows, Index count, double origin_x,
                  double origin_y, void* places, Optional<void*> z);

// heights[rows] = upward * (z[rows] - levels).
void subtract_levels(Executor& exec, PointArray points, Indices rows, Index count,
                     const void* levels, int upward, void* heights);

// Lists the positions of the `wanted` values that are NaN, and returns their number.
Index missing_values(Executor& exec, Typed values, Index count, Optional<const uint8_t*> wanted,
                     Row* positions);

}  // namespace vx
