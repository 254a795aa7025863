// The tree walk, for a packet of N nearby queries: a vector's worth on a CPU, one on a GPU.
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

  // For each child, a lower bound for the whole packet, with the child's number in its last three
  // bits. The least of these then names the child to visit next.
  VX_FN Lanes<int32_t, kFanOut> visiting_keys(const Node<T>& node) const {
    using Children = Lanes<T, kFanOut>;
    using Keys = Lanes<int32_t, kFanOut>;
    Children gap[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Children below = Children::load(node.low[axis]) - Children(high[axis]);
      const Children above = Children(low[axis]) - Children::load(node.high[axis]);
      gap[axis] = lane_max(lane_max(below, above), T{0});
    }
    const int32_t numbers[kFanOut] = {0, 1, 2, 3, 4, 5, 6, 7};
    return (high_words(squared_length(gap[0], gap[1], gap[2])) & Keys(-kFanOut)) |
           Keys::load(numbers);
  }
};

// A Results collects for N queries. It has:
//   reach()                       the greatest squared distance that any lane still wants
//   enters(packet, node, child)   whether to look inside a child
//   offer(candidate)
// Returns false, unfinished, after `budget` steps.
template <class T, int N, class Results>
VX_DEVICE bool traverse(const Trees<T>& trees, Index batch, const Packet<T, N>& packet,
                        Results& results, Index budget) {
  using Keys = Lanes<int32_t, kFanOut>;
  const int top = trees.shape.levels - 1;
  Keys waiting[kMostLevels];
  int level = top;
  Index number = 0;  // of the node, in its level
  int32_t reach = high_word(results.reach()) | (kFanOut - 1);
  if (top >= 0) waiting[top] = packet.visiting_keys(trees.node(batch, top, 0));

  for (Index leaf = -1;;) {
    if (top < 0) {
      if (++leaf == trees.shape.leaves) return true;
    } else {
      const Keys keys = waiting[level];
      const int32_t key = keys.min();
      if (key > reach) {
        if (level++ == top) return true;
        number /= kFanOut;
        continue;
      }
      if (N > 1 && --budget < 0) return false;
      waiting[level] = select(equal(keys, key), Keys(INT32_MAX), keys);
      const int child = key % kFanOut;
      if (!results.enters(packet, trees.node(batch, level, number), child)) continue;
      leaf = number * kFanOut + child;
      if (level > 0) {
        number = leaf;
        --level;
        waiting[level] = packet.visiting_keys(trees.node(batch, level, number));
        continue;
      }
    }
    const Site<T>* const sites = trees.leaf(batch, leaf);
    for (int i = 0; i < kFanOut; ++i) results.offer(packet.candidate(sites[i]));
    reach = high_word(results.reach()) | (kFanOut - 1);
  }
}

// Answers N queries. `Results::start(job, queries, bounds)` readies the lanes, and `finish` writes
// those with a query. A lane with none, or with a non-finite one, has a negative bound.
//
// Queries far apart make a poor packet: each drags the others through its part of the tree. So
// when the walk takes long, the lanes start again one by one.
template <class Results, class T, int N, class Job>
VX_DEVICE void answer_packet(const Trees<T>& trees, const Queries& queries, const Job& job,
                             Index batch, Index first, Index budget) {
  const Indices order{queries.order, false};
  const Points<T> points{queries.points.coordinates.template as<T>(), queries.points.dims};
  const int used = lesser(queries.points.count - first, N);
  for (int lone = -1; lone < used; ++lone) {
    Index ids[N];
    T at[3][N], bounds[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const bool asked = lone < 0 ? lane < used : lane == lone;
      const int source = asked ? lane : greater(lone, 0);
      const Index id = order[batch * queries.points.count + first + source];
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
      packet.low[axis] = packet.at[axis].min();
      packet.high[axis] = packet.at[axis].max();
    }
    Results results;
    results.start(job, ids, bounds);
    if (!traverse(trees, batch, packet, results, lone < 0 ? budget : INT64_MAX)) continue;
    results.finish(job, ids);
    if (N == 1 || lone < 0) return;
  }
}

// Runs Results<T, N> over all the queries. `k` is about how many points each will take.
template <template <class, int> class Results, class T, class Job>
void for_each_packet(Executor& exec, Forest forest, Queries queries, Job job, Index k) {
  const Trees<T> trees(forest);
  const Index count = queries.points.count, batches = forest.batches;
  if (!exec.cpu_schedule()) {
    return for_each(
        exec, batches * count, VX_KERNEL(Index i) {
          const Index batch = batches == 1 ? 0 : uint32_t(i) / uint32_t(count);
          answer_packet<Results<T, 1>, T, 1>(trees, queries, job, batch, i - batch * count, 0);
        });
  }
  const Index per_batch = ceil_div(count, kCpuLanes), packets = batches * per_batch;
  const Index length = greater(packets / (64 * exec.threads()), 32), budget = 160 + 8 * k;
  for_each_chunk(
      exec, packets, length, VX_KERNEL(Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          const Index batch = batches == 1 ? 0 : i / per_batch;
          answer_packet<Results<T, kCpuLanes>, T, kCpuLanes>(
              trees, queries, job, batch, (i - batch * per_batch) * kCpuLanes, budget);
        }
      });
}

}  // namespace vx
