#pragma once

#include "backend/executor.hpp"

namespace vx {

// A stable radix sort of 32-bit keys, each with a value. Fill keys() and values(), call sort(),
// and ask for them again: sorting moves them between two pairs of arrays.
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

  // Keys must be below 2^bits.
  void sort(int bits);

 private:
  void swap_with_spares();

  Executor* exec_;
  Index count_;
  Scratch<uint32_t> keys_, spare_keys_;
  Scratch<Row> values_, spare_values_;
};

// In place, for rows below `bound`.
void sort_rows(Executor& exec, Row* rows, Index count, Index bound);

}  // namespace vx
