// Sorting a map's rows by their gaps.
//
// On a scanned surface a row has under half of its offsets, but a tile of rows in the scan's order
// has all of them. A tile of sorted rows lacks many altogether, and a matrix product can skip
// those.
#include "primitives/loops.hpp"
#include "primitives/sort.hpp"
#include "voxel/convolution.hpp"

namespace vx {
namespace detail {

// Where each offset's bit goes in a key to sort by. Rows agree best if the rarest offsets are the
// highest bits, and in a kernel of side 3 those are the furthest from its centre.
struct KeyBits {
  uint8_t of_offset[kMostMaskedOffsets] = {};

  explicit KeyBits(int offsets) {
    uint8_t next = 0;
    for (int distance = 0; distance <= 3; ++distance) {
      for (int k = 0; k < offsets; ++k) {
        if ((k % 3 != 1) + (k / 3 % 3 != 1) + (k / 9 != 1) == distance) of_offset[k] = next++;
      }
    }
  }
};

}  // namespace detail

void sort_by_gaps(Executor& exec, NeighborMap map, NeighborMap sorted, Row* order, int32_t* masks) {
  const detail::KeyBits bits(int(map.offsets));
  PairSorter sorter(exec, map.rows);
  const Pairs unsorted{sorter.keys(), sorter.values()};
  for_each_scalar(
      exec, map.rows, VX_KERNEL(Index row) {
        uint32_t key = 0;
        VX_UNROLL for (int k = 0; k < kMostMaskedOffsets; ++k) {
          const Row entry = k < map.offsets ? map.at(row, k) : kNoRow;
          key |= uint32_t(entry >= 0) << bits.of_offset[k];
        }
        unsorted.keys[row] = key;
        unsorted.values[row] = Row(row);
      });
  sorter.sort(int(map.offsets));
  const Pairs ranked{sorter.keys(), sorter.values()};
  // A few offsets at a time, whose entries fit the cache while they are read out of order.
  constexpr int kAtOnce = 4;
  for_each_cell(
      exec, ceil_div(map.offsets, kAtOnce), map.rows, VX_KERNEL(Index group, Index i) {
        const uint32_t key = ranked.keys[i];
        const Row row = ranked.values[i];
        uint32_t mask = 0;
        VX_UNROLL for (int k = 0; k < kMostMaskedOffsets; ++k) {
          mask |= uint32_t(k < map.offsets && (key >> bits.of_offset[k] & 1)) << k;
        }
        Row entries[kAtOnce];
        VX_UNROLL for (int step = 0; step < kAtOnce; ++step) {
          const Index k = group * kAtOnce + step;
          entries[step] = mask >> k & 1 ? map.at(row, k) : kNoRow;
        }
        VX_UNROLL for (int step = 0; step < kAtOnce; ++step) {
          const Index k = group * kAtOnce + step;
          if (k < map.offsets) sorted.at(i, k) = entries[step];
        }
        if (group > 0) return;
        order[i] = row;
        masks[i] = int32_t(mask);
      });
}

}  // namespace vx
