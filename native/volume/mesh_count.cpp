// Marching cubes: which cubes have triangles, and which edges have vertices.
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "volume/layers.hpp"

namespace vx {
namespace detail {

using VoxelRow = Lanes<int32_t, kBlockSide>;

constexpr uint8_t kHasNegative = 1, kHasPositive = 2, kHasBoth = 3;

VX_FN VoxelRow has_weight(const VoxelRow& voxels, int min_weight) {
  return VoxelRow(min_weight - 1) < weight_of(voxels);
}

VX_FN VoxelRow is_negative(const VoxelRow& voxels) { return step_of(voxels) < kFirstPositiveStep; }

VX_FN uint8_t signs_in_block(const int32_t* voxels, int min_weight) {
  int signs = 0;
  VX_KEEP_LOOP for (int z = 0; z < kBlockSide && signs != kHasBoth; ++z) {
    VoxelRow found = 0;
    VX_UNROLL for (int y = 0; y < kBlockSide; ++y) {
      const VoxelRow row = VoxelRow::load(voxels + voxel_index(0, y, z));
      const VoxelRow sign = select(is_negative(row), VoxelRow(kHasNegative), kHasPositive);
      found = found | (has_weight(row, min_weight) & sign);
    }
    signs |= found.all_bits();
  }
  return uint8_t(signs);
}

VX_FN LayerBits classified(const Volume& volume, const int32_t* voxels, int min_weight) {
  LayerBits layer{};
  VX_UNROLL for (int half = 0; half < 2; ++half) {
    VoxelRow seen = 0, negative = 0, far = 0;
    VX_UNROLL for (int y = 0; y < 4; ++y) {
      const VoxelRow row = VoxelRow::load(voxels + voxel_index(0, 4 * half + y, 0));
      const VoxelRow bits = VoxelRow(1 << kBlockSide * y) << VoxelRow::counting();
      seen = seen | (has_weight(row, min_weight) & bits);
      negative = negative | (is_negative(row) & bits);
      far = far | (volume.is_far(row) & bits);
    }
    layer.seen |= uint64_t{uint32_t(seen.all_bits())} << 32 * half;
    layer.negative |= uint64_t{uint32_t(negative.all_bits())} << 32 * half;
    layer.far |= uint64_t{uint32_t(far.all_bits())} << 32 * half;
  }
  layer.negative &= layer.seen;
  layer.far &= layer.seen;
  return layer;
}

// The cubes that have both signs, and whose edges change sign only between voxels that were seen
// and are not far.
VX_FN uint64_t crossed_cubes(const Surroundings& around, const Corners& negative) {
  const Corners seen(around, &LayerBits::seen), far(around, &LayerBits::far);
  uint64_t crossed = 0, doubtful = 0;
  VX_UNROLL for (int c = 0; c < 8; ++c) {
    uint64_t changes = 0;
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      changes |= negative.at[c] ^ negative.at[c ^ 1 << axis];
    }
    crossed |= changes;
    doubtful |= changes & (~seen.at[c] | far.at[c]);
  }
  return crossed & ~doubtful;
}

// The edges along an axis whose ends differ in sign, and that one of their four cubes uses.
VX_FN uint64_t crossed_edges(const Surroundings& around, int axis) {
  uint64_t used = 0;
  VX_UNROLL for (int c = 0; c < 8; ++c) {
    if (!(c >> axis & 1))
      used |= around.shifted(&LayerBits::cubes, -(c & 1), -(c >> 1 & 1), -(c >> 2));
  }
  const auto at_end = [&](uint64_t LayerBits::* kind) {
    return around.shifted(kind, axis == 0, axis == 1, axis == 2);
  };
  const LayerBits& own = around.layers[around.number(0, 0, 0)];
  return used & own.seen & at_end(&LayerBits::seen) & (own.negative ^ at_end(&LayerBits::negative));
}

// Fills in `surface.neighbors`.
inline void link_neighbors(Executor& exec, Volume volume, Index blocks, SurfaceBlocks surface) {
  const Scratch<Row> places_of_rows(exec, blocks);
  Row* const places = places_of_rows.get();
  fill(exec, {places, {'i', 4}}, surface.count, blocks);
  for_each_scalar(exec, surface.count, VX_KERNEL(Index i) { places[surface.rows[i]] = Row(i); });
  for_each_scalar(
      exec, 27 * surface.count, VX_KERNEL(Index i) {
        const Row row = volume.find(volume.key_of(surface.rows[i / 27]), neighbor_offset(i % 27));
        surface.neighbors[i] = row == kNoRow ? Row(surface.count) : places[row];
      });
}

}  // namespace detail

Index find_surface_blocks(Executor& exec, StoredVolume stored, Index blocks, int min_weight,
                          Row* rows) {
  using namespace detail;
  const Volume volume(stored);
  const Scratch<uint8_t> own_signs(exec, blocks), verdicts(exec, blocks);
  uint8_t *const signs = own_signs.get(), *const is_near = verdicts.get();
  for_each_heavy<float>(
      exec, blocks, VX_KERNEL(Index row) {
        signs[row] = signs_in_block(volume.voxels + row * kBlockVoxels, min_weight);
      });
  for_each_heavy<float>(
      exec, blocks, VX_KERNEL(Index row) {
        int found = signs[row];
        VX_KEEP_LOOP for (int i = 0; i < 27 && found != 0 && found != kHasBoth; ++i) {
          const Row other = volume.find(volume.key_of(row), neighbor_offset(i));
          if (other != kNoRow) found |= signs[other];
        }
        is_near[row] = found == kHasBoth;
      });
  return positions_of(exec, is_near, blocks, true, rows);
}

std::pair<Index, Index> count_mesh(Executor& exec, StoredVolume stored, Index blocks,
                                   SurfaceBlocks surface) {
  using namespace detail;
  const Volume volume(stored);
  const Index count = surface.count * kBlockSide;
  LayerBits* const layers = static_cast<LayerBits*>(surface.layers);
  Index *const vertex_counts = surface.starts, *const face_counts = surface.starts + count;

  link_neighbors(exec, volume, blocks, surface);
  for_each_scalar(
      exec, count + kBlockSide, VX_KERNEL(Index i) {
        if (i >= count) return void(layers[i] = {});
        const Index first = Index{surface.rows[i / kBlockSide]} * kBlockVoxels;
        layers[i] =
            classified(volume, volume.voxels + first + voxel_index(0, 0, int(i % kBlockSide)),
                       surface.min_weight);
      });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Surroundings around(surface, i);
        const Corners negative = negative_corners(around);
        layers[i].cubes = crossed_cubes(around, negative);
        int faces = 0;
        for_each_bit(layers[i].cubes, [&](int cube) {
          faces += surface.cases[negative.of_cube(cube) * kCaseBytes];
        });
        face_counts[i] = faces;
      });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Surroundings around(surface, i);
        int vertices = 0;
        VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
          layers[i].edges[axis] = crossed_edges(around, axis);
          layers[i].earlier[axis] = uint8_t(vertices);
          vertices += count_bits(layers[i].edges[axis]);
        }
        vertex_counts[i] = vertices;
      });
  exclusive_scan(exec, surface.starts, 2 * count + 1);
  const Index vertices = exec.read(surface.starts + count);
  return {vertices, exec.read(surface.starts + 2 * count) - vertices};
}

}  // namespace vx
