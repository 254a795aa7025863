// Reductions that compare values. Sorting by value and then, stably, by destination puts each
// destination's values in order.
#include <bit>

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/sort.hpp"
#include "reduce/reduce.hpp"

namespace vx {
namespace detail {

// A key that sorts in the order of the numbers. Both zeros have one key, and all NaNs share the
// greatest.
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

// Some columns of the source, sorted together. Each cell of the result is a destination, or target.
struct Band {
  Typed values;
  Index columns, first, count, size;
  uint32_t width;
  const uint32_t* targets;  // ascending, with `size` for a skipped row
  const Row* order;

  // Where a cell of the band, or a target, is in the whole array.
  VX_FN Index cell(uint32_t i) const { return i / width * columns + first + i % width; }
  VX_FN uint64_t rank(Index at) const { return value_rank(values, cell(order[at])); }
};

inline void sort_band(Executor& exec, Indices index, Band& result, PairSorter& sorter) {
  const int value_bits = 8 * result.values.type.bytes;
  iota(exec, sorter.values(), result.count);
  for (int shift = 0; shift < value_bits + 32; shift += 32) {
    const bool by_value = shift < value_bits;
    uint32_t* const keys = sorter.keys();
    result.order = sorter.values();
    const Band band = result;
    for_each_scalar(
        exec, band.count, VX_KERNEL(Index at) {
          if (by_value) {
            keys[at] = band.rank(at) >> shift;
          } else {
            const uint32_t i = band.order[at];
            const Index row = index[i / band.width];
            keys[at] = row < 0 ? band.size : row * band.width + i % band.width;
          }
        });
    sorter.sort(by_value ? lesser(value_bits, 32) : std::bit_width(uint64_t(band.size)));
  }
  result.targets = sorter.keys();
  result.order = sorter.values();
}

// Short columns are sorted several at a time.
template <class F>
void for_each_sorted_band(Executor& exec, Index size, Indices index, Source source, F f) {
  const Index most = greater((1 << 20) / greater(greater(source.count, size), 1), 1);
  for (Index first = 0; first < source.columns; first += most) {
    const uint32_t width = lesser(most, source.columns - first);
    Band band{source.values, source.columns, first, source.count * width,
              size * width,  width,          {},    {}};
    PairSorter sorter(exec, band.count);
    sort_band(exec, index, band, sorter);
    f(band);
  }
}

// Each target keeps its longest run, and of equally long ones the first, which has the least value.
inline void keep_longest_runs(Executor& exec, Band band, Typed results) {
  const Scratch<Row> start_memory(exec, band.count + 1);
  const Scratch<uint64_t> best_memory(exec, band.size);
  const Row* const starts = start_memory.get();
  uint64_t* const best = best_memory.get();
  const Compaction borders(
      exec, band.count + 1, VX_KERNEL(Index at)->bool {
        return at == 0 || at == band.count || band.targets[at] != band.targets[at - 1] ||
               band.rank(at) != band.rank(at - 1);
      });
  borders.list(start_memory.get());
  fill_bytes(exec, best, 0, band.size * sizeof(uint64_t));
  const Index* const ends = borders.total_on_device();
  for_each_scalar(
      exec, exec.on_cpu() ? borders.total() : band.count, VX_KERNEL(Index run) {
        if (run + 1 >= *ends) return;
        const uint32_t begin = starts[run], target = band.targets[begin];
        const uint64_t merit = uint64_t{starts[run + 1] - begin} << 32 | ~begin;
        if (target < band.size && merit > atomic_load(best + target))
          atomic_max(best + target, merit);
      });
  for_each_scalar(
      exec, band.size, VX_KERNEL(Index target) {
        if (best[target] == 0) return;
        const Row winner = band.order[~static_cast<uint32_t>(best[target])];
        store_bits(results, band.cell(target), load_integer(band.values, band.cell(winner)));
      });
}

template <class T>
void pick_quantiles(Executor& exec, Band band, Index share, Index whole, T* results) {
  for_each_scalar(
      exec, band.count, VX_KERNEL(Index begin) {
        const uint32_t target = band.targets[begin];
        if (target >= band.size || (begin > 0 && band.targets[begin - 1] == target)) return;
        const auto is_own = [&](Index at) { return band.targets[at] == target; };
        Index step = 1;
        while (begin + step < band.count && is_own(begin + step)) step *= 2;
        const Index last =
            partition_point(begin + step / 2, lesser(begin + step, band.count), is_own) - 1;
        const auto value = [&](Index at) { return band.values.as<T>()[band.cell(band.order[at])]; };
        const Index place = (last - begin) * share, at = begin + place / whole,
                    rest = place % whole;
        const T low = value(at), high = value(at + (rest > 0)), top = value(last);
        const T part = T(rest) / T(whole);
        results[band.cell(target)] = top != top     ? top
                                     : low == high  ? low
                                     : 2 * part < 1 ? low + (high - low) * part
                                                    : high - (high - low) * (1 - part);
      });
}

}  // namespace detail

void reduce_to_mode(Executor& exec, Destination out, Indices index, Source source) {
  detail::for_each_sorted_band(exec, out.size, index, source, [&](detail::Band band) {
    detail::keep_longest_runs(exec, band, {out.values, source.values.type});
  });
}

void reduce_to_quantile(Executor& exec, Destination out, Indices index, Source source, Index share,
                        Index whole) {
  detail::for_each_sorted_band(exec, out.size, index, source, [&](detail::Band band) {
    with_real(source.values.type, [&]<class T>(T) {
      detail::pick_quantiles(exec, band, share, whole, static_cast<T*>(out.values));
    });
  });
}

void best_positions(Executor& exec, Indices index, Source source, const void* best,
                    Row* positions) {
  const Typed values = source.values, bests{const_cast<void*>(best), values.type};
  const Index columns = source.columns;
  for_each_cell(
      exec, source.count, columns, VX_KERNEL(Index i, Index column) {
        const Index row = index[i], at = i * columns + column;
        const bool is_best = row >= 0 && detail::value_rank(values, at) ==
                                             detail::value_rank(bests, row * columns + column);
        positions[at] = is_best ? static_cast<Row>(i) : kLastRow;
      });
}

}  // namespace vx
