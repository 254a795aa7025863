// The positions at which a condition holds, in order.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/scan.hpp"

namespace vx {
namespace detail {

template <class Flag>
struct CountFlags {
  Flag flag;
  Index* totals;

  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index tile, Index begin, Index end) const {
    int32_t total = 0;
    for (Index i = begin + team.lane(); i < end; i += AnyTeam::kSize) total += flag(i);
    total = team_sum(team, total);
    if (team.lane() == 0) totals[tile] = total;
  }
};

template <class Flag>
struct ListFlags {
  Flag flag;
  const Index* offsets;
  Row* positions;

  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index tile, Index begin, Index end) const {
    const Index last = offsets[tile + 1];
    Index at = offsets[tile];
    for (Index i = begin + team.lane(); at < last; i += AnyTeam::kSize) {
      if constexpr (AnyTeam::kSize == 1) {
        // Branch-free: a position that is not wanted is overwritten by the next that is.
        positions[at] = static_cast<Row>(i);
        at += flag(i);
      } else {
        const bool wanted = i < end && flag(i);
        const uint32_t votes = team.ballot(wanted);
        if (wanted) positions[at + popcount(votes & ((1u << team.lane()) - 1))] = Row(i);
        at += popcount(votes);
      }
    }
  }
};

}  // namespace detail

// Counts first, so that the caller can size the list, or do without it.
template <class Flag>
class Compaction {
 public:
  Compaction(Executor& exec, Index count, Flag flag)
      : exec_(exec), tiling_(exec, count), flag_(flag), offsets_(exec, tiling_.tiles + 1) {
    for_each_tile(exec, tiling_, detail::CountFlags<Flag>{flag, offsets_.get()});
    exclusive_scan(exec, offsets_.get(), tiling_.tiles + 1);
  }

  const Index* total_on_device() const { return offsets_.get() + tiling_.tiles; }
  Index total() const { return exec_.read(total_on_device()); }

  void list(Row* positions) const {
    for_each_tile(exec_, tiling_, detail::ListFlags<Flag>{flag_, offsets_.get(), positions});
  }

 private:
  Executor& exec_;
  Tiling tiling_;
  Flag flag_;
  Scratch<Index> offsets_;
};

template <class Flag>
Index compact(Executor& exec, Index count, Row* positions, Flag flag) {
  const Compaction<Flag> compaction(exec, count, flag);
  compaction.list(positions);
  return compaction.total();
}

}  // namespace vx
