// A sweep's points in a cell of about a voxel, as a small disc of the surface. It gives the voxels
// in a cylinder along its normal their distances to its plane.
//
// A band along the ray would be simpler, but it hardly gets below ground that is seen from afar,
// and its distances depend on the view.
#pragma once

#include "volume/block_lists.hpp"

namespace vx::detail {

// In voxels. A narrower disc would leave holes between the points, and a wider one rounds edges.
constexpr float kSurfelRadius = 1.4f;
// A surfel that lies on no plane, as on a wire or in a bush, faces the sensor. That is a guess, so
// it just reaches the centre of the nearest voxel.
constexpr float kGuessedRadius = 0.9f;
// A surfel's weight is its number of points, but for those and for ones whose side is in doubt.
// What they alone observe stays under the least sure weight, and is vague.
constexpr float kGuessedWeight = 1e-5f, kDoubtfulWeight = 2e-5f, kLeastSureWeight = 1e-3f;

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

  // f(first, reached), for groups of 2 x 2 x 2 blocks. `reached` has a bit for each of them whose
  // voxels the cylinder may reach, numbered as a cube's corners are. The box must be in range.
  template <class F>
  VX_DEVICE void for_each_group(const LocalBox& around, float truncation, F f) const {
    using Real = Lanes<float, 8>;
    using Word = Real::Mask;
    const Triple a = around.first(), b = around.last();
    const Word corner = Word::counting();
    VX_KEEP_LOOP for (int z = a.z; z <= b.z; z += 2) {
      VX_KEEP_LOOP for (int y = a.y; y <= b.y; y += 2) {
        VX_KEEP_LOOP for (int x = a.x; x <= b.x; x += 2) {
          const Point<Word> block{(corner & 1) + x, (corner >> 1 & 1) + y, (corner >> 2) + z};
          const Word in_box = (block.x <= b.x) & (block.y <= b.y) & (block.z <= b.z);
          const Point<Real> centres{converted<float>(middle_of(block.x)),
                                    converted<float>(middle_of(block.y)),
                                    converted<float>(middle_of(block.z))};
          const Word bits = in_box & reaches(centres, truncation) & Word(1) << corner;
          f(Triple{x, y, z}, uint32_t(bits.all_bits()));
        }
      }
    }
  }

  // False only if the cylinder misses all of a block's voxels.
  VX_FN Lanes<int32_t, 8> reaches(const Point<Lanes<float, 8>>& block_centres,
                                  float truncation) const {
    const auto offset = minus(block_centres, in_lanes<8>(centre));
    const auto aside = cross(in_lanes<8>(normal), offset);
    const auto is_within = [&](const Lanes<float, 8>& across, float a, float b) {
      return magnitude(across) <= radius() + kHalfSpan * (magnitude(a) + magnitude(b));
    };
    return is_within(aside.x, normal.y, normal.z) & is_within(aside.y, normal.z, normal.x) &
           is_within(aside.z, normal.x, normal.y) &
           (magnitude(dot(in_lanes<8>(normal), offset)) <= truncation + block_reach(normal));
  }
};
static_assert(sizeof(Surfel) == 4 * kSurfelWords);

}  // namespace vx::detail
