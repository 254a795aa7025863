// The tree walk, for a packet of nearby queries that all take the same path: a vector's worth on a
// CPU, and on a GPU a team's, with one query a lane.
//
// Why it is exact: rounding is monotonic, so the distance to a box, computed by the formula used
// for points, is never above the computed distance to any point inside it. A subtree is skipped
// only when that bound, with the subtree's least index, loses to every query's worst result.
#pragma once

#include "backend/lanes.hpp"
#include "neighbors/tree.hpp"
#include "primitives/loops.hpp"

namespace vx {

// A squared distance and an index for each lane, ordered by the first and then the second.
template <class T, int N>
struct Candidate {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;
  Real distance;
  Whole index;

  VX_FN Whole before(const Candidate& other) const {
    return (distance < other.distance) | (equal(distance, other.distance) & (index < other.index));
  }
};

template <class T, int N>
struct Packet {
  using Real = Lanes<T, N>;
  Real at[3];
  T low[3], high[3];  // the box of the queries

  VX_FN Candidate<T, N> candidate(const Site<T>& site) const {
    return {squared_length(at[0] - Real(site.x), at[1] - Real(site.y), at[2] - Real(site.z)),
            site.index};
  }

  // The best that each query could find in a child.
  VX_FN Candidate<T, N> best_case(const Node<T>& node, int child) const {
    Real gap[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Real below = Real(node.low[axis][child]) - at[axis];
      gap[axis] = lane_max(lane_max(below, at[axis] - Real(node.high[axis][child])), T{0});
    }
    return {squared_length(gap[0], gap[1], gap[2]), node.least_index[child]};
  }

  VX_FN Real furthest(const Node<T>& node, int child) const {
    Real reach[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      reach[axis] =
          lane_max(at[axis] - Real(node.low[axis][child]), Real(node.high[axis][child]) - at[axis]);
    }
    return squared_length(reach[0], reach[1], reach[2]);
  }

  // Lower bounds for the whole packet, for kCount children from `first`. Each has its child's
  // number in its last three bits, so the least of them names the child to visit next.
  template <int kCount>
  VX_FN Lanes<int32_t, kCount> visiting_keys(const Node<T>& node, int first, int favourite) const {
    using Children = Lanes<T, kCount>;
    using Keys = Lanes<int32_t, kCount>;
    Children gap[3], off_centre[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Children below = Children::load(node.low[axis] + first) - Children(high[axis]);
      const Children above = Children(low[axis]) - Children::load(node.high[axis] + first);
      gap[axis] = lane_max(lane_max(below, above), T{0});
      off_centre[axis] = below - above;
    }
    int32_t numbers[kCount];
    VX_UNROLL for (int i = 0; i < kCount; ++i) numbers[i] = first + i;
    const Keys bound = high_words(squared_length(gap[0], gap[1], gap[2]));
    // Boxes overlap, so several may touch the packet. Those get negative keys: the favourite goes
    // first, and then the one centred nearest.
    const Keys centred = high_words(squared_length(off_centre[0], off_centre[1], off_centre[2]));
    const Keys touching = select(equal(Keys::load(numbers), favourite), 0, centred) | INT32_MIN;
    const Keys key = select(equal(bound, 0), touching, bound);
    return (key & Keys(-kFanOut)) | Keys::load(numbers);
  }
};

// A Results collects for N queries. It has:
//   reach()                      the greatest squared distance that any of them still wants
//   wants(packet, node, child)   whether to look inside a child
//   pass(packet, node, child)    told of a child that nobody wanted
//   take(packet, sites)          given a leaf
// Returns false, unfinished, after `budget` steps. `home` is the leaf that was closest to the last
// packet, and becomes this one's: starting there about halves the walk.
template <class Crew, class T, int N, class Results>
VX_DEVICE bool traverse(Crew crew, const Trees<T>& trees, Index batch, const Packet<T, N>& packet,
                        Results& results, int32_t budget, int32_t& home) {
  // A team's lanes take one child each.
  constexpr int kOwn = Crew::kSize == 1 ? kFanOut : 1;
  using Keys = Lanes<int32_t, kOwn>;
  const int32_t last_home = home;
  int32_t home_key = INT32_MAX;
  const auto keys_of = [&](const Node<T>& node, int level, int32_t number) {
    const int favourite = level > 0 ? (last_home >> 3 * level) - number * kFanOut : -1;
    return packet.template visiting_keys<kOwn>(node, crew.lane() % kFanOut, favourite);
  };
  const auto reach_key = [&] { return team_max(crew, high_word(results.reach())) | (kFanOut - 1); };

  const int top = trees.shape.levels - 1;
  Keys waiting[kMostLevels], keys;
  int level = top;
  int32_t number = 0, reach = reach_key();  // the node's number is within its level
  const Node<T>* node = top < 0 ? nullptr : &trees.node(batch, top, 0);
  if (top >= 0) keys = keys_of(*node, level, number);

  for (int32_t leaf = -1;;) {
    if (top < 0) {
      if (++leaf == trees.shape.leaves) return true;
    } else {
      const int32_t key = team_min(crew, keys.min());
      if (key > reach) {
        if (level++ == top) return true;
        number /= kFanOut;
        node = &trees.node(batch, level, number);
        keys = waiting[level];
        continue;
      }
      if (N * Crew::kSize > 1 && --budget < 0) return false;
      keys = select(equal(keys, key), Keys(INT32_MAX), keys);
      const int child = key & (kFanOut - 1);
      if (!crew.ballot(results.wants(packet, *node, child))) {
        results.pass(packet, *node, child);
        continue;
      }
      leaf = number * kFanOut + child;
      if (level > 0) {
        waiting[level--] = keys;
        number = leaf;
        node = &trees.node(batch, level, number);
        keys = keys_of(*node, level, number);
        continue;
      }
      home = key < home_key ? leaf : home;
      home_key = lesser(home_key, key);
    }
    results.take(packet, trees.leaf(batch, leaf));
    if (top >= 0) reach = reach_key();
  }
}

// Answers a batch's queries from `first` on, N for each lane of the crew: all of them, or only the
// one numbered `lone`. `Results::start(job, queries, bounds)` readies the lanes, and `finish`
// writes those with a query. A lane with none, or with a non-finite one, has a negative bound.
template <class Results, class T, int N, class Crew, class Job>
VX_DEVICE bool answer_packet(Crew crew, const Trees<T>& trees, const Queries& queries,
                             const Job& job, Index batch, Index first, int lone, int32_t budget,
                             int32_t& home) {
  const Indices order{queries.order, false};
  const Points<T> points{queries.points.coordinates.template as<T>(), queries.points.dims};
  const Index count = queries.points.count;
  Index ids[N];
  T at[3][N], bounds[N];
  VX_UNROLL for (int lane = 0; lane < N; ++lane) {
    const int own = crew.lane() * N + lane;
    const bool asked = first + own < count && (lone < 0 || own == lone);
    const Index id = order[batch * count + first + (asked ? own : greater(lone, 0))];
    const Point<T> p = points[id];
    const bool finite = p.finite();
    ids[lane] = asked ? id : -1;
    bounds[lane] = asked && finite ? job.bound : -1;
    at[0][lane] = finite ? p.x : 0;
    at[1][lane] = finite ? p.y : 0;
    at[2][lane] = finite ? p.z : 0;
  }
  Packet<T, N> packet;
  VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
    packet.at[axis] = Lanes<T, N>::load(at[axis]);
    packet.low[axis] = team_min(crew, packet.at[axis].min());
    packet.high[axis] = team_max(crew, packet.at[axis].max());
  }
  Results results;
  results.start(job, ids, bounds);
  if (!traverse(crew, trees, batch, packet, results, budget, home)) return false;
  results.finish(job, ids);
  return true;
}

// Runs Results<T, N> over all the queries. `k` is about how many points each will take.
//
// Queries far apart make a poor packet: each drags the others through its part of the tree. So
// when a walk takes long, its queries start again, one by one.
template <template <class, int> class Results, class T, class Job>
void for_each_packet(Executor& exec, Forest forest, Queries queries, Job job, Index k) {
  const Trees<T> trees(forest);
  const bool cpu = exec.cpu_schedule();
  const Index count = queries.points.count, batches = forest.batches;
  const Index per_batch = ceil_div(count, cpu ? kCpuLanes : Team::kSize);
  const Index packets = batches * per_batch;
  const int32_t budget = lesser((cpu ? 160 : 512) + 8 * k, INT32_MAX);
  if (!cpu) {
    // Packets in a row share their home, but the device must still be kept full.
    const Index run = greater(lesser(packets / (128 * exec.threads()), 8), 1);
    return for_each_team(
        exec, ceil_div(packets, run), VX_KERNEL(Team team, Index number) {
          using Own = Results<T, 1>;
          int32_t home = -1;
          for (Index i = number * run; i < lesser(packets, (number + 1) * run); ++i) {
            const Index batch = batches == 1 ? 0 : uint32_t(i) / uint32_t(per_batch);
            const Index first = (i - batch * per_batch) * Team::kSize, own = first + team.lane();
            if (answer_packet<Own, T, 1>(team, trees, queries, job, batch, first, -1, budget, home))
              continue;
            int32_t own_home = home;
            if (own < count)
              answer_packet<Own, T, 1>(Solo{}, trees, queries, job, batch, own, -1, 0, own_home);
          }
        });
  }
  const Index length = greater(lesser(4096 / (k + 1), 64), 1);
  for_each_chunk(
      exec, packets, length, VX_KERNEL(Index begin, Index end) {
        int32_t home = -1;
        for (Index i = begin; i < end; ++i) {
          const Index batch = batches == 1 ? 0 : i / per_batch;
          const Index first = (i - batch * per_batch) * kCpuLanes;
          for (int lone = -1; lone < lesser(count - first, kCpuLanes); ++lone) {
            const bool done = answer_packet<Results<T, kCpuLanes>, T, kCpuLanes>(
                Solo{}, trees, queries, job, batch, first, lone, lone < 0 ? budget : INT32_MAX,
                home);
            if (done && lone < 0) break;
          }
        }
      });
}

}  // namespace vx
