// The GPU schedule. Each destination's rows have been brought together, and one item adds up
// each group and column. So that one hot destination does not serialise the device, aligned runs of
// 64, 64^2 and 64^3 sorted rows that lie within one group are added up first.
#include "primitives/loops.hpp"
#include "reduce/operators.hpp"

namespace vx {
namespace detail {

constexpr int kRunBits = 6, kRunLevels = 3;

template <class Op>
struct RunTotals {
  using Total = typename Op::Total;

  Op op;
  Rows<typename Op::Value> source;
  const Row* order;
  Total* levels[kRunLevels];

  // Returns the total of the sorted rows [at, end), using the run totals of the first `known`
  // levels.
  VX_DEVICE Total total_of(Index at, Index end, Index column, int known) const {
    constexpr Index kRun = 1 << kRunBits;
    Total total = op.empty();
    while (at < end) {
      if (known > 0 && at % kRun == 0 && at + kRun <= end) {
        int level = 0;
        for (; level + 1 < known; ++level) {
          const Index longer = kRun << kRunBits * (level + 1);
          if ((at & (longer - 1)) != 0 || at + longer > end) break;
        }
        const int bits = kRunBits * (level + 1);
        total = op.join(total, levels[level][(at >> bits) * source.columns + column]);
        at += Index{1} << bits;
        continue;
      }
      const Index stop = lesser(end, (at | (kRun - 1)) + 1);
      // Four loads are started together, and then added in order.
      for (; at < stop; at = lesser(at + 4, stop)) {
        typename Op::Value next[4];
        VX_UNROLL for (int j = 0; j < 4; ++j) next[j] =
            source(order[lesser(at + j, stop - 1)], column);
        VX_UNROLL for (int j = 0; j < 4; ++j) {
          if (at + j < stop) total = op.join(total, op.of(next[j]));
        }
      }
    }
    return total;
  }
};

template <class Op>
void add_up_groups(Executor& exec, Op op, bool mean, Destination out, Groups groups,
                   Source source) {
  using Value = typename Op::Value;
  const Index columns = source.columns;
  const int levels = groups.destinations ? kRunLevels : 0;
  const Index runs_in_all = levels > 0 ? source.count >> (kRunBits - 1) : 0;
  const Scratch<typename Op::Total> memory(exec, runs_in_all * columns);
  RunTotals<Op> runs{op, Rows<Value>(source), groups.order, {}};
  Index used = 0;
  int known = 0;
  for (; known < levels; ++known) {
    const int bits = kRunBits * (known + 1);
    if (source.count >> bits == 0) break;
    auto* const totals = runs.levels[known] = memory.get() + used;
    used += (source.count >> bits) * columns;
    for_each_gpu_cell(
        exec, source.count >> bits, columns, VX_KERNEL(Index run, Index column) {
          const Index begin = run << bits, end = (run + 1) << bits;
          if (groups.destinations[begin] != groups.destinations[end - 1]) return;
          totals[run * columns + column] = runs.total_of(begin, end, column, known);
        });
  }
  Value* const values = static_cast<Value*>(out.values);
  for_each_gpu_cell(
      exec, groups.count, columns, VX_KERNEL(Index group, Index column) {
        const Row begin = groups.starts[group], end = groups.starts[group + 1];
        const Index row = begin < end ? groups.destination(group, begin) : out.size;
        if (row >= out.size) return;
        Value& cell = values[row * columns + column];
        const auto total = runs.total_of(begin, end, column, known);
        cell = op.value(out.replace ? total : op.join(op.of(cell), total), mean ? end - begin : 1);
      });
}

}  // namespace detail

void reduce_groups(Executor& exec, Reduction reduction, Destination out, Groups groups,
                   Source source) {
  const uintptr_t addresses = uintptr_t(out.values) | uintptr_t(source.values.data);
  if (reduction == Reduction::kAdd && source.values.type.is_float() &&
      source.values.type.bytes == 4 && source.columns % 4 == 0 &&
      addresses % sizeof(FourFloats) == 0) {
    source.columns /= 4;
    return detail::add_up_groups(exec, Sum<FourFloats>{}, false, out, groups, source);
  }
  using PreciseSum = std::conditional_t<kAlwaysHasDoubles, Sum<float, double>, CompensatedSum>;
  if (reduction == Reduction::kMean && source.columns == 3 && source.values.type.is_float()) {
    source.columns = 1;
    if (source.values.type.bytes == 8) {
      return detail::add_up_groups(exec, ByThrees<DoubleDoubleSum>{}, true, out, groups, source);
    }
    return detail::add_up_groups(exec, ByThrees<PreciseSum>{}, true, out, groups, source);
  }
  with_operator<PreciseSum>(reduction, source.values.type, [&](auto op) {
    detail::add_up_groups(exec, op, is_mean(reduction), out, groups, source);
  });
}

}  // namespace vx
