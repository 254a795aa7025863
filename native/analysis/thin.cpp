// Poisson-disk thinning. The result is that of taking the points one by one in a fixed random
// order, and keeping each that has no kept point near it.
//
// A point is decided as soon as all its neighbours of lower rank are, whenever that is, so items
// need no order among themselves. Random ranks keep such chains short: a few rounds decide every
// point.
//
// In a crowd, a point first looks for a kept neighbour, along the paths that kept points mark in
// the tree. Its search for a lower rank would otherwise open all that this round has dropped.
#include "analysis/analysis.hpp"
#include "neighbors/packets.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"

namespace vx {
namespace detail {

// A point's mark is its rank until it becomes one of these. A ranked forest leaves out the dropped.
constexpr Row kKept = -2, kDropped = kLastRow;
constexpr Row kWaiting = -1;

// Looks for a neighbour whose mark is below a lane's verdict. Finding a kept one makes the verdict
// kKept, and an undecided one kWaiting, which only a kept point can lower.
template <class T, int N>
struct LowerMarks {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Row* marks;
  Real bound;
  Whole verdict;
  bool crowded;

  VX_DEVICE T reach() const { return select(Whole(kKept) < verdict, bound, Real(-1)).max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    // A GPU's cache may lack this round's marks. That only opens more nodes, unless in a crowd.
    Row* const least = const_cast<Row*>(node.least_index + child);
    const Whole lower = Whole(crowded ? atomic_load(least) : *least) < verdict;
    return (lower & (packet.best_case(node, child).distance <= bound)).any();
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
  static constexpr int kRegisters = kFewRegisters<T>;
  Row* marks;
  int32_t* unfinished;
  T bound;

  VX_DEVICE bool asks(Row query) const {
    const Row mark = atomic_load(marks + query);
    return mark != kKept && mark != kDropped;
  }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    using Whole = typename Lanes<T, N>::Mask;
    SignedLike<T> ranks[N], verdicts[N];
    for (int lane = 0; lane < N; ++lane) {
      ranks[lane] = walk.bounds[lane] < 0 ? kKept : marks[walk.queries[lane]];
    }
    const T *const low = walk.packet.low, *const high = walk.packet.high;
    const bool crowded =
        squared_length(high[0] - low[0], high[1] - low[1], high[2] - low[2]) < bound / 4;
    LowerMarks<T, N> visitor{marks, Lanes<T, N>::load(walk.bounds), kWaiting, crowded};
    // Turn 0 looks for a kept point alone, and turn 1 for any lower mark.
    VX_KEEP_LOOP for (int turn = crowded ? 0 : 1; turn < 2; ++turn) {
      if (turn == 1) {
        visitor.verdict = select(equal(visitor.verdict, kKept), kKept, Whole::load(ranks));
      }
      if (walk.crew.ballot(visitor.reach() >= 0)) walk.visit(visitor);
    }
    visitor.verdict.store(verdicts);
    for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      if (verdicts[lane] == kKept) {
        atomic_store(marks + walk.queries[lane], kDropped);
      } else if (verdicts[lane] != kWaiting) {
        atomic_store(marks + walk.queries[lane], kKept);
        mark_path(walk.tree, walk.first + walk.crew.lane() * N + lane);
      } else if (!atomic_load(unfinished)) {
        atomic_store(unfinished, 1);
      }
    }
    return true;
  }

  // Marks the nodes above a kept point, as ranking the forest again would.
  VX_DEVICE static void mark_path(const Tree<T>& tree, Index site) {
    Index child = site / kFanOut;
    for (int level = 0; level <= tree.top; ++level, child /= kFanOut) {
      Row* const least = tree.node(level, child / kFanOut).least_index + child % kFanOut;
      if (atomic_load(least) == kKept) return;
      atomic_store(least, kKept);
    }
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
