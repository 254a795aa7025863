// Loop shapes that have a schedule for CPUs and another for GPUs.
#pragma once

#include "backend/launch.hpp"

namespace vx {

// Enough chunks to balance the threads, each long enough to pay for starting it, and short enough
// for Ctrl-C.
inline Index chunk_length(const Executor& exec, Index count, Index least = 4096) {
  return greater(lesser(ceil_div(count, 8 * exec.threads()), 256 * least), least);
}

// f(begin, end), one CPU thread each, begun in order.
template <class F>
void for_each_chunk(Executor& exec, Index count, Index length, F f) {
  for_each_task(
      exec, ceil_div(count, length),
      VX_KERNEL(Index chunk) { f(chunk * length, lesser(count, (chunk + 1) * length)); });
}

// f(i), for work that branches or gathers: vectorising that across items slows a CPU down.
template <class F>
void for_each_scalar(Executor& exec, Index count, F f) {
  if (exec.cpu_schedule()) {
    for_each_chunk(
        exec, count, chunk_length(exec, count), VX_KERNEL(Index begin, Index end) {
          for (Index i = begin; i < end; ++i) f(i);
        });
  } else {
    for_each_on_gpu(exec, count, f);
  }
}

// Likewise, where one item is much work and needs many registers of type T. So that these do not
// spill, teams keep an Intel GPU with float64 from choosing sub-groups of 32, and one without it is
// left free to choose 8.
template <class T, class F>
void for_each_heavy(Executor& exec, Index count, F f) {
  if (exec.cpu_schedule()) {
    for_each_chunk(
        exec, count, chunk_length(exec, count, 16), VX_KERNEL(Index begin, Index end) {
          for (Index i = begin; i < end; ++i) f(i);
        });
  } else if constexpr (sizeof(T) == 4) {
    for_each_on_gpu(exec, count, f);
  } else {
    for_each_team(
        exec, ceil_div(count, Team::kSize), VX_KERNEL(Team team, Index number) {
          const Index i = number * Team::kSize + team.lane();
          if (i < count) f(i);
        });
  }
}

// f(row, column), with neighbouring items on neighbouring columns.
template <class F>
void for_each_gpu_cell(Executor& exec, Index rows, Index columns, F f) {
  const bool narrow = rows * columns <= UINT32_MAX;  // 64-bit division is slow
  for_each_on_gpu(
      exec, rows * columns, VX_KERNEL(Index i) {
        const Index row = columns == 1 ? i : narrow ? uint32_t(i) / uint32_t(columns) : i / columns;
        f(row, i - row * columns);
      });
}

// f(row, column), in either schedule.
template <class F>
void for_each_cell(Executor& exec, Index rows, Index columns, F f) {
  if (columns == 0) return;
  if (exec.cpu_schedule()) {
    // A long row is cut too, or a few of them would leave most threads idle.
    const Index length = chunk_length(exec, rows, ceil_div(4096, columns));
    const Index width = lesser(columns, 65536), across = ceil_div(columns, width);
    for_each_task(
        exec, ceil_div(rows, length) * across, VX_KERNEL(Index task) {
          const Index begin = task / across * length, end = lesser(begin + length, rows);
          if (columns == 1) {
            for (Index row = begin; row < end; ++row) f(row, 0);
            return;
          }
          const Index first = task % across * width, last = lesser(first + width, columns);
          for (Index row = begin; row < end; ++row) {
            for (Index column = first; column < last; ++column) f(row, column);
          }
        });
  } else {
    for_each_gpu_cell(exec, rows, columns, f);
  }
}

// A range cut into tiles, each for one team: a sub-group on a GPU, a lone thread on a CPU.
struct Tiling {
  Index count, length, tiles;

  Tiling(const Executor& exec, Index items, int for_each_lane = 32)
      : count(items),
        length(exec.cpu_schedule() ? chunk_length(exec, items, 16384)
                                   : for_each_lane * Team::kSize),
        tiles(ceil_div(items, length)) {}
};

// f(team, tile, begin, end), where f takes either kind of team.
template <class F>
void for_each_tile(Executor& exec, Tiling tiling, F f) {
  if (exec.cpu_schedule()) {
    for_each_task(
        exec, tiling.tiles, VX_KERNEL(Index tile) {
          f(Solo{}, tile, tile * tiling.length, lesser(tiling.count, (tile + 1) * tiling.length));
        });
  } else {
    for_each_team(
        exec, tiling.tiles, VX_KERNEL(Team team, Index tile) {
          f(team, tile, tile * tiling.length, lesser(tiling.count, (tile + 1) * tiling.length));
        });
  }
}

// Every lane gets the result.
template <class AnyTeam, class T>
VX_DEVICE T team_min(AnyTeam team, T value) {
  if constexpr (std::is_same_v<T, int32_t> && AnyTeam::kSize > 1) {
    return team.least(value);
  } else {
    for (int step = AnyTeam::kSize / 2; step > 0; step /= 2) {
      value = lesser(value, team.shuffle(value, team.lane() ^ step));
    }
    return value;
  }
}

template <class AnyTeam, class T>
VX_DEVICE T team_max(AnyTeam team, T value) {
  if constexpr (std::is_same_v<T, int32_t> && AnyTeam::kSize > 1) {
    return ~team.least(~value);
  } else {
    for (int step = AnyTeam::kSize / 2; step > 0; step /= 2) {
      value = greater(value, team.shuffle(value, team.lane() ^ step));
    }
    return value;
  }
}

template <class AnyTeam, class T>
VX_DEVICE T team_sum(AnyTeam team, T value) {
  for (int step = AnyTeam::kSize / 2; step > 0; step /= 2) {
    value += team.shuffle(value, team.lane() ^ step);
  }
  return value;
}

}  // namespace vx
