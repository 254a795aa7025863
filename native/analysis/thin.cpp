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

// Each mark is kept twice: by row, and in the order of the sites, where a leaf's lie together.
template <class T>
struct Marks {
  Row* of_rows;
  Row* of_sites;
  const Site<T>* sites;

  VX_FN Row* of(const Site<T>* site) const { return of_sites + (site - sites); }
  VX_DEVICE void set(const Site<T>* site, Row mark) const {
    atomic_store(of_rows + site->index, mark);
    atomic_store(of(site), mark);
  }
};

// Looks for a neighbour whose mark is below a lane's verdict. Finding a kept one makes the verdict
// kKept, and an undecided one kWaiting, which only a kept point can lower.
template <class T, int N>
struct LowerMarks {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Marks<T> marks;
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
    Whole found(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Row mark = atomic_load(marks.of(sites + i));
      const Whole lowers = (packet.candidate(sites[i]).distance <= bound) & (Whole(mark) < verdict);
      verdict = select(lowers, Whole(lesser(mark, kWaiting)), verdict);
      found = found | lowers;
    }
    // A crowd has looked for kept points first, so any find ends its search.
    if (crowded) bound = select(found, Real(-1), bound);
  }
};

template <class T>
struct Decide {
  static constexpr bool kNarrows = false;
  static constexpr int kRegisters = kFewRegisters<T>;
  Marks<T> marks;
  int32_t* unfinished;
  T bound;

  VX_DEVICE bool asks_site(const Site<T>* site) const {
    const Row mark = atomic_load(marks.of(site));
    return mark != kKept && mark != kDropped;
  }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    using Whole = typename Lanes<T, N>::Mask;
    const Site<T>* const own = walk.tree.sites + walk.first + walk.crew.lane() * N;
    SignedLike<T> ranks[N], verdicts[N];
    for (int lane = 0; lane < N; ++lane) {
      ranks[lane] = walk.bounds[lane] < 0 ? kKept : *marks.of(own + lane);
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
        marks.set(own + lane, kDropped);
      } else if (verdicts[lane] != kWaiting) {
        marks.set(own + lane, kKept);
        mark_path(walk.tree, own + lane - walk.tree.sites);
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

template <class T>
void decide_all(Executor& exec, Forest forest, PointArray points, T bound, Row* ranks) {
  const Trees<T> trees(forest);
  const Scratch<Row> of_sites(exec, trees.site_count());
  const Scratch<int32_t> unfinished(exec, 1);
  const Marks<T> marks{ranks, of_sites.get(), trees.sites};
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        marks.of_sites[i] = marks.sites[i].index < 0 ? kDropped : ranks[marks.sites[i].index];
      });
  // Stale ranks only open more nodes, which after a few rounds costs less than ranking again.
  constexpr int kRankedRounds = 3;
  for (int round = 0; round == 0 || exec.read(unfinished.get()); ++round) {
    fill_bytes(exec, unfinished.get(), 0, sizeof(int32_t));
    if (round < kRankedRounds) rank_forest(exec, forest, ranks);
    const Decide<T> job{marks, unfinished.get(), bound};
    for_each_packet<T>(exec, forest, {points, nullptr, true}, job, 64);
  }
}

}  // namespace detail

Index thin(Executor& exec, Forest forest, PointArray points, double bound, Row* kept) {
  const Scratch<Row> mark_memory(exec, points.batch.rows);
  Row* const marks = mark_memory.get();
  random_ranks(exec, points.batch, 0, marks);
  with_real(forest.type,
            [&]<class T>(T) { detail::decide_all(exec, forest, points, T(bound), marks); });
  return compact(
      exec, points.batch.rows, kept,
      VX_KERNEL(Index i)->bool { return marks[i] == detail::kKept; });
}

}  // namespace vx
