// Sorting by value and then, stably, by destination puts equal pairs in runs. Each destination
// keeps its longest run, and of equally long ones the first, which has the least value.
#include <bit>

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/sort.hpp"
#include "reduce/reduce.hpp"

namespace vx {
namespace detail {

// Orders as the numbers do. Both zeros are one value, and all NaNs another, the greatest.
VX_FN uint64_t value_rank(Typed values, Index i) {
  const int bytes = values.type.bytes;
  const uint64_t sign = uint64_t{1} << (8 * bytes - 1), all = sign | (sign - 1);
  const uint64_t bits = load_integer(values, i) & all;
  if (!values.type.is_float()) return values.type.is_signed() ? bits ^ sign : bits;
  const uint64_t infinity = bytes == 2 ? 0x7c00 : bytes == 4 ? 0x7f800000 : uint64_t{0x7ff} << 52;
  const uint64_t magnitude = bits & ~sign;
  if (magnitude > infinity) return all;
  return bits & sign ? sign - magnitude : sign + magnitude;
}

}  // namespace detail

void reduce_to_mode(Executor& exec, Destination out, Indices index, Source source) {
  const Index count = source.count, columns = source.columns, size = out.size;
  const Typed values = source.values, results{out.values, values.type};
  const int value_bits = 8 * values.type.bytes;
  PairSorter sorter(exec, count);
  const Scratch<Row> start_memory(exec, count + 1);
  const Scratch<uint64_t> best_memory(exec, size);
  Row* const starts = start_memory.get();
  uint64_t* const best = best_memory.get();

  for (Index column = 0; column < columns; ++column) {
    iota(exec, sorter.values(), count);
    for (int shift = 0; shift < value_bits + 32; shift += 32) {
      const bool by_value = shift < value_bits;
      uint32_t* const keys = sorter.keys();
      const Row* const order = sorter.values();
      for_each_scalar(
          exec, count, VX_KERNEL(Index at) {
            const Index i = order[at];
            keys[at] = by_value       ? detail::value_rank(values, i * columns + column) >> shift
                       : index[i] < 0 ? size
                                      : index[i];
          });
      sorter.sort(by_value ? lesser(value_bits, 32) : std::bit_width(static_cast<uint64_t>(size)));
    }

    const uint32_t* const rows = sorter.keys();
    const Row* const order = sorter.values();
    const Index ends = compact(
        exec, count + 1, starts, VX_KERNEL(Index at)->bool {
          return at == 0 || at == count || rows[at] != rows[at - 1] ||
                 detail::value_rank(values, order[at] * columns + column) !=
                     detail::value_rank(values, order[at - 1] * columns + column);
        });
    fill_bytes(exec, best, 0, size * sizeof(uint64_t));
    for_each_scalar(
        exec, ends - 1, VX_KERNEL(Index run) {
          const uint32_t begin = starts[run];
          const uint64_t merit = uint64_t{starts[run + 1] - begin} << 32 | ~begin;
          if (rows[begin] < size && merit > atomic_load(best + rows[begin])) {
            atomic_max(best + rows[begin], merit);
          }
        });
    for_each_scalar(
        exec, size, VX_KERNEL(Index row) {
          if (best[row] == 0) return;
          const Index i = order[~static_cast<uint32_t>(best[row])];
          store_bits(results, row * columns + column, load_integer(values, i * columns + column));
        });
  }
}

}  // namespace vx
