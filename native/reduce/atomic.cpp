#include <atomic>

#include "primitives/loops.hpp"
#include "reduce/operators.hpp"

namespace vx {
namespace detail {

template <class T>
void add_cells(Executor& exec, T* out, Indices index, Index count, Rows<T> source,
               const uint64_t* verdict, uint64_t refusal) {
  for_each_gpu_cell(
      exec, count, source.columns, VX_KERNEL(Index i, Index column) {
        const Index row = index[i];
        const T value = source(i, column);
        if (*verdict != refusal) atomic_add(out + row * source.columns + column, value);
      });
}

}  // namespace detail

// The adding kernel reads the result of the index check on the device, so the device never waits
// for the host.
bool add_atomically(Executor& exec, Destination out, Indices index, Source source) {
  // Each call marks a bad index with its own value, which saves a launch to clear the cell. If the
  // cell holds that value by chance, nothing is added, and the caller groups the rows instead.
  static std::atomic<uint64_t> calls{0};
  const uint64_t refusal = ++calls * 0x9e3779b97f4a7c15;
  const Scratch<uint64_t> cell(exec, 1);
  uint64_t* const verdict = cell.get();
  const Index count = source.count, quarter = ceil_div(count, 4);
  for_each(
      exec, quarter, VX_KERNEL(Index i) {
        uint64_t highest = 0;
        VX_UNROLL for (int j = 0; j < 4; ++j) {
          highest = greater(highest, index[lesser(i + j * quarter, count - 1)]);
        }
        if (highest >= static_cast<uint64_t>(out.size)) atomic_store(verdict, refusal);
      });
  const auto add = [&]<class T>(T) {
    detail::add_cells(exec, static_cast<T*>(out.values), index, count, Rows<T>(source), verdict,
                      refusal);
  };
  return refusal != exec.read(verdict, [&] { with_addend(source.values.type, add); });
}

}  // namespace vx
