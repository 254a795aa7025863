// Interpolating between the eight voxels around a place.
#pragma once

#include "backend/launch.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

// Finds blocks by their offsets from one key. It keeps the last, which is usually wanted again.
struct BlockFinder {
  const Volume& volume;
  const int64_t* origin;
  Triple last = {std::numeric_limits<int>::min(), 0, 0};
  Row last_row = kNoRow;

  VX_FN Row row_of_voxel(Triple voxel) {
    const Triple block{block_of(voxel.x), block_of(voxel.y), block_of(voxel.z)};
    if ((block.x ^ last.x) | (block.y ^ last.y) | (block.z ^ last.z)) {
      last = block;
      last_row = volume.find(origin, block);
    }
    return last_row;
  }
};

VX_FN Index place_of(Row row, Triple voxel) {
  return Index{row} * kBlockVoxels +
         voxel_index(within_block(voxel.x), within_block(voxel.y), within_block(voxel.z));
}

// Bits 0, 1 and 2 of a corner's number say whether it is the upper one in x, y and z.
struct Cell {
  Index places[8];
  int32_t voxels[8];
  Vector fraction;  // from corner 0

  float distance;
  Vector gradient;
  // Whether two neighbouring corners were seen along each axis. If not, the field is taken to be
  // constant along that axis.
  bool has_gradient;

  VX_DEVICE Cell(BlockFinder& finder, Vector at) {
    const Vector shifted = minus(at, Vector{0.5f, 0.5f, 0.5f});
    const Triple base{floor_to_int(shifted.x), floor_to_int(shifted.y), floor_to_int(shifted.z)};
    fraction = minus(shifted, Vector{float(base.x), float(base.y), float(base.z)});
    load(finder, base);
    float values[8];
    bool all_seen = true;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      values[c] = finder.volume.distance_of(voxels[c]);
      all_seen &= voxels[c] != 0;
    }
    has_gradient = all_seen || fill_unseen(values);
    interpolate(values);
  }

  VX_FN void write_color(const Volume& volume, uint8_t* rgb) const {
    ColorBlend blend;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      const auto along = [&](int bit, float upper) { return c & bit ? upper : 1 - upper; };
      const float share = along(1, fraction.x) * along(2, fraction.y) * along(4, fraction.z);
      blend.add(voxels[c] ? volume.colors[places[c]] : 0, share);
    }
    blend.write(rgb);
  }

 private:
  VX_FN static Triple corner(int c) { return {c & 1, c >> 1 & 1, c >> 2}; }

  VX_DEVICE void load(BlockFinder& finder, Triple base) {
    const Volume& volume = finder.volume;
    const Row row = finder.row_of_voxel(base);
    const auto is_last = [](int voxel) { return int{within_block(voxel) == kBlockSide - 1}; };
    const int crossed = is_last(base.x) | is_last(base.y) << 1 | is_last(base.z) << 2;
    if (crossed == 0 && row != kNoRow) {
      VX_UNROLL for (int c = 0; c < 8; ++c) {
        places[c] = place_of(row, base) + voxel_index(corner(c).x, corner(c).y, corner(c).z);
        voxels[c] = volume.voxels[places[c]];
      }
      return;
    }
    Row rows[8];
    rows[0] = row;
    VX_KEEP_LOOP for (int axes = crossed; axes; axes = (axes - 1) & crossed) {
      rows[axes] = volume.find(finder.origin, plus(finder.last, corner(axes)));
    }
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      const Row own = rows[c & crossed];
      places[c] = place_of(greater(own, 0), plus(base, corner(c)));
      voxels[c] = own == kNoRow ? 0 : volume.voxels[places[c]];
    }
  }

  // Gives the corners that were not seen the values of a linear fit to the others, which is exact
  // for a plane. Returns `has_gradient`.
  VX_FN bool fill_unseen(float* values) const {
    float slopes[3];
    bool has_all = true;
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      float sum = 0, edges = 0;
      VX_UNROLL for (int c = 0; c < 8; ++c) {
        if (c >> axis & 1) continue;
        const bool is_known = voxels[c] != 0 && voxels[c | 1 << axis] != 0;
        sum += is_known ? values[c | 1 << axis] - values[c] : 0;
        edges += is_known;
      }
      slopes[axis] = sum / greater(edges, 1);
      has_all &= edges > 0;
    }
    const auto rise = [&](int c) {
      return (c & 1 ? slopes[0] : 0) + (c & 2 ? slopes[1] : 0) + (c & 4 ? slopes[2] : 0);
    };
    float sum = 0, seen = 0;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      sum += voxels[c] ? values[c] - rise(c) : 0;
      seen += voxels[c] != 0;
    }
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      values[c] = voxels[c] ? values[c] : sum / seen + rise(c);
    }
    return has_all;
  }

  VX_FN void interpolate(const float* values) {
    const auto mix = [](float a, float b, float share) { return a + (b - a) * share; };
    float along_x[4], rises[4];
    VX_UNROLL for (int i = 0; i < 4; ++i) {
      rises[i] = values[2 * i + 1] - values[2 * i];
      along_x[i] = values[2 * i] + rises[i] * fraction.x;
    }
    const float below = mix(along_x[0], along_x[1], fraction.y);
    const float above = mix(along_x[2], along_x[3], fraction.y);
    distance = mix(below, above, fraction.z);
    gradient = {
        mix(mix(rises[0], rises[1], fraction.y), mix(rises[2], rises[3], fraction.y), fraction.z),
        mix(along_x[1] - along_x[0], along_x[3] - along_x[2], fraction.z), above - below};
  }
};

}  // namespace vx::detail
