#include "primitives/sort.hpp"

#include <bit>

#include "backend/vendor_primitives.hpp"
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "primitives/sort_by_tiles.hpp"

namespace vx {
namespace detail {

// A pass of the radix sort, for a CPU. Each chunk counts its digits; the counts, scanned by digit
// and then by chunk, tell it where to put them.
struct ChunkPass {
  static constexpr int kMostBits = 11;  // so that a thread's tallies stay in its cache

  Pairs from, to;
  Index* places;
  Index count, length, chunks;
  int shift, bits;
  bool scatter;

  VX_DEVICE void operator()(Index chunk) const {
    const uint32_t mask = (1u << bits) - 1;
    const Index begin = chunk * length, end = lesser(count, begin + length);
    uint32_t tally[1 << kMostBits];
    if (!scatter) {
      for (uint32_t digit = 0; digit <= mask; ++digit) tally[digit] = 0;
      for (Index i = begin; i < end; ++i) ++tally[from.keys[i] >> shift & mask];
      for (uint32_t digit = 0; digit <= mask; ++digit)
        places[digit * chunks + chunk] = tally[digit];
      return;
    }
    for (uint32_t digit = 0; digit <= mask; ++digit) tally[digit] = places[digit * chunks + chunk];
    for (Index i = begin; i < end; ++i) {
      const uint32_t key = from.keys[i], at = tally[key >> shift & mask]++;
      to.keys[at] = key;
      to.values[at] = from.values[i];
    }
  }
};

inline bool sort_by_chunks(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare) {
  const Index length = greater(ceil_div(count, 2 * exec.threads()), 8192);
  const Index chunks = ceil_div(count, length);
  const int passes = ceil_div(bits, ChunkPass::kMostBits), digit = ceil_div(bits, passes);
  const Scratch<Index> places(exec, chunks << digit);
  for (int pass = 0; pass < passes; ++pass, std::swap(pairs, spare)) {
    for (const bool scatter : {false, true}) {
      if (scatter) exclusive_scan(exec, places.get(), chunks << digit);
      for_each_task(exec, chunks,
                    ChunkPass{pairs, spare, places.get(), count, length, chunks, pass * digit,
                              digit, scatter});
    }
  }
  return passes % 2;
}

inline bool sort_by_tiles(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare) {
  constexpr int kDigits = TilePass::kDigits;
  const int tiles = ceil_div(count, TilePass::kTile), length = ceil_div(tiles, 4 * exec.threads());
  const int strips = ceil_div(tiles, length), passes = ceil_div(bits, TilePass::kBits);
  const Scratch<uint32_t> in_strip(exec, Index{tiles} * kDigits),
      before_strip(exec, strips * kDigits);
  const Scratch<uint32_t> totals(exec, kDigits);
  for (int pass = 0; pass < passes; ++pass, std::swap(pairs, spare)) {
    run_pass(exec, {pairs, spare, in_strip.get(), before_strip.get(), totals.get(), count, tiles,
                    strips, length, pass * TilePass::kBits});
  }
  return passes % 2;
}

}  // namespace detail

bool sort_pairs_portably(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare) {
  if (count < 2 || bits == 0) return false;
  return exec.cpu_schedule() ? detail::sort_by_chunks(exec, count, bits, pairs, spare)
                             : detail::sort_by_tiles(exec, count, bits, pairs, spare);
}

bool sort_pairs(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare) {
  if constexpr (kHasVendorPrimitives) {
    if (count > 1 && bits > 0) {
      return vendor::sort_pairs(exec, count, bits, pairs.keys, pairs.values, spare.keys,
                                spare.values);
    }
  }
  return sort_pairs_portably(exec, count, bits, pairs, spare);
}

void sort_rows(Executor& exec, Row* rows, Index count, Index bound) {
  PairSorter sorter(exec, count);
  copy_bytes(exec, sorter.keys(), rows, count * sizeof(Row));
  copy_bytes(exec, sorter.values(), rows, count * sizeof(Row));
  sorter.sort(std::bit_width(static_cast<uint64_t>(bound)));
  copy_bytes(exec, rows, sorter.values(), count * sizeof(Row));
}

}  // namespace vx
