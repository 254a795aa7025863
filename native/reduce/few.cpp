// A small sum on a GPU, where launches cost more than work. A team takes a destination and reads
// the whole index, so it needs no sort, and knows by itself whether every index is good.
#include "primitives/loops.hpp"
#include "reduce/operators.hpp"

namespace vx {
namespace detail {

constexpr int kTeamColumns = 4;

template <class T>
void add_by_scanning(Executor& exec, Destination out, Indices index, Source source,
                     int32_t* refused) {
  const Index columns = source.columns, bands = ceil_div(columns, kTeamColumns);
  const int count = static_cast<int>(source.count);
  const T* const values = source.values.as<T>();
  for_each_team(
      exec, out.size * bands, VX_KERNEL(Team team, Index number) {
        constexpr int kInFlight = 16;
        const Index row = uint32_t(number) / uint32_t(bands),
                    first = (number - row * bands) * kTeamColumns;
        T totals[kTeamColumns];
        VX_UNROLL for (int c = 0; c < kTeamColumns; ++c) totals[c] = Sum<T>{}.empty();
        bool bad = false;
        for (int begin = team.lane(); begin < count; begin += kInFlight * Team::kSize) {
          // All the reads are issued first, with no branch between them, so that they overlap.
          Index targets[kInFlight];
          const auto read = [&](const auto* from) {
            VX_UNROLL for (int j = 0; j < kInFlight; ++j) {
              targets[j] = from[lesser(begin + j * Team::kSize, count - 1)];
            }
          };
          if (index.wide) {
            read(static_cast<const int64_t*>(index.data));
          } else {
            read(static_cast<const int32_t*>(index.data));
          }
          uint32_t own = 0;
          VX_UNROLL for (int j = 0; j < kInFlight; ++j) {
            bad |= uint64_t(targets[j]) >= uint64_t(out.size);
            own |= uint32_t{(Row(targets[j]) == Row(row)) && begin + j * Team::kSize < count} << j;
          }
          for (; own; own &= own - 1) {
            const T* const from =
                values + (begin + lowest_bit(own) * Team::kSize) * columns + first;
            VX_UNROLL for (int c = 0; c < kTeamColumns; ++c) {
              if (first + c < columns) totals[c] += from[c];
            }
          }
        }
        bad = team.ballot(bad);
        if (number == 0 && team.lane() == 0) atomic_store(refused, bad);
        VX_UNROLL for (int c = 0; c < kTeamColumns; ++c) {
          const T total = team_sum(team, totals[c]);
          if (!bad && team.lane() == 0 && first + c < columns) {
            static_cast<T*>(out.values)[row * columns + first + c] += total;
          }
        }
      });
}

}  // namespace detail

bool add_few(Executor& exec, Destination out, Indices index, Source source) {
  const Index teams = out.size * ceil_div(source.columns, detail::kTeamColumns);
  const Index most_reads = Index{exec.threads()} << 18;
  if (teams == 0 || source.count > 1 << 14 || teams > most_reads / (source.count + 256))
    return false;
  const bool refused = exec.read_flag([&](int32_t* flag) {
    with_addend(source.values.type,
                [&]<class T>(T) { detail::add_by_scanning<T>(exec, out, index, source, flag); });
  });
  return !refused;
}

bool add_few_floats(Executor& exec, uint64_t out, Index size, uint64_t index, bool wide_index,
                    uint64_t source, Index count, Index columns) {
  const auto overlaps_out = [&](uint64_t address, Index bytes) {
    return address < out + size * columns * sizeof(float) && out < address + bytes;
  };
  if (overlaps_out(index, count * (wide_index ? 8 : 4)) ||
      overlaps_out(source, count * columns * sizeof(float))) {
    return false;
  }
  const Typed values{reinterpret_cast<void*>(source), {'f', sizeof(float)}};
  return add_few(exec, {reinterpret_cast<void*>(out), size, false, nullptr},
                 {reinterpret_cast<void*>(index), wide_index},
                 {values, count, columns, nullptr, 1});
}

}  // namespace vx
