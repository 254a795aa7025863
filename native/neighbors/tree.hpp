// A packed Hilbert R-tree. Points in curve order are cut into leaves of eight, those into nodes of
// eight, and so on up. It is always balanced, needs no pointers, and takes one sort to build.
#pragma once

#include "neighbors/neighbors.hpp"

namespace vx {

inline constexpr int kFanOutBits = 3, kFanOut = 1 << kFanOutBits;
inline constexpr int kMostLevels = 10;

// Padding and non-finite points are NaN, which no comparison accepts. Padding has no index.
template <class T>
struct alignas(4 * sizeof(T)) Site {
  T x, y, z;
  SignedLike<T> index;

  VX_FN static Site of(Point<T> p, Row index) {
    return p.finite() ? Site{p.x, p.y, p.z, index} : Site{kNaN<T>, kNaN<T>, kNaN<T>, index};
  }
  VX_FN bool finite() const { return x == x; }
  VX_FN Point<T> place() const { return {x, y, z}; }
};

// The children's boxes, laid out so that one vector operation tests them all. An empty child's
// box is inside out, and its least index is kLastRow.
template <class T>
struct alignas(64) Node {
  T low[3][kFanOut], high[3][kFanOut];
  Row least_index[kFanOut];  // ties go to the lower index, so this lets a search skip copies
  Row size[kFanOut];

  // By the box, which a walk has fetched already. `size` lies in another cache line.
  VX_FN bool is_empty(int child) const { return high[0][child] < low[0][child]; }
};

// Level 0's children are leaves. A node of this level covers 2^bits points.
VX_FN constexpr int bits_of_level(int level) { return kFanOutBits * (level + 2); }

VX_FN int top_level(Index points) {
  int level = 0;
  while (points > Index{1} << bits_of_level(level)) ++level;
  return level;
}

// All the leaves, and then each level's nodes. Within each, the clouds' pieces follow one another.
template <class T>
struct Trees {
  Splits batch;
  Site<T>* sites;
  Node<T>* nodes;
  Index level_start[kMostLevels + 1] = {};
  int levels;

  explicit Trees(const Forest& forest)
      : batch(forest.batch),
        sites(static_cast<Site<T>*>(forest.memory)),
        nodes(sites ? reinterpret_cast<Node<T>*>(sites + site_count()) : nullptr),
        levels(forest.flat ? 0 : top_level(batch.longest) + 1) {
    for (int level = 0; level < levels; ++level) {
      level_start[level + 1] = level_start[level] + batch.pieces(bits_of_level(level));
    }
  }

  VX_FN Index site_count() const { return batch.pieces(kFanOutBits) * kFanOut; }
  VX_FN Index node_count() const { return level_start[levels]; }
  VX_FN Index child_count(int level) const { return batch.pieces(bits_of_level(level)) * kFanOut; }
};

// One cloud's tree.
template <class T>
struct Tree {
  const Trees<T>& all;
  Site<T>* sites;
  Row cloud, first_row, size;
  int top;  // negative without nodes

  VX_FN Tree(const Trees<T>& trees, Index number)
      : all(trees),
        sites(trees.sites + trees.batch.first_piece(number, kFanOutBits) * kFanOut),
        cloud(static_cast<Row>(number)),
        first_row(static_cast<Row>(trees.batch.begin(number))),
        size(static_cast<Row>(trees.batch.size(number))),
        top(trees.levels > 0 ? top_level(size) : -1) {}

  VX_FN Site<T>* leaf(Index number) const { return sites + number * kFanOut; }
  VX_FN Node<T>& node(int level, Index number) const {
    // Two shifts, since the top level's may pass 31 bits.
    const uint32_t first = (uint32_t(first_row) >> 2 * kFanOutBits >> kFanOutBits * level) + cloud;
    return all.nodes[all.level_start[level] + (first + uint32_t(number))];
  }
};

// One of the `child_count(level)` places for a child in a level's nodes, over all the clouds.
template <class T>
struct Child {
  Tree<T> tree;
  int level;
  Index number;  // within its cloud's level

  VX_FN Child(const Trees<T>& trees, int parent_level, Index place)
      : tree(trees, trees.batch.cloud_of_piece(place / kFanOut, bits_of_level(parent_level))),
        level(parent_level),
        number(place - trees.batch.first_piece(tree.cloud, bits_of_level(level)) * kFanOut) {}

  VX_FN bool exists() const { return number << (bits_of_level(level) - kFanOutBits) < tree.size; }
  VX_FN Node<T>& parent() const { return tree.node(level, number / kFanOut); }
  VX_FN Site<T>* leaf() const { return tree.leaf(number); }             // at level 0
  VX_FN Node<T>& node() const { return tree.node(level - 1, number); }  // above it
};

}  // namespace vx
