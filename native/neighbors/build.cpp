#include "neighbors/tree.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

constexpr int kLeafCrowd = 4 * kFanOut;

template <class T>
struct Summary {
  T low[3] = {kInfinity<T>, kInfinity<T>, kInfinity<T>};
  T high[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
  Row least_index = kLastRow, size = 0;

  VX_FN void cover(int axis, T from, T to) {
    low[axis] = lesser(low[axis], from);
    high[axis] = greater(high[axis], to);
  }

  VX_FN void add_leaf(const Site<T>* sites, const Row* ranks) {
    for (int i = 0; i < kFanOut; ++i) {
      const Site<T> site = sites[i];
      const Row rank = !site.finite() ? kLastRow : ranks ? ranks[site.index] : Row(site.index);
      if (rank == kLastRow) continue;
      cover(0, site.x, site.x);
      cover(1, site.y, site.y);
      cover(2, site.z, site.z);
      least_index = lesser(least_index, rank);
      ++size;
    }
  }

  VX_FN void add_node(const Node<T>& node) {
    for (int i = 0; i < kFanOut; ++i) {
      VX_UNROLL for (int a = 0; a < 3; ++a) cover(a, node.low[a][i], node.high[a][i]);
      least_index = lesser(least_index, node.least_index[i]);
      size += node.size[i];
    }
  }

  VX_FN void store(Node<T>& node, int child) const {
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      node.low[axis][child] = low[axis];
      node.high[axis][child] = high[axis];
    }
    node.least_index[child] = least_index;
    node.size[child] = size;
  }
};

template <class T>
void place_sites(Executor& exec, Forest forest, PointArray array) {
  const Trees<T> trees(forest);
  const Points<T> points = array.as<T>();
  const Splits batch = forest.batch;
  const Scratch<Row> sorted(exec, forest.flat ? 0 : batch.rows);
  if (!forest.flat) spatial_order(exec, array, kLeafCrowd, sorted.get());
  const Indices order{sorted.get(), false};
  for_each_cell(
      exec, batch.pieces(kFanOutBits), kFanOut, VX_KERNEL(Index leaf, Index i) {
        const Index cloud = batch.cloud_of_piece(leaf, kFanOutBits);
        const Index at =
            batch.begin(cloud) + (leaf - batch.first_piece(cloud, kFanOutBits)) * kFanOut + i;
        constexpr Index kAhead = 32;
        if (at + kAhead < batch.rows) prefetch(points.data + order[at + kAhead] * points.dims);
        trees.sites[leaf * kFanOut + i] = at < batch.begin(cloud + 1)
                                              ? Site<T>::of(points[order[at]], Row(order[at]))
                                              : Site<T>{kNaN<T>, kNaN<T>, kNaN<T>, kNoRow};
      });
}

template <class T>
void summarise_levels(Executor& exec, Forest forest, const Row* ranks) {
  const Trees<T> trees(forest);
  for (int level = 0; level < trees.levels; ++level) {
    for_each_scalar(
        exec, trees.child_count(level), VX_KERNEL(Index i) {
          const Child<T> child(trees, level, i);
          Summary<T> summary;
          if (child.exists() && level == 0) summary.add_leaf(child.leaf(), ranks);
          if (child.exists() && level > 0) summary.add_node(child.node());
          summary.store(child.parent(), i % kFanOut);
        });
  }
}

template <class T>
void unpack_sites(Executor& exec, Forest forest, T* points) {
  const Trees<T> trees(forest);
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        const Site<T> site = trees.sites[i];
        if (site.index == kNoRow) return;
        T* const to = points + 3 * Index{site.index};
        to[0] = site.x;
        to[1] = site.y;
        to[2] = site.z;
      });
}

template <class T>
void list_sites(Executor& exec, Forest forest, Row* order) {
  const Trees<T> trees(forest);
  for_each_scalar(
      exec, trees.site_count(), VX_KERNEL(Index i) {
        const Splits& batch = trees.batch;
        const Index cloud = batch.cloud_of_piece(i / kFanOut, kFanOutBits);
        const Index at = batch.begin(cloud) + i - batch.first_piece(cloud, kFanOutBits) * kFanOut;
        if (trees.sites[i].index != kNoRow) order[at] = Row(trees.sites[i].index);
      });
}

}  // namespace detail

Index forest_bytes(Executor&, Forest forest) {
  return with_real(forest.type, [&]<class T>(T) -> Index {
    const Trees<T> trees(forest);
    return trees.site_count() * sizeof(Site<T>) + trees.node_count() * sizeof(Node<T>);
  });
}

void build_forest(Executor& exec, Forest forest, PointArray points) {
  with_real(forest.type, [&]<class T>(T) { detail::place_sites<T>(exec, forest, points); });
  rank_forest(exec, forest, nullptr);
}

void rank_forest(Executor& exec, Forest forest, const Row* ranks) {
  with_real(forest.type, [&]<class T>(T) { detail::summarise_levels<T>(exec, forest, ranks); });
}

void forest_points(Executor& exec, Forest forest, void* points) {
  with_real(forest.type,
            [&]<class T>(T) { detail::unpack_sites(exec, forest, static_cast<T*>(points)); });
}

void forest_order(Executor& exec, Forest forest, Row* order) {
  with_real(forest.type, [&]<class T>(T) { detail::list_sites<T>(exec, forest, order); });
}

}  // namespace vx
