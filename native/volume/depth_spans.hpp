// At which depths each tile of pixels sees any block. So a ray does not search the empty space
// before and between surfaces, which is most of its way.
#pragma once

#include "primitives/arrays.hpp"
#include "primitives/bits.hpp"
#include "primitives/loops.hpp"
#include "volume/camera.hpp"

namespace vx::detail {

// Each field only grows, so zeroed memory is a tile that sees nothing.
struct DepthSpan {
  static constexpr int kBins = 64;

  int32_t nearness, far;  // in whole voxels; `nearness` counts back from kFarthestLocal
  uint64_t occupied;      // a bit for each of some equal bins, from near to far

  VX_FN float near() const { return float(kFarthestLocal - nearness); }
  VX_FN float bin_length() const { return (float(far) - near()) / kBins; }
  VX_FN int bin_of(float depth) const {
    return int(lesser(greater((depth - near()) / bin_length(), 0), kBins - 1));
  }

  // The start of the first occupied bin that does not end before `depth`.
  VX_DEVICE float next_occupied(float depth) const {
    const int bin = bin_of(depth);
    if (occupied >> bin == 0) return kInfinity<float>;
    return near() + float(bin + first_bit(occupied >> bin)) * bin_length();
  }
};

// f(span, near, far), for each block and each tile that it covers.
template <class F>
void for_each_cover(Executor& exec, Volume volume, Index blocks, Pinhole camera, DepthSpan* spans,
                    F f) {
  using Real = Lanes<float, 8>;
  for_each_heavy<float>(
      exec, blocks, VX_KERNEL(Index row) {
        const Vector lowest = minus(volume.corner_of(volume.key_of(row)), camera.position);
        const auto side = [](int axis) {
          return converted<float>((Real::Mask::counting() >> axis & 1) * kBlockSide);
        };
        const Point<Real> corners{side(0) + lowest.x, side(1) + lowest.y, side(2) + lowest.z};
        const Real z = dot(in_lanes<8>(camera.to_z), corners);
        const float near = z.min(), far = z.max();
        if (far <= 0 || dot(lowest, lowest) > float(kFarthestLocal) * kFarthestLocal) return;

        int first[2], last[2];
        VX_UNROLL for (int axis = 0; axis < 2; ++axis) {
          const Real times_z = dot(in_lanes<8>(axis ? camera.to_v : camera.to_u), corners);
          const float size = float(axis ? camera.rows : camera.columns);
          if (times_z.max() < 0 || (times_z - z * size).min() > 0) return;
          // A block that reaches behind the camera has no bounded image.
          const Real pixels = near > 0 ? times_z / z : side(0) * size;
          const Real within = lane_min(lane_max(pixels, 0.f), size - 1);
          first[axis] = int(within.min()) / kDepthTile;
          last[axis] = int(within.max()) / kDepthTile;
        }
        for (int v = first[1]; v <= last[1]; ++v) {
          for (int u = first[0]; u <= last[0]; ++u) {
            f(spans[v * camera.tile_columns + u], greater(near, 0), far);
          }
        }
      });
}

// Most blocks change nothing, and reading first spares them the atomic.
inline void find_depth_spans(Executor& exec, Volume volume, Index blocks, Pinhole camera,
                             DepthSpan* spans) {
  fill_bytes(exec, spans, 0, camera.tiles() * sizeof(DepthSpan));
  for_each_cover(
      exec, volume, blocks, camera, spans, VX_KERNEL(DepthSpan & span, float near, float far) {
        const int32_t nearness = kFarthestLocal - int(near), farthest = int(far) + 1;
        if (atomic_load(&span.nearness) < nearness) atomic_max(&span.nearness, nearness);
        if (atomic_load(&span.far) < farthest) atomic_max(&span.far, farthest);
      });
  for_each_cover(
      exec, volume, blocks, camera, spans, VX_KERNEL(DepthSpan & span, float near, float far) {
        const uint64_t bins =
            (uint64_t{2} << span.bin_of(far)) - (uint64_t{1} << span.bin_of(near));
        for (uint64_t seen = atomic_load(&span.occupied); bins & ~seen;) {
          const uint64_t before = atomic_replace(&span.occupied, seen, seen | bins);
          seen = before == seen ? bins : before;
        }
      });
}

}  // namespace vx::detail
