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
  const Index columns = source.columns;
  const Typed values = source.values, results{out.values, values.type};
  const int value_bits = 8 * values.type.bytes;
  // Short columns are sorted several at a time, each cell of the result being a destination.
  const Index band = greater((1 << 20) / greater(greater(source.count, out.size), 1), 1);

  for (Index first = 0; first < columns; first += band) {
    const uint32_t width = lesser(band, columns - first);
    const Index count = source.count * width, size = out.size * width;
    const auto cell = VX_KERNEL(uint32_t i)->Index {
      return i / width * columns + first + i % width;
    };
    PairSorter sorter(exec, count);
    iota(exec, sorter.values(), count);
    for (int shift = 0; shift < value_bits + 32; shift += 32) {
      const bool by_value = shift < value_bits;
      uint32_t* const keys = sorter.keys();
      const Row* const order = sorter.values();
      for_each_scalar(
          exec, count, VX_KERNEL(Index at) {
            const uint32_t i = order[at];
            if (by_value) {
              keys[at] = detail::value_rank(values, cell(i)) >> shift;
            } else {
              keys[at] = index[i / width] < 0 ? size : index[i / width] * width + i % width;
            }
          });
      sorter.sort(by_value ? lesser(value_bits, 32) : std::bit_width(static_cast<uint64_t>(size)));
    }

    const Scratch<Row> start_memory(exec, count + 1);
    const Scratch<uint64_t> best_memory(exec, size);
    Row* const starts = start_memory.get();
    uint64_t* const best = best_memory.get();
    const uint32_t* const targets = sorter.keys();
    const Row* const order = sorter.values();
    const Index ends = compact(
        exec, count + 1, starts, VX_KERNEL(Index at)->bool {
          return at == 0 || at == count || targets[at] != targets[at - 1] ||
                 detail::value_rank(values, cell(order[at])) !=
                     detail::value_rank(values, cell(order[at - 1]));
        });
    fill_bytes(exec, best, 0, size * sizeof(uint64_t));
    for_each_scalar(
        exec, ends - 1, VX_KERNEL(Index run) {
          const uint32_t begin = starts[run];
          const uint64_t merit = uint64_t{starts[run + 1] - begin} << 32 | ~begin;
          if (targets[begin] < size && merit > atomic_load(best + targets[begin])) {
            atomic_max(best + targets[begin], merit);
          }
        });
    for_each_scalar(
        exec, size, VX_KERNEL(Index target) {
          if (best[target] == 0) return;
          const Row winner = order[~static_cast<uint32_t>(best[target])];
          store_bits(results, cell(target), load_integer(values, cell(winner)));
        });
  }
}

}  // namespace vx
