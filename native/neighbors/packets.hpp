// Cuts queries into packets, and gives each to a job. A Job has:
//
//   bound         the greatest squared distance that counts
//   asks(query)   whether a query takes part. A job on the forest's own points may have
//                 asks_site(site) instead, to look that up in the tree's order
//   answer(walk)  runs its visitors and writes the results; false if one of them did not finish
//   kNarrows      whether its reach shrinks as it goes, as in a search for the k nearest
//   kRegisters    optionally, a limit for a GPU's lane. A walk mostly waits for memory, and with
//                 fewer registers each, more walks hide that
//
// A job that narrows is slow for queries that are far apart: each drags the others through its part
// of the tree while their reach is still wide. So if a walk takes too long, the queries start
// again, one by one.
#pragma once

#include <bit>

#include "neighbors/traverse.hpp"

namespace vx {

template <class T, class Job>
struct Packets {
  Trees<T> trees;
  Queries queries;
  Job job;
  int32_t budget, stride;

  // A cloud's queries from `first` on: all that the crew has lanes for, or the one numbered `lone`.
  template <int N, class Crew>
  VX_DEVICE bool answer(Crew crew, const Tree<T>& tree, Index first, int lone,
                        int32_t& home) const {
    const Indices order{queries.order, false};
    const Points<T> points{queries.points.coordinates.template as<T>(), queries.points.dims};
    const Splits& batch = queries.points.batch;
    const Index begin = batch.begin(tree.cloud), count = batch.size(tree.cloud);
    Walk<T, N, Crew> walk{crew, tree, home};
    walk.first = first;
    if (Job::kNarrows && lone < 0) walk.budget = budget;
    const auto row_at = [&](Index place) {
      return static_cast<Row>(queries.own ? tree.sites[place].index : order[begin + place]);
    };
    Row rows[N], places[N];
    bool asked[N], any = false;
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const int own = crew.lane() * N + lane;
      const bool present = first + own < count && (lone < 0 || own == lone);
      places[lane] = static_cast<Row>(first + (present ? own : greater(lone, 0)));
      if constexpr (requires { job.asks_site(tree.sites); }) {
        asked[lane] = present && job.asks_site(tree.sites + places[lane]);
      } else {
        asked[lane] = present && job.asks(row_at(places[lane]));
      }
      any |= asked[lane];
    }
    if (!crew.ballot(any)) return true;
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      rows[lane] = row_at(places[lane]);
      walk.queries[lane] = asked[lane] ? rows[lane] : kNoRow;
    }
    if (N > 1 && queries.order && first + 2 * N <= count) {  // the next packet's rows are scattered
      VX_UNROLL for (int lane = N; lane < 2 * N; ++lane) {
        prefetch(points.data + order[begin + first + lane] * points.dims);
      }
    }
    T at[3][N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const Point<T> p = queries.own ? tree.sites[places[lane]].place() : points[rows[lane]];
      const bool finite = p.finite();
      walk.bounds[lane] = walk.queries[lane] >= 0 && finite ? job.bound : -1;
      at[0][lane] = finite ? p.x : 0;
      at[1][lane] = finite ? p.y : 0;
      at[2][lane] = finite ? p.z : 0;
    }
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      walk.packet.at[axis] = Lanes<T, N>::load(at[axis]);
      walk.packet.low[axis] = team_min(crew, walk.packet.at[axis].min());
      walk.packet.high[axis] = team_max(crew, walk.packet.at[axis].max());
    }
    return job.answer(walk);
  }

  // Consecutive packets share their home leaf, where each walk starts.
  template <int N, class Crew>
  VX_DEVICE void answer_run(Crew crew, Index begin, Index end) const {
    constexpr int kWidth = N * Crew::kSize, kBits = std::countr_zero(unsigned{kWidth});
    const Splits& batch = queries.points.batch;
    int32_t home = -1;
    for (Index i = begin * stride; i < end * stride; i += stride) {
      const Tree<T> tree(trees, batch.cloud_of_piece(i, kBits));
      const Index first = (i - batch.first_piece(tree.cloud, kBits)) * kWidth;
      const Index count = lesser(batch.size(tree.cloud) - first, kWidth);
      if (count <= 0) continue;
      if (queries.own) home = static_cast<int32_t>((first + count / 2) / kFanOut);
      if constexpr (Crew::kSize == 1) {
        for (int lone = -1; lone < count; ++lone) {
          if (answer<N>(crew, tree, first, lone, home) && lone < 0) break;
        }
      } else if (!answer<N>(crew, tree, first, -1, home)) {
        if constexpr (Job::kNarrows) {
          int32_t own_home = home;
          if (crew.lane() < count) answer<N>(Solo{}, tree, first + crew.lane(), -1, own_home);
        }
      }
    }
  }
};

// Enough for a visitor that keeps only a few values. Doubles are left to the compiler.
template <class T>
inline constexpr int kFewRegisters = sizeof(T) == 4 ? 64 : 0;

template <class Job>
constexpr int registers_of() {
  if constexpr (requires { Job::kRegisters; }) {
    return Job::kRegisters;
  } else {
    return 0;
  }
}

// `k` is about how many points each query will take. With a `stride`, only one packet in so many is
// answered.
template <class T, class Job>
void for_each_packet(Executor& exec, Forest forest, Queries queries, Job job, Index k,
                     int stride = 1) {
  const bool cpu = exec.cpu_schedule();
  const int32_t budget = lesser((cpu ? 160 : 512) + 8 * k, INT32_MAX);
  const Packets<T, Job> packets{Trees<T>(forest), queries, job, budget, stride};
  const int bits = std::countr_zero(unsigned(cpu ? kCpuLanes : Team::kSize));
  const Index count = ceil_div(queries.points.batch.pieces(bits), stride);
  if (cpu) {
    return for_each_chunk(
        exec, count, greater(lesser(4096 / (k + 1), 64), 1), VX_KERNEL(Index begin, Index end) {
          packets.template answer_run<kCpuLanes>(Solo{}, begin, end);
        });
  }
  // Long runs of packets are quicker, but there must be enough runs to keep the device busy.
  const Index run = queries.own ? 1 : greater(lesser(count / (128 * exec.threads()), 8), 1);
  for_each_team<registers_of<Job>()>(
      exec, ceil_div(count, run), VX_KERNEL(Team team, Index number) {
        packets.template answer_run<1>(team, number * run, lesser(count, (number + 1) * run));
      });
}

}  // namespace vx
