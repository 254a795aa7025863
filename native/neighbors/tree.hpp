// A packed Hilbert R-tree. Points in curve order are cut into leaves of eight, those into nodes of
// eight, and so on up. It is always balanced, needs no pointers, and takes one sort to build.
#pragma once

#include "neighbors/neighbors.hpp"

namespace vx {

inline constexpr int kFanOut = 8;
inline constexpr int kMostLevels = 10;

// Padding and non-finite points are NaN, which no comparison accepts.
template <class T>
struct alignas(4 * sizeof(T)) Site {
  T x, y, z;
  SignedLike<T> index;
};

// The children's boxes, laid out so that one vector operation tests them all. An empty child's
// box is inside out, and its least index is kLastRow.
template <class T>
struct alignas(64) Node {
  T low[3][kFanOut], high[3][kFanOut];
  Row least_index[kFanOut];  // prunes ties, or copies of one point would all be visited
  Row size[kFanOut];
};

struct TreeShape {
  Index leaves;
  int levels = 0;  // level 0's children are leaves
  Row level_start[kMostLevels + 1] = {};

  explicit TreeShape(const Forest& forest) : leaves(ceil_div(forest.count, kFanOut)) {
    for (Index below = leaves; !forest.flat && (levels == 0 || below > 1); ++levels) {
      below = greater(ceil_div(below, kFanOut), 1);
      level_start[levels + 1] = static_cast<Row>(level_start[levels] + below);
    }
    nodes = level_start[levels];
  }

  Index nodes;
};

template <class T>
struct Trees {
  TreeShape shape;
  Site<T>* all_sites;
  Node<T>* all_nodes;

  explicit Trees(const Forest& forest)
      : shape(forest),
        all_sites(static_cast<Site<T>*>(forest.memory)),
        all_nodes(reinterpret_cast<Node<T>*>(all_sites + forest.batches * shape.leaves * kFanOut)) {
  }

  VX_FN Site<T>* leaf(Index batch, Index number) const {
    return all_sites + (batch * shape.leaves + number) * kFanOut;
  }
  VX_FN Node<T>& node(Index batch, int level, Index number) const {
    return all_nodes[batch * shape.nodes + shape.level_start[level] + number];
  }
};

}  // namespace vx
