// The result set that only counts.
#pragma once

#include "neighbors/traverse.hpp"

namespace vx {

struct CountTally {
  Index total, longest;
};

template <class T>
struct CountJob {
  T bound;
  Index most, most_in_all;
  Index* counts;
  CountTally* tally;
};

// A child that lies wholly within the bound is counted unopened, so a huge radius is quick.
template <class T, int N>
struct CountResults {
  using Entry = Candidate<T, N>;
  using Real = typename Entry::Real;
  using Whole = typename Entry::Whole;
  // Lists shorter than this do not report to the shared total, or all items would queue there.
  static constexpr Index kReported = 256;

  Real bound;
  Whole count, most;

  VX_DEVICE void start(const CountJob<T>& job, const Index*, const T* bounds) {
    bound = atomic_load(&job.tally->total) > job.most_in_all ? Real(-1) : Real::load(bounds);
    count = 0;
    most = static_cast<Row>(job.most);
  }

  VX_DEVICE Real open_bound() const { return select(count < most, bound, Real(-1)); }
  VX_DEVICE T reach() const { return open_bound().max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Real open = open_bound();
    const Whole touches = packet.best_case(node, child).distance <= open;
    return node.size[child] > 0 && (touches & (open < packet.furthest(node, child))).any();
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    const Whole contains = packet.best_case(node, child).distance <= open_bound();
    count = count + (contains & Whole(node.size[child]));
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    for (int i = 0; i < kFanOut; ++i)
      count = count - (packet.candidate(sites[i]).distance <= bound);
  }

  VX_DEVICE void finish(const CountJob<T>& job, const Index* queries) const {
    SignedLike<T> counts[N];
    lane_min(count, most).store(counts);
    for (int lane = 0; lane < N; ++lane) {
      if (queries[lane] < 0) continue;
      const Index found = job.counts[queries[lane]] = counts[lane];
      if (found >= kReported) atomic_add(&job.tally->total, found);
      if (found > atomic_load(&job.tally->longest)) atomic_max(&job.tally->longest, found);
    }
  }
};

}  // namespace vx
