#include "primitives/scan.hpp"

#include <numeric>

#include "backend/launch.hpp"
#include "backend/vendor_primitives.hpp"

namespace vx {

template <class T>
void exclusive_scan(Executor& exec, T* values, Index count) {
  using Unsigned = std::make_unsigned_t<T>;
  if constexpr (kHasVendorPrimitives) {
    vendor::exclusive_scan(exec, values, count);
  } else if (exec.cpu_schedule() && count <= 32768) {
    // Quicker than a launch. Unsigned, since the value that only receives the total is arbitrary.
    auto* const first = reinterpret_cast<Unsigned*>(values);
    std::exclusive_scan(first, first + count, first, Unsigned{0});
  } else {
    constexpr Index kRun = 64;
    const Index runs = ceil_div(count, kRun);
    const Scratch<Index> run_totals(exec, runs > 1 ? runs : 0);
    Index* const totals = run_totals.get();
    if (totals) {
      for_each(
          exec, runs - 1, VX_KERNEL(Index run) {
            Index total = 0;
            for (Index i = 0; i < kRun; ++i) total += values[run * kRun + i];
            totals[run] = total;
          });
      exclusive_scan(exec, totals, runs);
    }
    for_each(
        exec, runs, VX_KERNEL(Index run) {
          Unsigned total = totals ? totals[run] : 0;
          for (Index i = run * kRun; i < lesser(count, (run + 1) * kRun); ++i) {
            const Unsigned value = values[i];
            values[i] = total;
            total += value;
          }
        });
  }
}

template void exclusive_scan(Executor&, Index*, Index);
template void exclusive_scan(Executor&, Row*, Index);

}  // namespace vx
