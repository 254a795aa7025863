// The mean and scatter of the points under each node. With them a visitor can add up a subtree that
// lies wholly inside its query, unopened, so its work grows with the query's rim and not its area.
#pragma once

#include "analysis/moments.hpp"
#include "neighbors/tree.hpp"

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
VX_FN Point<T> box_sides(const Node<T>& node, int child) {
  const Point<T> high{node.high[0][child], node.high[1][child], node.high[2][child]};
  return minus(high, low_corner(node, child));
}

// A Subtree for each child that is itself a node. Leaves are quicker to open.
template <class T>
struct Subtrees {
  const Node<T>* first;  // of those above the lowest level
  Subtree<T>* table;

  VX_FN bool has_children_of(const Node<T>& node) const { return &node >= first; }
  VX_FN Subtree<T>& of(const Node<T>& node, int child) const {
    return table[(&node - first) * kFanOut + child];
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

// Computes a forest's Subtrees, and holds their memory.
template <class T>
struct SubtreeTable {
  Scratch<Subtree<T>> memory;
  Subtrees<T> subtrees;

  SubtreeTable(Executor& exec, const Trees<T>& trees)
      : memory(exec, (trees.node_count() - trees.level_start[1]) * kFanOut),
        subtrees{trees.nodes + trees.level_start[1], memory.get()} {}
};

template <class T>
SubtreeTable<T> summarise_subtrees(Executor& exec, Forest forest) {
  const Trees<T> trees(forest);
  SubtreeTable<T> table(exec, trees);
  const Subtrees<T> subtrees = table.subtrees;
  for (int level = 1; level < trees.levels; ++level) {
    const int bits = bits_of_level(level);
    for_each_heavy<T>(
        exec, forest.batch.pieces(bits) * kFanOut, VX_KERNEL(Index i) {
          const Tree<T> tree(trees, trees.batch.cloud_of_piece(i / kFanOut, bits));
          const Index number = i - trees.batch.first_piece(tree.cloud, bits) * kFanOut;
          const Node<T>& parent = trees.nodes[trees.level_start[level] + i / kFanOut];
          const Row size = parent.size[i % kFanOut];
          if (size == 0) return;
          const Point<T> mean = subtrees.moments(tree, level, parent, number, {}).mean(size);
          const Moments<T> centred = subtrees.moments(tree, level, parent, number, mean);
          subtrees.of(parent, i % kFanOut) = {mean, centred.products()};
        });
  }
  return table;
}

}  // namespace vx::detail
