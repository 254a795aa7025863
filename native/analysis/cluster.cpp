// DBSCAN without neighbour lists: count, join the core points, then give each border point to one.
//
// A set's root is always its least index, so the order in which items join sets leaves no trace.
//
// Most joins are made first and without a search, between points that follow each other in the
// tree. That cuts the cores into strands. The search then skips every subtree that lies in a strand
// which the query has joined, so neither a crowd nor a huge radius is quadratic.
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

  // For a loop over the sites, whose rows may lie anywhere.
  template <class T>
  VX_DEVICE void prefetch_ahead(const Trees<T>& trees, Index site) const {
    prefetch(parents + greater(trees.sites[lesser(site + 24, trees.site_count() - 1)].index, 0));
  }
};

// A strand is named by one of its points.
template <class T>
struct Strands {
  static constexpr Row kSeveral = -1;

  Trees<T> trees;
  Row* of_sites;     // kNotCore for the other sites
  Row* of_children;  // the strand of all its cores, kSeveral, or kNotCore if it has none

  VX_FN Row* of_leaf(const Site<T>* sites) const { return of_sites + (sites - trees.sites); }
  VX_FN Row* of_node(const Node<T>& node) const {
    return of_children + (&node - trees.nodes) * kFanOut;
  }
};

template <class T, int N>
struct Joiner {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Sets sets;
  const Strands<T>& strands;
  Real bound;
  Whole own, joined;  // each query's strand, and the one that it last joined

  VX_DEVICE Whole is_new(Row strand) const { return ~(equal(own, strand) | equal(joined, strand)); }

  VX_DEVICE T reach() const { return bound.max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Whole is_near = packet.best_case(node, child).distance <= bound;
    return (is_near & is_new(strands.of_node(node)[child])).any();
  }
  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    const Row* const names = strands.of_leaf(sites);
    Whole apart(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Whole inside = packet.candidate(sites[i]).distance <= bound;
      apart = apart | (inside & is_new(names[i]) & ((names[i] != kNotCore) << i));
    }
    for (uint32_t bits = apart.all_bits(); bits; bits &= bits - 1) {
      const int i = lowest_bit(bits);
      const Whole lanes = (Whole(0) < (apart & (1 << i))) & is_new(names[i]);
      joined = select(lanes, names[i], joined);
      join(select(lanes, own, -1), names[i]);
    }
  }

  // Joins each strand in `mine` to another. Lanes that take no part have -1.
  VX_DEVICE void join(Whole mine, Row other) const {
    for (SignedLike<T> next; (next = mine.max()) >= 0; mine = select(equal(mine, next), -1, mine)) {
      sets.unite(static_cast<Row>(next), other);
    }
  }
};

template <class T>
struct JoinStrands {
  static constexpr bool kNarrows = false;
  static constexpr int kRegisters = kFewRegisters<T>;
  Sets sets;
  Strands<T> strands;
  T bound;

  VX_FN bool asks_site(const Site<T>* site) const { return *strands.of_leaf(site) != kNotCore; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    const Row* const names = strands.of_leaf(walk.tree.sites) + walk.first + walk.crew.lane() * N;
    SignedLike<T> own[N];
    for (int lane = 0; lane < N; ++lane)
      own[lane] = walk.queries[lane] < 0 ? kNotCore : names[lane];
    const auto lanes = Lanes<T, N>::Mask::load(own);
    Joiner<T, N> joiner{sets, strands, Lanes<T, N>::load(walk.bounds), lanes, lanes};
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
  static constexpr int kRegisters = kFewRegisters<T>;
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

// Joins each core point to the last one before it in the tree that is within the bound.
template <class T>
void link_strands(Executor& exec, Trees<T> trees, T bound, Sets sets) {
  constexpr Index kLookBack = 16;
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        sets.prefetch_ahead(trees, i);
        const Site<T> site = trees.sites[i];
        if (sets.parent_of(site) == kNotCore) return;
        const Index cloud = trees.batch.cloud_of_piece(i / kFanOut, kFanOutBits);
        const Index first = trees.batch.first_piece(cloud, kFanOutBits) * kFanOut;
        for (Index j = i - 1; j >= greater(first, i - kLookBack); --j) {
          const Site<T> other = trees.sites[j];
          const T distance = squared_length(site.x - other.x, site.y - other.y, site.z - other.z);
          if (distance <= bound && sets.parent_of(other) != kNotCore) {
            sets.unite(Row(site.index), Row(other.index));
            return;
          }
        }
      });
}

template <class T>
void name_strands(Executor& exec, Strands<T> strands, Sets sets) {
  const Trees<T>& trees = strands.trees;
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        sets.prefetch_ahead(strands.trees, i);
        const Row parent = sets.parent_of(strands.trees.sites[i]);
        strands.of_sites[i] = parent == kNotCore ? kNotCore : sets.root_of(parent);
      });
  for (int level = 0; level < trees.levels; ++level) {
    for_each_scalar(
        exec, trees.child_count(level), VX_KERNEL(Index i) {
          const Child<T> child(strands.trees, level, i);
          Row common = kNotCore;
          if (child.exists()) {
            const Row* const names =
                level == 0 ? strands.of_leaf(child.leaf()) : strands.of_node(child.node());
            for (int j = 0; j < kFanOut; ++j) {
              if (names[j] == kNotCore || names[j] == common) continue;
              common = common == kNotCore ? names[j] : Strands<T>::kSeveral;
            }
          }
          strands.of_node(child.parent())[i % kFanOut] = common;
        });
  }
}

template <class T>
void join_cores(Executor& exec, Forest forest, Queries own, T bound, Sets sets) {
  const Trees<T> trees(forest);
  const Scratch<Row> of_sites(exec, trees.site_count());
  const Scratch<Row> of_children(exec, trees.node_count() * kFanOut);
  const Strands<T> strands{trees, of_sites.get(), of_children.get()};
  link_strands(exec, trees, bound, sets);
  // A sample of the queries joins nearly all the strands of a crowd, which the rest can then skip.
  for (const int stride : {8, 1}) {
    name_strands(exec, strands, sets);
    for_each_packet<T>(exec, forest, own, JoinStrands<T>{sets, strands, bound}, 64, stride);
  }
}

// Makes each core point a set of its own. With a `min_points` of 1, every finite point is one.
template <class T>
void find_cores(Executor& exec, Forest forest, Queries own, T bound, Index min_points,
                Row* parents) {
  const Points<T> points = own.points.as<T>();
  if (min_points > 1) count_neighbors(exec, forest, own, bound, min_points, parents);
  for_each(
      exec, own.points.batch.rows, VX_KERNEL(Index i) {
        const bool is_core = min_points > 1 ? parents[i] >= min_points : points[i].finite();
        parents[i] = is_core ? Row(i) : kNotCore;
      });
  if (min_points > 1) rank_forest(exec, forest, parents);
}

}  // namespace detail

void cluster(Executor& exec, Forest forest, PointArray points, double bound, Index min_points,
             Row* labels) {
  const Queries own{points, nullptr, true};
  const Index count = points.batch.rows;
  const Scratch<Row> parent_memory(exec, count);
  Row* const parents = parent_memory.get();
  const detail::Sets sets{{parents}};
  with_real(forest.type, [&]<class T>(T) {
    detail::find_cores(exec, forest, own, T(bound), min_points, parents);
    detail::join_cores(exec, forest, own, T(bound), sets);
  });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        labels[i] = atomic_load(parents + i) == detail::kNotCore ? kNoRow : sets.root_of(Row(i));
      });
  if (min_points > 1) {
    with_real(forest.type, [&]<class T>(T) {
      for_each_packet<T>(exec, forest, own, detail::AttachBorders<T>{sets, labels, T(bound)}, 64);
    });
  }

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
