// Listing the blocks that a sensor's readings reach. The hash table then finds the distinct ones.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

// A code has this many bits of each local coordinate of a block, from -kCodeOffset on.
constexpr int kCodeBits = 20, kCodeOffset = 1 << (kCodeBits - 1);
// A box that is out of range counts as more blocks than any list may have.
constexpr Index kOutOfRange = Index{kLastRow} + 1;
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

  // The first and the last of the blocks that have a voxel's centre inside. There is always one.
  VX_DEVICE Triple first() const {
    const auto along = [](float from) { return block_of(floor_to_int(from + 0.5f)); };
    return {along(low.x), along(low.y), along(low.z)};
  }
  VX_DEVICE Triple last() const {
    const auto along = [](float to, int least) {
      return greater(block_of(floor_to_int(to - 0.5f)), least);
    };
    const Triple least = first();
    return {along(high.x, least.x), along(high.y, least.y), along(high.z, least.z)};
  }

  VX_DEVICE Index count_blocks() const {
    if (!in_range()) return kOutOfRange;
    const Triple a = first(), b = last();
    const auto along = [](int from, int to) { return Index{to - from + 1}; };
    return lesser(along(a.x, b.x) * along(a.y, b.y) * along(a.z, b.z), kOutOfRange);
  }

  // Lists those blocks from `at` on, and returns where they end. Of them, only the ones for whose
  // centre `is_reached` holds will be used.
  template <class Test>
  VX_DEVICE Index list_blocks(BlockList list, Index at, Test is_reached) const {
    const Triple a = first(), b = last();
    const auto centre = [](int block) { return float(block * kBlockSide + kBlockSide / 2); };
    // One loop, since a processor would guess the ends of three short ones wrongly.
    VX_KEEP_LOOP for (Triple block = a; block.z <= b.z; ++at) {
      list.codes[at] = int64_t{block.x + kCodeOffset} |
                       int64_t{block.y + kCodeOffset} << kCodeBits |
                       int64_t{block.z + kCodeOffset} << 2 * kCodeBits;
      const bool is_used = is_reached(Vector{centre(block.x), centre(block.y), centre(block.z)});
      list.numbers[at] = choose(is_used, kNoRow, kLastRow);
      const bool ends_row = block.x == b.x, ends_layer = ends_row & (block.y == b.y);
      block = {choose(ends_row, a.x, block.x + 1), choose(ends_layer, a.y, block.y + ends_row),
               block.z + ends_layer};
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
