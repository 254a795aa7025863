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
template <int kMostBits>
struct DigitPass {
  const uint32_t* keys;
  const Row* values;
  uint32_t* sorted_keys;
  Row* sorted_values;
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
      for (Index i = begin; i < end; ++i) ++tally[keys[i] >> shift & mask];
      for (uint32_t digit = 0; digit <= mask; ++digit)
        places[digit * chunks + chunk] = tally[digit];
      return;
    }
    for (uint32_t digit = 0; digit <= mask; ++digit) tally[digit] = places[digit * chunks + chunk];
    for (Index i = begin; i < end; ++i) {
      const uint32_t key = keys[i], to = tally[key >> shift & mask]++;
      sorted_keys[to] = key;
      sorted_values[to] = values[i];
    }
  }
};

}  // namespace detail

void PairSorter::swap_with_spares() {
  std::swap(keys_, spare_keys_);
  std::swap(values_, spare_values_);
}

void PairSorter::sort(int bits) {
  Executor& exec = *exec_;
  if (count_ < 2 || bits == 0) return;
  if constexpr (kHasVendorPrimitives) {
    if (vendor::sort_pairs(exec, count_, bits, keys(), values(), spare_keys_.get(),
                           spare_values_.get())) {
      swap_with_spares();
    }
  } else {
    // A CPU thread has a cache for its tallies, and a GPU item only a few registers.
    constexpr int kCpuBits = 11, kGpuBits = 4;
    const bool cpu = exec.cpu_schedule();
    const Index length = cpu ? greater(ceil_div(count_, 2 * exec.threads()), 8192) : 256;
    const Index chunks = ceil_div(count_, length);
    const int digit_bits = ceil_div(bits, ceil_div(bits, cpu ? kCpuBits : kGpuBits));
    const Scratch<Index> places(exec, chunks << digit_bits);
    for (int shift = 0; shift < bits; shift += digit_bits) {
      for (const bool scatter : {false, true}) {
        const auto pass = [&]<int kBits>() {
          return detail::DigitPass<kBits>{keys(),
                                          values(),
                                          spare_keys_.get(),
                                          spare_values_.get(),
                                          places.get(),
                                          count_,
                                          length,
                                          chunks,
                                          shift,
                                          digit_bits,
                                          scatter};
        };
        if (scatter) exclusive_scan(exec, places.get(), chunks << digit_bits);
        if (cpu) {
          for_each_task(exec, chunks, pass.template operator()<kCpuBits>());
        } else {
          for_each(exec, chunks, pass.template operator()<kGpuBits>());
        }
      }
      swap_with_spares();
    }
  }
}

void sort_rows(Executor& exec, Row* rows, Index count, Index bound) {
  PairSorter sorter(exec, count);
  copy_bytes(exec, sorter.keys(), rows, count * sizeof(Row));
  copy_bytes(exec, sorter.values(), rows, count * sizeof(Row));
  sorter.sort(std::bit_width(static_cast<uint64_t>(bound)));
  copy_bytes(exec, rows, sorter.values(), count * sizeof(Row));
}

}  // namespace vx
