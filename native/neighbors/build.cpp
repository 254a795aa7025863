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

  VX_FN void add_leaf(const Site<T>* sites) {
    for (int i = 0; i < kFanOut; ++i) {
      const Site<T> site = sites[i];
      cover(0, site.x, site.x);
      cover(1, site.y, site.y);
      cover(2, site.z, site.z);
      least_index = lesser(least_index, static_cast<Row>(site.index));
      size += site.index != kLastRow;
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

// f(batch, i). Unlike for_each_cell, it spreads one long batch over a CPU's threads.
template <class F>
void for_each_in_batches(Executor& exec, Index batches, Index length, F f) {
  for_each_scalar(
      exec, batches * length, VX_KERNEL(Index i) {
        const Index batch = batches == 1 ? 0 : i / length;
        f(batch, i - batch * length);
      });
}

template <class T>
void build_trees(Executor& exec, Forest forest, PointArray array) {
  const Trees<T> trees(forest);
  const Points<T> points = array.as<T>();
  const Index count = forest.count;
  const Scratch<Row> sorted(exec, forest.flat ? 0 : array.total());
  if (!forest.flat) spatial_order(exec, array, kLeafCrowd, sorted.get());
  const Indices order{sorted.get(), false};

  Index children = trees.shape.leaves;
  for_each_in_batches(
      exec, forest.batches, children * kFanOut, VX_KERNEL(Index batch, Index i) {
        Site<T> site{kNaN<T>, kNaN<T>, kNaN<T>, kLastRow};
        if (i < count) {
          const Index source = order[batch * count + i];
          const Point<T> p = points[source];
          if (p.finite()) site = {p.x, p.y, p.z, static_cast<Row>(source - batch * count)};
        }
        trees.leaf(batch, 0)[i] = site;
      });
  for (int level = 0; level < trees.shape.levels; ++level) {
    const Index nodes = trees.shape.level_start[level + 1] - trees.shape.level_start[level];
    for_each_in_batches(
        exec, forest.batches, nodes * kFanOut, VX_KERNEL(Index batch, Index child) {
          Summary<T> summary;
          if (child < children && level == 0) summary.add_leaf(trees.leaf(batch, child));
          if (child < children && level > 0) summary.add_node(trees.node(batch, level - 1, child));
          summary.store(trees.node(batch, level, child / kFanOut), child % kFanOut);
        });
    children = nodes;
  }
}

template <class T>
void unpack_sites(Executor& exec, Forest forest, T* points) {
  const Trees<T> trees(forest);
  const Index count = forest.count;
  for_each(exec, 3 * forest.batches * count, VX_KERNEL(Index i) { points[i] = kNaN<T>; });
  for_each_in_batches(
      exec, forest.batches, count, VX_KERNEL(Index batch, Index i) {
        const Site<T> site = trees.leaf(batch, 0)[i];
        if (site.index == kLastRow) return;
        T* const to = points + 3 * (batch * count + site.index);
        to[0] = site.x;
        to[1] = site.y;
        to[2] = site.z;
      });
}

}  // namespace detail

Index forest_bytes(Executor&, Forest forest) {
  const TreeShape shape(forest);
  return with_real(forest.type, [&]<class T>(T) -> Index {
    return forest.batches *
           (shape.leaves * kFanOut * sizeof(Site<T>) + shape.nodes * sizeof(Node<T>));
  });
}

void build_forest(Executor& exec, Forest forest, PointArray points) {
  with_real(forest.type, [&]<class T>(T) { detail::build_trees<T>(exec, forest, points); });
}

void forest_points(Executor& exec, Forest forest, void* points) {
  with_real(forest.type,
            [&]<class T>(T) { detail::unpack_sites(exec, forest, static_cast<T*>(points)); });
}

}  // namespace vx
