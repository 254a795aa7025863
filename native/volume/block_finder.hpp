// Finding the blocks of N voxels at once.
#pragma once

#include "backend/quads.hpp"
#include "volume/voxels.hpp"

namespace vx::detail {

template <int N>
VX_FN Lanes<int32_t, N> floor_to_int(const Lanes<float, N>& x) {
  const auto truncated = converted<int32_t>(x);
  return truncated + (x < converted<float>(truncated));
}

// Blocks are named by their offsets from one key. Neighbouring rays want the same few again and
// again, so a small cache stands before the table: on a GPU, only the last block.
template <int N>
class BlockFinder {
 public:
  using Word = Lanes<int32_t, N>;

  const Volume& volume;

  VX_FN BlockFinder(const Volume& searched, const int64_t* origin)
      : volume(searched), origin_(origin) {
    for (Entry& entry : cache_) entry = {{std::numeric_limits<int>::min(), 0, 0}, kNoRow};
  }

  // Only the lanes of `wanted` are searched for. The others get kNoRow, as absent blocks do.
  VX_DEVICE Word rows_of(const Point<Word>& block, const Word& wanted) {
    if constexpr (N == 1) {
      return wanted.any() ? row_of({block.x.first(), block.y.first(), block.z.first()}) : kNoRow;
    } else {
      const auto cached = QuadLanes<N>::gather(cache_, entry_of(block));
      const auto field = [&](int i) { return bits_as<Word>(cached.fields[i]); };
      const Word matches =
          equal(field(0), block.x) & equal(field(1), block.y) & equal(field(2), block.z);
      if (!(wanted & ~matches).any()) return field(3) | ~wanted;
      int32_t x[N], y[N], z[N], rows[N];
      block.x.store(x), block.y.store(y), block.z.store(z), wanted.store(rows);
      VX_KEEP_LOOP for (int i = 0; i < N; ++i) {
        rows[i] = rows[i] ? row_of({x[i], y[i], z[i]}) : kNoRow;
      }
      return Word::load(rows);
    }
  }

 private:
  struct alignas(Quad) Entry {
    Triple block;
    Row row;
  };
  static constexpr int kCachedBits = N == 1 ? 0 : 3;  // of each coordinate

  template <class Integer>
  VX_FN static Integer entry_of(const Point<Integer>& block) {
    constexpr int kMask = (1 << kCachedBits) - 1;
    return (block.x & kMask) | (block.y & kMask) << kCachedBits |
           (block.z & kMask) << 2 * kCachedBits;
  }

  VX_FN Row row_of(Triple block) {
    Entry& entry = cache_[entry_of(block)];
    if ((block.x ^ entry.block.x) | (block.y ^ entry.block.y) | (block.z ^ entry.block.z)) {
      entry = {block, volume.find(origin_, block)};
    }
    return entry.row;
  }

  const int64_t* origin_;
  Entry cache_[1 << 3 * kCachedBits];
};

template <class Word>
VX_FN Point<Word> blocks_of(const Point<Word>& voxel) {
  return {block_of(voxel.x), block_of(voxel.y), block_of(voxel.z)};
}

// Where a voxel is in the volume's arrays, as an unsigned number; or 0, if its block is absent.
template <class Word>
VX_FN Word place_of(const Word& row, const Point<Word>& voxel) {
  return lane_max(row, 0) << 9 |
         voxel_index(within_block(voxel.x), within_block(voxel.y), within_block(voxel.z));
}

// An absent block reads as voxels that were never seen.
template <class Word>
VX_FN Word voxels_at(const Volume& volume, const Word& row, const Word& place) {
  return Word::gather(volume.voxels, place) & (Word(kNoRow) < row);
}

}  // namespace vx::detail
