#include "volume/block_lists.hpp"

namespace vx::detail {

Index find_distinct_blocks(Executor& exec, Entries entries, BlockList list) {
  const Scratch<Row> memory(exec, list.length);
  Row* const firsts = memory.get();
  const Index distinct = number_distinct(exec, kCodeFormat, entries.codes, list.length, list.length,
                                         entries.numbers, firsts);
  const Point<int64_t> lowest{list.anchor[0] - kCodeOffset, list.anchor[1] - kCodeOffset,
                              list.anchor[2] - kCodeOffset};
  auto* const keys = reinterpret_cast<Point<int64_t>*>(list.keys);
  for_each_scalar(
      exec, distinct, VX_KERNEL(Index i) {
        const int64_t code = entries.codes[firsts[i]], field = (1 << kCodeBits) - 1;
        keys[i] = plus(lowest, {code & field, code >> kCodeBits & field, code >> 2 * kCodeBits});
      });
  return distinct;
}

}  // namespace vx::detail
