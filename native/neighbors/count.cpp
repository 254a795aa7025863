// Counting neighbours. A child that lies wholly within the bound is counted unopened, so a huge
// radius is quick.
#include "neighbors/packets.hpp"
#include "primitives/arrays.hpp"
#include "primitives/scan.hpp"

namespace vx {
namespace detail {

template <class T, int N>
struct Counter {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Real bound;
  Whole count, most;

  VX_DEVICE Real open_bound() const { return select(count < most, bound, Real(-1)); }
  VX_DEVICE T reach() const { return open_bound().max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return packet.straddles(node, child, open_bound());
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    const Whole contains = packet.best_case(node, child).distance <= open_bound();
    count = count + (contains & Whole(node.size[child]));
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) count =
        count - (packet.candidate(sites[i]).distance <= bound);
  }
};

struct ListTally {
  Index total, longest;
};

template <class T>
struct Count {
  static constexpr bool kNarrows = false;
  static constexpr int kRegisters = kFewRegisters<T>;
  // Lists shorter than this do not report to the shared total, or all items would queue there.
  static constexpr Index kReported = 256;

  T bound;
  Index most, most_in_all;
  Typed counts;
  ListTally* tally;  // may be null

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    const bool given_up = tally && atomic_load(&tally->total) > most_in_all;
    Counter<T, N> counter{Lanes<T, N>::load(walk.bounds), 0, given_up ? 0 : static_cast<Row>(most)};
    walk.visit(counter);
    SignedLike<T> found[N];
    lane_min(counter.count, counter.most).store(found);
    for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      store_bits(counts, walk.queries[lane], found[lane]);
      if (!tally) continue;
      if (found[lane] >= kReported) atomic_add(&tally->total, found[lane]);
      if (found[lane] > atomic_load(&tally->longest)) atomic_max(&tally->longest, found[lane]);
    }
    return true;
  }
};

inline void count_into(Executor& exec, Forest forest, Queries queries, double bound, Index most,
                       Index most_in_all, Typed counts, ListTally* tally) {
  with_real(forest.type, [&]<class T>(T) {
    const Count<T> job{T(bound), most, most_in_all, counts, tally};
    for_each_packet<T>(exec, forest, queries, job, lesser(most, 256));
  });
}

}  // namespace detail

void count_neighbors(Executor& exec, Forest forest, Queries queries, double bound, Index most,
                     Row* counts) {
  detail::count_into(exec, forest, queries, bound, most, 0, {counts, {'i', sizeof(Row)}}, nullptr);
}

std::pair<Index, Index> measure_lists(Executor& exec, Forest forest, Queries queries, double bound,
                                      Index most, Index most_in_all, Index* splits) {
  const Index count = queries.points.batch.rows;
  const Scratch<detail::ListTally> tally(exec, 1);
  fill_bytes(exec, tally.get(), 0, sizeof(detail::ListTally));
  const Typed counts{splits, {'i', sizeof(Index)}};
  detail::count_into(exec, forest, queries, bound, most, most_in_all, counts, tally.get());
  exclusive_scan(exec, splits, count + 1);
  return {exec.read(splits + count), exec.read(tally.get()).longest};
}

}  // namespace vx
