// Listing the blocks that a sensor's readings reach. The hash table then finds the distinct ones.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

// The coordinates of a block or of a cell as one word: 21 bits of each.
constexpr int kCodeBits = 21, kCodeOffset = 1 << (kCodeBits - 1);
constexpr KeyFormat kCodeFormat{1, sizeof(int64_t), HashKind::kDefault};

VX_FN int64_t code_of(Triple at) {
  return int64_t{at.x + kCodeOffset} | int64_t{at.y + kCodeOffset} << kCodeBits |
         int64_t{at.z + kCodeOffset} << 2 * kCodeBits;
}

// A BlockList's entries, while they are being listed.
struct Entries {
  int64_t* codes;
  Row* numbers;  // as number_distinct takes them: kNoRow, or kLastRow to leave one out
};

// A box that is out of range counts as more blocks than any list may have.
constexpr Index kOutOfRange = Index{kLastRow} + 1;
// From a block's centre to its outermost voxels' centres, along an axis.
constexpr float kHalfSpan = (kBlockSide - 1) / 2.f;

// How far a block's voxels reach from its centre along a direction, times that direction's length.
template <class Real>
VX_FN Real block_reach(const Point<Real>& along) {
  return (magnitude(along.x) + magnitude(along.y) + magnitude(along.z)) * kHalfSpan;
}

struct LocalBox {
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

  // f(block), for each of those. The box must be in range.
  template <class F>
  VX_DEVICE void for_each_block(F f) const {
    const Triple a = first(), b = last();
    // One loop, since a processor would guess the ends of three short ones wrongly.
    VX_KEEP_LOOP for (Triple block = a; block.z <= b.z;) {
      f(block);
      const bool ends_row = block.x == b.x, ends_layer = ends_row & (block.y == b.y);
      block = {choose(ends_row, a.x, block.x + 1), choose(ends_layer, a.y, block.y + ends_row),
               block.z + ends_layer};
    }
  }
};

VX_FN Vector centre_of(Triple block) {
  return {float(middle_of(block.x)), float(middle_of(block.y)), float(middle_of(block.z))};
}

// Turns each item's count into its start, and returns the total.
inline Index total_of_counts(Executor& exec, Index* starts, Index items) {
  exclusive_scan(exec, starts, items + 1);
  return exec.read(starts + items);
}

// Writes the list's keys, and returns how many there are. Each entry's number becomes its block's.
Index find_distinct_blocks(Executor& exec, Entries entries, BlockList list);

}  // namespace vx::detail
