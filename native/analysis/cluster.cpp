// DBSCAN without neighbour lists: count, join the core points, then give each border point to one.
//
// A set's root is always its least index, so the order in which items join sets leaves no trace.
// A subtree that lies wholly within a core point's radius is not opened. It is marked as fused, and
// each of its points joins it afterwards, once. So a huge radius is not quadratic.
#include "analysis/analysis.hpp"
#include "neighbors/packets.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/disjoint_sets.hpp"

namespace vx {
namespace detail {

constexpr Row kNotCore = kLastRow;

// Only core points are members.
struct Sets : DisjointSets {
  template <class T>
  VX_DEVICE Row parent_of(const Site<T>& site) const {
    return site.index < 0 ? kNotCore : atomic_load(parents + site.index);
  }
};

template <class T>
struct FusedMarks {
  const Node<T>* nodes;
  int32_t* marks;

  VX_FN int32_t* of(const Node<T>& node, int child) const {
    return marks + (&node - nodes) * kFanOut + child;
  }
};

template <class T, int N>
struct Joiner {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Sets sets;
  FusedMarks<T> fused;
  Real bound;
  Whole roots;  // of the queries, when last seen

  VX_DEVICE T reach() const { return bound.max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return packet.straddles(node, child, bound);
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    const Whole contains = packet.best_case(node, child).distance <= bound;
    if (!contains.any()) return;
    if (!atomic_load(fused.of(node, child))) atomic_store(fused.of(node, child), 1);
    join(contains, node.least_index[child]);
  }

  // Most neighbours are known to be in the query's set already, and cost no branch.
  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    Whole apart(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Row parent = sets.parent_of(sites[i]);
      const Whole inside = packet.candidate(sites[i]).distance <= bound;
      apart = apart | select(equal(roots, parent), 0, inside & ((parent != kNotCore) << i));
    }
    for (uint32_t bits = apart.all_bits(); bits; bits &= bits - 1) {
      const Site<T>& site = sites[lowest_bit(bits)];
      join(packet.candidate(site).distance <= bound, static_cast<Row>(site.index));
    }
  }

  VX_DEVICE void join(Whole lanes, Row other) {
    for (Row root = sets.root_of(other);;) {
      const Row stale =
          static_cast<Row>(select(equal(roots, root), -1, select(lanes, roots, -1)).max());
      if (stale < 0) return;
      const Whole joined = equal(roots, stale) | equal(roots, root);
      root = sets.unite(stale, root);
      roots = select(joined, root, roots);
    }
  }
};

template <class T>
struct JoinCores {
  static constexpr bool kNarrows = false;
  Sets sets;
  FusedMarks<T> fused;
  T bound;

  VX_DEVICE bool asks(Row query) const { return atomic_load(sets.parents + query) != kNotCore; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    SignedLike<T> roots[N];
    for (int lane = 0; lane < N; ++lane)
      roots[lane] = walk.queries[lane] < 0 ? kNoRow : sets.root_of(walk.queries[lane]);
    Joiner<T, N> joiner{sets, fused, Lanes<T, N>::load(walk.bounds),
                        Lanes<T, N>::Mask::load(roots)};
    // Of each pair, the one later in the tree does the work.
    walk.visit(joiner, static_cast<int32_t>((walk.first + N * Crew::kSize - 1) / kFanOut));
    return true;
  }
};

template <class T, int N>
struct NearestCore {
  Sets sets;
  Candidate<T, N> best;

  VX_DEVICE T reach() const { return best.distance.max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return packet.best_case(node, child).before(best).any();
  }
  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    for (int i = 0; i < kFanOut; ++i) {
      if (sets.parent_of(sites[i]) == kNotCore) continue;
      const Candidate<T, N> next = packet.candidate(sites[i]);
      const auto better = next.before(best);
      best = {select(better, next.distance, best.distance), select(better, next.index, best.index)};
    }
  }
};

template <class T>
struct AttachBorders {
  static constexpr bool kNarrows = false;
  Sets sets;
  Row* roots;
  T bound;

  VX_FN bool asks(Row query) const { return sets.parents[query] == kNotCore; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    NearestCore<T, N> visitor{sets, {Lanes<T, N>::load(walk.bounds), kLastRow}};
    walk.visit(visitor);
    SignedLike<T> cores[N];
    visitor.best.index.store(cores);
    for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] >= 0 && cores[lane] != kLastRow)
        roots[walk.queries[lane]] = roots[cores[lane]];
    }
    return true;
  }
};

template <class T>
void join_cores(Executor& exec, Forest forest, Queries own, T bound, Sets sets) {
  const Trees<T> trees(forest);
  const Scratch<int32_t> marks(exec, trees.node_count() * kFanOut);
  fill_bytes(exec, marks.get(), 0, trees.node_count() * kFanOut * sizeof(int32_t));
  const FusedMarks<T> fused{trees.nodes, marks.get()};
  for_each_packet<T>(exec, forest, own, JoinCores<T>{sets, fused, bound}, 64);
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        const Site<T> site = trees.sites[i];
        if (sets.parent_of(site) == kNotCore) return;
        const Tree<T> tree(trees, trees.batch.cloud_of_piece(i / kFanOut, kFanOutBits));
        Index child = (trees.sites + i - tree.sites) / kFanOut;
        for (int level = 0; level <= tree.top; ++level, child /= kFanOut) {
          const Node<T>& node = tree.node(level, child / kFanOut);
          if (*fused.of(node, child % kFanOut))
            sets.unite(Row(site.index), node.least_index[child % kFanOut]);
        }
      });
}

}  // namespace detail

void cluster(Executor& exec, Forest forest, PointArray points, double bound, Index min_points,
             Row* labels) {
  const Queries own{points, nullptr, true};
  const Index count = points.batch.rows;
  const Scratch<Row> parent_memory(exec, count);
  Row* const parents = parent_memory.get();
  const detail::Sets sets{{parents}};
  count_neighbors(exec, forest, own, bound, min_points, parents);
  for_each(
      exec, count,
      VX_KERNEL(Index i) { parents[i] = parents[i] < min_points ? detail::kNotCore : Row(i); });
  rank_forest(exec, forest, parents);
  with_real(forest.type,
            [&]<class T>(T) { detail::join_cores(exec, forest, own, T(bound), sets); });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        labels[i] = atomic_load(parents + i) == detail::kNotCore ? kNoRow : sets.root_of(Row(i));
      });
  with_real(forest.type, [&]<class T>(T) {
    for_each_packet<T>(exec, forest, own, detail::AttachBorders<T>{sets, labels, T(bound)}, 64);
  });

  // From roots to their numbers.
  const Scratch<Row> root_memory(exec, count);
  const Row* const roots = root_memory.get();
  const Index clusters =
      compact(exec, count, root_memory.get(), VX_KERNEL(Index i)->bool { return labels[i] == i; });
  for_each_scalar(
      exec, clusters, VX_KERNEL(Index number) { parents[roots[number]] = Row(number); });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) { labels[i] = labels[i] < 0 ? kNoRow : parents[labels[i]]; });
}

}  // namespace vx
