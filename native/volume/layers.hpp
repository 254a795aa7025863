// What meshing knows of the blocks near a surface: a few bits for each voxel. A layer of a block is
// one 64-bit word of each kind, so 64 cubes are tested at once, and counting bits numbers vertices.
#pragma once

#include "primitives/bits.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

// Voxel (x, y) is bit x + 8 y. A cube or an edge belongs to its lowest voxel.
struct LayerBits {
  uint64_t seen, negative, far;  // only a voxel that was seen is either of the others
  uint64_t cubes;                // that have triangles
  uint64_t edges[3];             // along each axis, that have a vertex
  uint8_t earlier[3];            // for each axis, the vertices along the axes before it
};
static_assert(sizeof(LayerBits) == kLayerBytes);

constexpr int kOwnBlock = 13;  // among the 27 around it

VX_FN int neighbor_number(int x, int y, int z) { return kOwnBlock + x + 3 * y + 9 * z; }
VX_FN Triple neighbor_offset(int number) {
  return {number % 3 - 1, number / 3 % 3 - 1, number / 9 - 1};
}

// The layers around one layer.
struct Surroundings {
  const LayerBits* layers;
  const Row* neighbors;  // by their places in the list; an absent one has the place after the last
  int z;

  VX_FN Surroundings(const SurfaceBlocks& surface, Index layer)
      : layers(static_cast<const LayerBits*>(surface.layers)),
        neighbors(surface.neighbors + 27 * (layer / kBlockSide)),
        z(int(layer % kBlockSide)) {}

  // The number of the layer that is x and y blocks away, and `up` voxels.
  VX_FN Index number(int x, int y, int up) const {
    const Row block = neighbors[neighbor_number(x, y, block_of(z + up))];
    return Index{block} * kBlockSide + within_block(z + up);
  }

  // For each voxel, the bit of the voxel at an offset from it, of at most one along each axis.
  VX_FN uint64_t shifted(uint64_t LayerBits::* kind, int x, int y, int up) const {
    constexpr uint64_t kFirstColumn = 0x0101010101010101, kLastColumn = kFirstColumn << 7;
    const auto along_x = [&](int block_y) {
      const uint64_t own = layers[number(0, block_y, up)].*kind;
      if (x == 0) return own;
      const uint64_t next = layers[number(x, block_y, up)].*kind;
      return x > 0 ? (own >> 1 & ~kLastColumn) | (next << 7 & kLastColumn)
                   : (own << 1 & ~kFirstColumn) | (next >> 7 & kFirstColumn);
    };
    if (y == 0) return along_x(0);
    return y > 0 ? along_x(0) >> 8 | along_x(1) << 56 : along_x(0) << 8 | along_x(-1) >> 56;
  }
};

// One kind of bit at the corners of a layer's cubes. Bits 0, 1 and 2 of a corner's number say
// whether it is the upper one in x, y and z.
struct Corners {
  uint64_t at[8];

  VX_FN Corners(const Surroundings& around, uint64_t LayerBits::* kind) {
    VX_UNROLL for (int c = 0; c < 8; ++c) at[c] = around.shifted(kind, c & 1, c >> 1 & 1, c >> 2);
  }

  // The cubes in which any of a corner's three neighbours has the bit.
  VX_FN uint64_t beside(int c) const { return at[c ^ 1] | at[c ^ 2] | at[c ^ 4]; }

  // The corners of one cube, as a bit for each.
  VX_FN int of_cube(int cube) const {
    int bits = 0;
    VX_UNROLL for (int c = 0; c < 8; ++c) bits |= int(at[c] >> cube & 1) << c;
    return bits;
  }
};

// A corner that was not seen takes the sign of its neighbours in the cube. So a surface is whole
// wherever the voxels next to it were seen, as on a floor that the camera only grazed.
VX_FN Corners negative_corners(const Surroundings& around) {
  const Corners seen(around, &LayerBits::seen), negative(around, &LayerBits::negative);
  Corners filled = negative;
  VX_UNROLL for (int c = 0; c < 8; ++c) filled.at[c] |= ~seen.at[c] & negative.beside(c);
  return filled;
}

}  // namespace vx::detail
