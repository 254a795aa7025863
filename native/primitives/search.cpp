#include "backend/lanes.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"

namespace vx {
namespace detail {

// Both ends are kept as maxima of unsigned numbers, so that zeroed memory is the empty range.
struct RangeCells {
  static constexpr uint64_t kSign = uint64_t{1} << 63;
  uint64_t least, greatest;
};

struct WidenRange {
  Typed values;
  RangeCells* range;

  template <class T>
  VX_DEVICE Index sweep(Index i, Index end, int64_t& least, int64_t& greatest) const {
    constexpr int kStep = 2 * kCpuLanes;
    if (end - i < kStep) return i;
    auto low = Lanes<T, kStep>::load(values.as<T>() + i), high = low;
    for (; i + kStep <= end; i += kStep) {
      const auto next = Lanes<T, kStep>::load(values.as<T>() + i);
      low = lane_min(low, next);
      high = lane_max(high, next);
    }
    least = low.min();
    greatest = high.max();
    return i;
  }

  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index, Index begin, Index end) const {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    if (AnyTeam::kSize == 1 && values.type.is_signed()) {
      if (values.type.bytes == 8) begin = sweep<int64_t>(begin, end, least, greatest);
      if (values.type.bytes == 4) begin = sweep<int32_t>(begin, end, least, greatest);
    }
    // Four loads in flight: one at a time leaves a GPU's memory idle.
    for (Index i = begin + team.lane(); i < end; i += 4 * AnyTeam::kSize) {
      int64_t next[4];
      VX_UNROLL for (int j = 0; j < 4; ++j) {
        next[j] = load_integer(values, lesser(i + j * AnyTeam::kSize, end - 1));
      }
      VX_UNROLL for (int j = 0; j < 4; ++j) {
        least = lesser(least, next[j]);
        greatest = greater(greatest, next[j]);
      }
    }
    const uint64_t low = ~(team_min(team, least) ^ RangeCells::kSign);
    const uint64_t high = team_max(team, greatest) ^ RangeCells::kSign;
    if (team.lane() > 0) return;
    if (low > atomic_load(&range->least)) atomic_max(&range->least, low);
    if (high > atomic_load(&range->greatest)) atomic_max(&range->greatest, high);
  }
};

}  // namespace detail

std::pair<int64_t, int64_t> integer_range(Executor& exec, Typed values, Index count) {
  using detail::RangeCells;
  const Scratch<RangeCells> range(exec, 1);
  fill_bytes(exec, range.get(), 0, sizeof(RangeCells));
  for_each_tile(exec, Tiling(exec, count), detail::WidenRange{values, range.get()});
  const RangeCells found = exec.read(range.get());
  return {~found.least ^ RangeCells::kSign, found.greatest ^ RangeCells::kSign};
}

void indices_within(Executor& exec, Indices indices, Index count, Index size, Row* out) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        out[i] = uint64_t(indices[i]) < uint64_t(size) ? Row(indices[i]) : kNoRow;
      });
}

Index positions_of(Executor& exec, const uint8_t* mask, Index count, bool wanted, Row* positions) {
  return compact(
      exec, count, positions, VX_KERNEL(Index i)->bool { return (mask[i] != 0) == wanted; });
}

}  // namespace vx
