#include "primitives/sort.hpp"

#include <bit>

#include "backend/vendor_primitives.hpp"
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"

namespace vx {
namespace detail {

// One pass of the sort. Each chunk counts its digits; the counts, scanned by digit and then by
// chunk, tell it where to put them.
struct DigitPass {
  Pairs from, to;
  Index* places;
  Index count, length, chunks;
  int shift, bits;
  bool scatter;

  template <int kMostBits>
  VX_DEVICE void run(Index chunk) const {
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

}  // namespace detail

bool sort_pairs(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare) {
  if (count < 2 || bits == 0) return false;
  if constexpr (kHasVendorPrimitives) {
    return vendor::sort_pairs(exec, count, bits, pairs.keys, pairs.values, spare.keys,
                              spare.values);
  }
  // A CPU thread has a cache for its tallies, and a GPU item only a few registers.
  constexpr int kCpuBits = 11, kGpuBits = 4;
  const bool cpu = exec.cpu_schedule();
  const Index length = cpu ? greater(ceil_div(count, 2 * exec.threads()), 8192) : 256;
  const Index chunks = ceil_div(count, length);
  const int passes = ceil_div(bits, cpu ? kCpuBits : kGpuBits), digit = ceil_div(bits, passes);
  const Scratch<Index> places(exec, chunks << digit);
  for (int pass = 0; pass < passes; ++pass, std::swap(pairs, spare)) {
    for (const bool scatter : {false, true}) {
      const detail::DigitPass step{pairs,  spare,        places.get(), count,  length,
                                   chunks, pass * digit, digit,        scatter};
      if (scatter) exclusive_scan(exec, places.get(), chunks << digit);
      if (cpu) {
        for_each_task(exec, chunks, VX_KERNEL(Index chunk) { step.run<kCpuBits>(chunk); });
      } else {
        for_each(exec, chunks, VX_KERNEL(Index chunk) { step.run<kGpuBits>(chunk); });
      }
    }
  }
  return passes % 2;
}

void sort_rows(Executor& exec, Row* rows, Index count, Index bound) {
  PairSorter sorter(exec, count);
  copy_bytes(exec, sorter.keys(), rows, count * sizeof(Row));
  copy_bytes(exec, sorter.values(), rows, count * sizeof(Row));
  sorter.sort(std::bit_width(static_cast<uint64_t>(bound)));
  copy_bytes(exec, rows, sorter.values(), count * sizeof(Row));
}

}  // namespace vx
