// The steps of a standard deviation that come between and after its two means.
#include "primitives/loops.hpp"
#include "reduce/reduce.hpp"

namespace vx {
namespace detail {

template <class T>
void deviate(Executor& exec, Indices index, Source source, const T* means, T* pairs) {
  const T* const values = source.values.as<T>();
  const Index columns = source.columns;
  for_each_cell(
      exec, source.count, columns, VX_KERNEL(Index i, Index column) {
        const Index row = index[i], at = i * columns + column;
        const T difference = row < 0 ? 0 : values[at] - means[row * columns + column];
        pairs[2 * at] = difference;
        pairs[2 * at + 1] = difference * difference;
      });
}

template <class T>
void take_roots(Executor& exec, const T* pairs, Index count, const Row* counts, Index columns,
                T* out) {
  for_each_cell(
      exec, count, columns, VX_KERNEL(Index row, Index column) {
        if (counts[row] == 0) return;
        const Index at = row * columns + column;
        out[at] = square_root(greater(pairs[2 * at + 1] - pairs[2 * at] * pairs[2 * at], 0));
      });
}

}  // namespace detail

void deviations(Executor& exec, Indices index, Source source, const void* means, void* pairs) {
  with_real(source.values.type, [&]<class T>(T) {
    detail::deviate(exec, index, source, static_cast<const T*>(means), static_cast<T*>(pairs));
  });
}

void spreads(Executor& exec, Typed pairs, Index count, const Row* counts, Index columns,
             void* out) {
  with_real(pairs.type, [&]<class T>(T) {
    detail::take_roots(exec, pairs.as<T>(), count, counts, columns, static_cast<T*>(out));
  });
}

}  // namespace vx
