// Listing the blocks that a sensor's readings reach. The hash table then finds the distinct ones.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

// A code has this many bits of each local coordinate of a block, from -kCodeOffset on.
constexpr int kCodeBits = 20, kCodeOffset = 1 << (kCodeBits - 1);
// From a block's centre to its outermost voxels' centres, along an axis.
constexpr float kHalfSpan = (kBlockSide - 1) / 2.f;

// How far a block's voxels reach from its centre along a direction, times that direction's length.
template <class Real>
VX_FN Real block_reach(const Point<Real>& along) {
  return (magnitude(along.x) + magnitude(along.y) + magnitude(along.z)) * kHalfSpan;
}

struct Box {
  Vector low, high;

  VX_FN bool in_range() const {
    const float least = lesser(lesser(low.x, low.y), low.z);
    const float most = greater(greater(high.x, high.y), high.z);
    return plus(low, high).finite() && least >= -kFarthestLocal && most <= kFarthestLocal;
  }

  // The first and the last of the voxels whose centres are inside.
  VX_DEVICE Triple first() const {
    return {floor_to_int(low.x + 0.5f), floor_to_int(low.y + 0.5f), floor_to_int(low.z + 0.5f)};
  }
  VX_DEVICE Triple last() const {
    return {floor_to_int(high.x - 0.5f), floor_to_int(high.y - 0.5f), floor_to_int(high.z - 0.5f)};
  }

  VX_DEVICE Index count_blocks() const {
    if (!in_range()) return kOutOfRange;
    const Triple a = first(), b = last();
    const auto along = [](int from, int to) { return Index{block_of(to) - block_of(from) + 1}; };
    return lesser(along(a.x, b.x) * along(a.y, b.y) * along(a.z, b.z), kOutOfRange);
  }

  // Lists those blocks from `at` on, and returns where they end. Of them, only the ones for whose
  // centre `is_reached` holds will be used.
  template <class Test>
  VX_DEVICE Index list_blocks(BlockList list, Index at, Test is_reached) const {
    const Triple a = first(), b = last();
    const auto centre = [](int block) { return float(block * kBlockSide + kBlockSide / 2); };
    VX_KEEP_LOOP for (int z = block_of(a.z); z <= block_of(b.z); ++z) {
      VX_KEEP_LOOP for (int y = block_of(a.y); y <= block_of(b.y); ++y) {
        VX_KEEP_LOOP for (int x = block_of(a.x); x <= block_of(b.x); ++x, ++at) {
          list.codes[at] = int64_t{x + kCodeOffset} | int64_t{y + kCodeOffset} << kCodeBits |
                           int64_t{z + kCodeOffset} << 2 * kCodeBits;
          list.numbers[at] =
              is_reached(Vector{centre(x), centre(y), centre(z)}) ? kNoRow : kLastRow;
        }
      }
    }
    return at;
  }
};

// Turns each item's count into its start, and returns the total.
inline Index total_of_counts(Executor& exec, Index* starts, Index items) {
  exclusive_scan(exec, starts, items + 1);
  return exec.read(starts + items);
}

}  // namespace vx::detail
