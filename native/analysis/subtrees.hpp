// More about each node's children than their boxes: a sphere around each, and the mean and scatter
// of its points. With those a visitor can add up a child that lies wholly inside its query,
// unopened, so its work grows with the query's rim and not with its area.
#pragma once

#include "analysis/moments.hpp"
#include "neighbors/traverse.hpp"

namespace vx::detail {

template <class T>
struct Subtree {
  Point<T> mean;         // from the low corner of its box, which keeps float32 accurate
  Symmetric<T> scatter;  // the sums of products of the offsets from that mean
};

template <class T>
VX_FN Point<T> low_corner(const Node<T>& node, int child) {
  return {node.low[0][child], node.low[1][child], node.low[2][child]};
}

template <class T>
struct alignas(4 * sizeof(T)) Sphere {
  Point<T> centre;
  T radius;
};

// The radius is measured from the rounded centre, which at map coordinates is far from the true
// one.
template <class T>
VX_FN Sphere<T> sphere_around(const Node<T>& node, int child) {
  T centre[3], reach[3];
  VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
    const T low = node.low[axis][child], high = node.high[axis][child];
    centre[axis] = low / 2 + high / 2;
    reach[axis] = greater(centre[axis] - low, high - centre[axis]);
  }
  const T radius = square_root(squared_length(reach[0], reach[1], reach[2]));
  return {{centre[0], centre[1], centre[2]}, radius};
}

// Every child has a Sphere. Leaves have no Subtree, since they are quicker to open.
template <class T>
struct Subtrees {
  const Node<T>* nodes;
  const Node<T>* upper_nodes;  // those above the lowest level
  Sphere<T>* spheres;
  Subtree<T>* table;

  VX_FN bool is_upper(const Node<T>& node) const { return &node >= upper_nodes; }
  VX_FN const Sphere<T>& sphere(const Node<T>& node, int child) const {
    return spheres[(&node - nodes) * kFanOut + child];
  }
  VX_FN Subtree<T>& of(const Node<T>& node, int child) const {
    return table[(&node - upper_nodes) * kFanOut + child];
  }

  // From each query to the mean of a child's points.
  template <int N>
  VX_FN Point<Lanes<T, N>> offsets_to_mean(const Packet<T, N>& packet, const Node<T>& node,
                                           int child) const {
    const Point<T> mean = of(node, child).mean;
    return plus(packet.offsets_to(low_corner(node, child)), {mean.x, mean.y, mean.z});
  }

  // The moments of the points under a child of `parent`, from `shift` beyond its low corner.
  VX_FN Moments<T> moments(const Tree<T>& tree, int level, const Node<T>& parent, Index number,
                           Point<T> shift) const {
    const Point<T> corner = low_corner(parent, number % kFanOut);
    const Node<T>& node = tree.node(level - 1, number);
    Moments<T> sums;
    for (int child = 0; child < kFanOut; ++child) {
      if (node.size[child] == 0) continue;
      if (level > 1) {
        const Subtree<T>& part = of(node, child);
        const Point<T> mean = plus(minus(low_corner(node, child), corner), part.mean);
        sums.add_group(T(node.size[child]), minus(mean, shift), part.scatter);
        continue;
      }
      const Site<T>* const sites = tree.leaf(number * kFanOut + child);
      for (int i = 0; i < kFanOut; ++i) {
        const Point<T> p = minus(minus(sites[i].place(), corner), shift);
        if (sites[i].finite()) sums.add(p.x, p.y, p.z);
      }
    }
    return sums;
  }
};

// Holds the memory of a forest's Subtrees.
template <class T>
struct SubtreeTable {
  Scratch<Sphere<T>> spheres;
  Scratch<Subtree<T>> moments;
  Subtrees<T> subtrees;

  SubtreeTable(Executor& exec, const Trees<T>& trees)
      : spheres(exec, trees.node_count() * kFanOut),
        moments(exec, (trees.node_count() - trees.level_start[1]) * kFanOut),
        subtrees{trees.nodes, trees.nodes + trees.level_start[1], spheres.get(), moments.get()} {}
};

template <class T>
SubtreeTable<T> summarise_subtrees(Executor& exec, Forest forest) {
  const Trees<T> trees(forest);
  SubtreeTable<T> table(exec, trees);
  const Subtrees<T> subtrees = table.subtrees;
  for_each_scalar(
      exec, trees.node_count() * kFanOut, VX_KERNEL(Index i) {
        subtrees.spheres[i] = sphere_around(trees.nodes[i / kFanOut], i % kFanOut);
      });
  for (int level = 1; level < trees.levels; ++level) {
    for_each_heavy<T>(
        exec, trees.child_count(level), VX_KERNEL(Index i) {
          const Child<T> child(trees, level, i);
          const Node<T>& parent = child.parent();
          const Row size = parent.size[i % kFanOut];
          if (size == 0) return;
          const Point<T> mean =
              subtrees.moments(child.tree, level, parent, child.number, {}).mean(size);
          const Moments<T> centred =
              subtrees.moments(child.tree, level, parent, child.number, mean);
          subtrees.of(parent, i % kFanOut) = {mean, centred.products()};
        });
  }
  return table;
}

}  // namespace vx::detail
