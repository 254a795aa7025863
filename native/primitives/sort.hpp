#pragma once

#include "backend/executor.hpp"

namespace vx {

struct Pairs {
  uint32_t* keys;
  Row* values;
};

// A stable radix sort by keys below 2^bits. It moves the pairs between the two places, and returns
// whether they end in the spare one.
bool sort_pairs(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare);

// The same without the vendor's library, so that CUDA can test and time what SYCL runs.
bool sort_pairs_portably(Executor& exec, Index count, int bits, Pairs pairs, Pairs spare);

// The same with memory of its own. Fill keys() and values(), sort, and ask for them again.
class PairSorter {
 public:
  PairSorter(Executor& exec, Index count)
      : exec_(&exec),
        count_(count),
        keys_(exec, count),
        spare_keys_(exec, count),
        values_(exec, count),
        spare_values_(exec, count) {}

  uint32_t* keys() const { return keys_.get(); }
  Row* values() const { return values_.get(); }

  void sort(int bits) {
    const Pairs spare{spare_keys_.get(), spare_values_.get()};
    if (!sort_pairs(*exec_, count_, bits, {keys(), values()}, spare)) return;
    std::swap(keys_, spare_keys_);
    std::swap(values_, spare_values_);
  }

 private:
  Executor* exec_;
  Index count_;
  Scratch<uint32_t> keys_, spare_keys_;
  Scratch<Row> values_, spare_values_;
};

// In place, for rows below `bound`.
void sort_rows(Executor& exec, Row* rows, Index count, Index bound);

}  // namespace vx
