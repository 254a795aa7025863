// Poisson-disk thinning. The result is that of taking the points one by one in a fixed random
// order, and keeping each that has no kept point near it.
//
// A point is decided as soon as all its neighbours of lower rank are, whenever that is, so items
// need no order among themselves. Random ranks keep such chains short: a few rounds decide every
// point.
#include "analysis/analysis.hpp"
#include "neighbors/packets.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"

namespace vx {
namespace detail {

// A point's mark is its rank until it becomes one of these. A ranked forest leaves out the dropped.
constexpr Row kKept = -2, kDropped = kLastRow;
constexpr Row kWaiting = -1;

// A lane's verdict starts as its rank. Once it is kWaiting, only a kept point can lower it.
template <class T, int N>
struct LowerRanks {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Row* marks;
  Real bound;
  Whole verdict;

  VX_DEVICE T reach() const { return select(Whole(kKept) < verdict, bound, Real(-1)).max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Candidate<T, N> best = packet.best_case(node, child);
    return ((best.distance <= bound) & (best.index < verdict)).any();
  }
  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      // Padding reads any mark, since it is near no query.
      const Row mark = atomic_load(marks + greater(sites[i].index, 0));
      const Whole lowers = (packet.candidate(sites[i]).distance <= bound) & (Whole(mark) < verdict);
      verdict = select(lowers, Whole(lesser(mark, kWaiting)), verdict);
    }
  }
};

template <class T>
struct Decide {
  static constexpr bool kNarrows = false;
  Row* marks;
  int32_t* unfinished;
  T bound;

  VX_DEVICE bool asks(Row query) const {
    const Row mark = atomic_load(marks + query);
    return mark != kKept && mark != kDropped;
  }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    SignedLike<T> verdicts[N];
    for (int lane = 0; lane < N; ++lane)
      verdicts[lane] = walk.bounds[lane] < 0 ? kKept : marks[walk.queries[lane]];
    LowerRanks<T, N> visitor{marks, Lanes<T, N>::load(walk.bounds),
                             Lanes<T, N>::Mask::load(verdicts)};
    walk.visit(visitor);
    visitor.verdict.store(verdicts);
    for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      if (verdicts[lane] != kWaiting) {
        atomic_store(marks + walk.queries[lane], verdicts[lane] == kKept ? kDropped : kKept);
      } else if (!atomic_load(unfinished)) {
        atomic_store(unfinished, 1);
      }
    }
    return true;
  }
};

}  // namespace detail

Index thin(Executor& exec, Forest forest, PointArray points, double bound, Row* kept) {
  const Scratch<Row> mark_memory(exec, points.batch.rows);
  const Scratch<int32_t> unfinished(exec, 1);
  Row* const marks = mark_memory.get();
  random_ranks(exec, points.batch, 0, marks);
  // Stale ranks only open more nodes, which after a few rounds costs less than ranking again.
  constexpr int kRankedRounds = 3;
  for (int round = 0; round == 0 || exec.read(unfinished.get()); ++round) {
    fill_bytes(exec, unfinished.get(), 0, sizeof(int32_t));
    if (round < kRankedRounds) rank_forest(exec, forest, marks);
    with_real(forest.type, [&]<class T>(T) {
      const detail::Decide<T> job{marks, unfinished.get(), T(bound)};
      for_each_packet<T>(exec, forest, {points, nullptr, true}, job, 64);
    });
  }
  return compact(
      exec, points.batch.rows, kept,
      VX_KERNEL(Index i)->bool { return marks[i] == detail::kKept; });
}

}  // namespace vx
