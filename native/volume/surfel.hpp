// A sweep's points in one voxel, as a small disc of the surface. It gives the voxels in a cylinder
// along its normal their distances to its plane.
//
// A band along the ray would be simpler, but it hardly gets below ground that is seen from afar,
// and its distances depend on the view.
#pragma once

#include "volume/block_lists.hpp"

namespace vx::detail {

// In voxels. A narrower disc would leave holes between the points, and a wider one rounds edges.
constexpr float kSurfelRadius = 1.4f;
// A surfel that lies on no plane, as on a wire or in a bush, faces the sensor. That is a guess. So
// it just reaches the centre of its own voxel, and has so little weight that any other outranks it.
constexpr float kGuessedRadius = 0.9f, kGuessedWeight = 1e-5f, kLeastDirectWeight = 1e-3f;

constexpr float kRounding = 0.03f;  // a margin for bounds on the cylinder

struct alignas(16) Surfel {
  Vector centre;
  float weight;
  Vector normal;  // faces the sensor
  int32_t color;

  VX_FN float radius() const { return weight == kGuessedWeight ? kGuessedRadius : kSurfelRadius; }

  // Of the box around the cylinder.
  VX_DEVICE Vector half_sides(float truncation) const {
    const auto along = [&](float n) {
      return truncation * magnitude(n) + radius() * square_root(greater(1 - n * n, 0)) + kRounding;
    };
    return {along(normal.x), along(normal.y), along(normal.z)};
  }

  VX_DEVICE LocalBox box(float truncation) const {
    const Vector half = half_sides(truncation);
    return {minus(centre, half), plus(centre, half)};
  }

  // f(block), for the blocks whose voxels the cylinder may reach. Its box must be in range.
  template <class F>
  VX_DEVICE void for_each_block(float truncation, F f) const {
    box(truncation).for_each_block([&](Triple block) {
      if (reaches(centre_of(block), truncation)) f(block);
    });
  }

  // False only if the cylinder misses all of a block's voxels.
  VX_FN bool reaches(Vector block_centre, float truncation) const {
    const Vector offset = minus(block_centre, centre), aside = cross(normal, offset);
    const auto excess = [&](float across, float a, float b) {
      return magnitude(across) - kHalfSpan * (magnitude(a) + magnitude(b));
    };
    const float sideways =
        greater(excess(aside.x, normal.y, normal.z),
                greater(excess(aside.y, normal.z, normal.x), excess(aside.z, normal.x, normal.y)));
    const float lengthways = magnitude(dot(normal, offset)) - block_reach(normal);
    return (sideways <= radius()) & (lengthways <= truncation);
  }
};
static_assert(sizeof(Surfel) == 4 * kSurfelWords);

}  // namespace vx::detail
