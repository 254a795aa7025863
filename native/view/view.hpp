// What a camera sees of a cloud, and what a lasso on its picture holds.
#pragma once

#include <array>

#include "primitives/points.hpp"

namespace vx {

// Takes p - origin, with a 1 appended, to four numbers: x and y in the picture, each times the
// depth; the depth; and the offset from a section's middle, which is within 1 inside the section.
struct Projection {
  std::array<double, 3> origin;   // near the camera, since the rest is done in float32
  std::array<double, 16> matrix;  // by rows
};

// Gives each point in the section whose x and y are within 1 a priority: its squared depth times a
// fixed random number from 0 to 1. Any other point gets infinity. The points with a priority below
// d * d are then all those nearer than d, and a sample of the rest that is even in the picture.
void prioritize_points(Executor& exec, PointArray points, Projection projection, float* priorities);

// A polygon, whose height is cut into equal bands so that a point meets only a few edges.
struct Outline {
  const float* edges;  // x and y of both ends, band after band
  const Row* starts;   // of each band's edges, and then their end
  Index bands;
  double bottom, top;
};

// Flags the points in the section that lie inside the outline, by the even-odd rule.
void flag_in_outline(Executor& exec, PointArray points, Projection projection, Outline outline,
                     uint8_t* flags);

}  // namespace vx
