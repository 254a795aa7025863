// The tree walk, for a packet of nearby queries that all take the same path: a vector's worth on a
// CPU, and on a GPU a team's, with one query a lane.
//
// Why it is exact: rounding is monotonic, so the distance to a box, computed by the formula used
// for points, is never above the computed distance to any point inside it. A subtree is skipped
// only when that bound, with the subtree's least index, loses to every query's worst result.
#pragma once

#include "backend/lanes.hpp"
#include "neighbors/tree.hpp"
#include "primitives/loops.hpp"

namespace vx {

// A squared distance and an index for each lane, ordered by the first and then the second.
template <class T, int N>
struct Candidate {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;
  Real distance;
  Whole index;

  VX_FN Whole before(const Candidate& other) const {
    return (distance < other.distance) | (equal(distance, other.distance) & (index < other.index));
  }
};

template <class T, int N>
struct Packet {
  using Real = Lanes<T, N>;
  Real at[3];
  T low[3], high[3];  // the box of the queries

  // From each query to one place.
  VX_FN Point<Real> offsets_to(Point<T> p) const {
    return {Real(p.x) - at[0], Real(p.y) - at[1], Real(p.z) - at[2]};
  }

  VX_FN Candidate<T, N> candidate(const Site<T>& site) const {
    return {squared_length(at[0] - Real(site.x), at[1] - Real(site.y), at[2] - Real(site.z)),
            site.index};
  }

  // Returns a lower bound on the (distance, index) that each query could find in a child.
  VX_FN Candidate<T, N> best_case(const Node<T>& node, int child) const {
    Real gap[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Real below = Real(node.low[axis][child]) - at[axis];
      gap[axis] = lane_max(lane_max(below, at[axis] - Real(node.high[axis][child])), T{0});
    }
    return {squared_length(gap[0], gap[1], gap[2]), node.least_index[child]};
  }

  // Whether some query's bound takes in a part of the child's box, but not all of it.
  VX_FN bool straddles(const Node<T>& node, int child, const Real& bound) const {
    Real reach[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      reach[axis] =
          lane_max(at[axis] - Real(node.low[axis][child]), Real(node.high[axis][child]) - at[axis]);
    }
    const Real furthest = squared_length(reach[0], reach[1], reach[2]);
    return ((best_case(node, child).distance <= bound) & (bound < furthest)).any();
  }

  // Lower bounds for the whole packet, for kCount children from `first`.
  template <int kCount>
  VX_FN Lanes<int32_t, kCount> box_bounds(const Node<T>& node, int first) const {
    using Children = Lanes<T, kCount>;
    Children gap[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Children below = Children::load(node.low[axis] + first) - Children(high[axis]);
      const Children above = Children(low[axis]) - Children::load(node.high[axis] + first);
      gap[axis] = lane_max(lane_max(below, above), T{0});
    }
    return high_words(squared_length(gap[0], gap[1], gap[2]));
  }

  // Those bounds, each with its child's number in its last three bits. So the least of them names
  // the child to visit next.
  template <int kCount>
  VX_FN Lanes<int32_t, kCount> visiting_keys(const Node<T>& node, int first, int favourite) const {
    using Children = Lanes<T, kCount>;
    using Keys = Lanes<int32_t, kCount>;
    Children off_centre[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Children below = Children::load(node.low[axis] + first) - Children(high[axis]);
      const Children above = Children(low[axis]) - Children::load(node.high[axis] + first);
      off_centre[axis] = below - above;
    }
    int32_t numbers[kCount];
    VX_UNROLL for (int i = 0; i < kCount; ++i) numbers[i] = first + i;
    const Keys bound = box_bounds<kCount>(node, first);
    // Boxes overlap, so several may touch the packet. Those get negative keys: the favourite goes
    // first, and then the one centred nearest.
    const Keys centred = high_words(squared_length(off_centre[0], off_centre[1], off_centre[2]));
    const Keys touching = select(equal(Keys::load(numbers), favourite), 0, centred) | INT32_MIN;
    const Keys key = select(equal(bound, 0), touching, bound);
    return (key & Keys(-kFanOut)) | Keys::load(numbers);
  }
};

// A packet of queries in one cloud's tree, N for each lane of the crew. A lane without a query has
// a negative one; that lane, and one whose query is not finite, has a negative bound.
template <class T, int N, class Crew>
struct Walk {
  Crew crew;
  const Tree<T>& tree;
  // The leaf that was closest to the last packet, and becomes this one's. Starting there about
  // halves the walk.
  int32_t& home;
  int32_t budget = INT32_MAX;  // of steps, unless the packet is a single query
  Index first = 0;             // the packet's place among its cloud's queries
  Packet<T, N> packet = {};
  Row queries[N] = {};
  T bounds[N] = {};

  // A team's lanes take one child each.
  static constexpr int kOwn = Crew::kSize == 1 ? kFanOut : 1;
  using Keys = Lanes<int32_t, kOwn>;

  VX_DEVICE Keys keys_of(const Node<T>& node, int level, int32_t number, int32_t last_home) const {
    const int favourite = level > 0 ? (last_home >> kFanOutBits * level) - number * kFanOut : -1;
    return packet.template visiting_keys<kOwn>(node, crew.lane() % kFanOut, favourite);
  }

  // The way down to the nearest node of leaves, with the children that it passes at each level.
  struct Descent {
    Keys keys[kMostLevels];
    int32_t number;
  };

  VX_DEVICE void descend(Descent& way) const {
    way.number = 0;
    for (int level = tree.top; level >= 0; --level) {
      const Keys keys = keys_of(tree.node(level, way.number), level, way.number, home);
      way.keys[level] = keys;
      if (level == 0) break;
      const int32_t key = team_min(crew, keys.min());
      way.keys[level] = select(equal(keys, key), Keys(INT32_MAX), keys);
      way.number = way.number * kFanOut + (key & (kFanOut - 1));
    }
  }

  // A Visitor collects for the N queries. It has:
  //   reach()                      the greatest squared distance that any of them still wants
  //   wants(packet, node, child)   whether to look inside a child
  //   pass(packet, node, child)    told of a child that nobody wanted
  //   take(packet, sites)          given a leaf
  // Empty children are kept from it, unless it has kWantsNoEmptyChild, which spares a load a step.
  // Returns false, unfinished, when the budget is spent. Leaves after `last_leaf` may be left out.
  template <class Visitor>
  VX_DEVICE bool visit(Visitor& visitor, int32_t last_leaf = INT32_MAX) const {
    if constexpr (requires { Visitor::kHasFixedReach; }) {
      return visit_in_order(visitor);
    } else {
      return visit_nearest_first(visitor, last_leaf);
    }
  }

  // A visitor that walks several times may keep a `descent`, from whose end each walk then starts.
  template <class Visitor>
  VX_DEVICE bool visit_nearest_first(Visitor& visitor, int32_t last_leaf) const {
    const int32_t last_home = home;
    int32_t home_key = INT32_MAX, steps_left = budget;
    const auto reach_key = [&] {
      return team_max(crew, high_word(visitor.reach())) | (kFanOut - 1);
    };

    const int top = tree.top;
    Keys waiting[kMostLevels], keys(0);
    int level = top;
    int32_t number = 0, reach = reach_key();  // the node's number is within its level
    const Node<T>* node = top < 0 ? nullptr : &tree.node(top, 0);
    if constexpr (requires { visitor.descent; }) {
      for (int above = 1; above <= top; ++above) waiting[above] = visitor.descent.keys[above];
      if (top >= 0) {
        level = 0, number = visitor.descent.number, keys = visitor.descent.keys[0];
        node = &tree.node(0, number);
      }
    } else if (top >= 0) {
      keys = keys_of(*node, level, number, last_home);
    }

    for (int32_t leaf = -1;;) {
      if (top < 0) {
        if (++leaf >= ceil_div(tree.size, kFanOut)) return true;
      } else {
        const int32_t key = team_min(crew, keys.min());
        if (key > reach) {
          if (level++ == top) return true;
          number /= kFanOut;
          node = &tree.node(level, number);
          keys = waiting[level];
          continue;
        }
        if (N * Crew::kSize > 1 && --steps_left < 0) return false;
        keys = select(equal(keys, key), Keys(INT32_MAX), keys);
        const int child = key & (kFanOut - 1);
        leaf = number * kFanOut + child;
        if constexpr (!requires { Visitor::kWantsNoEmptyChild; }) {
          if (node->is_empty(child) || leaf << kFanOutBits * level > last_leaf) continue;
        }
        if (!crew.ballot(visitor.wants(packet, *node, child))) {
          visitor.pass(packet, *node, child);
          continue;
        }
        if (level > 0) {
          waiting[level--] = keys;
          number = leaf;
          node = &tree.node(level, number);
          keys = keys_of(*node, level, number, last_home);
          continue;
        }
        home = key < home_key ? leaf : home;
        home_key = lesser(home_key, key);
      }
      visitor.take(packet, tree.leaf(leaf));
      if (top >= 0) reach = reach_key();
    }
  }

  // A visitor whose reach never shrinks gains nothing from the nearest child. It gets the leaves in
  // the tree's order, so that all of a node's children can be judged at once, without a branch.
  // It is passed only the children of nodes for which its `can_add_children_of(node)` holds.
  template <class Visitor>
  VX_DEVICE bool visit_in_order(Visitor& visitor) const {
    if (tree.top < 0) {
      for (Row leaf = 0; leaf < ceil_div(tree.size, kFanOut); ++leaf) {
        visitor.take(packet, tree.leaf(leaf));
      }
      return true;
    }
    const int32_t reach = team_max(crew, high_word(visitor.reach()));
    uint32_t waiting[kMostLevels];
    for (int32_t level = tree.top, number = 0;;) {
      uint32_t wanted = wanted_children(visitor, tree.node(level, number), reach);
      for (; level == 0 && wanted; wanted &= wanted - 1) {
        visitor.take(packet, tree.leaf(number * kFanOut + lowest_bit(wanted)));
      }
      for (; !wanted; number /= kFanOut) {
        if (level++ == tree.top) return true;
        wanted = waiting[level];
      }
      waiting[level--] = wanted & (wanted - 1);
      number = number * kFanOut + lowest_bit(wanted);
    }
  }

  // Returns a bit for each child that the visitor wants, and passes it the others that are in
  // reach.
  template <class Visitor>
  VX_DEVICE uint32_t wanted_children(Visitor& visitor, const Node<T>& node, int32_t reach) const {
    const int first = crew.lane() % kFanOut;
    int32_t bits[kOwn];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) bits[i] = 1 << i;
    const Keys is_near = (packet.template box_bounds<kOwn>(node, first) <= reach) &
                         (Keys(0) < Keys::load(node.size + first));
    uint32_t near = (is_near & Keys::load(bits)).all_bits(), wanted = 0;
    if constexpr (Crew::kSize > 1) near = crew.ballot(near) % (1 << kFanOut);
    for (uint32_t rest = near; rest; rest &= rest - 1) {
      const int child = lowest_bit(rest);
      wanted |= uint32_t{crew.ballot(visitor.wants(packet, node, child)) != 0} << child;
    }
    if (!visitor.can_add_children_of(node)) return wanted;
    for (uint32_t rest = near & ~wanted; rest; rest &= rest - 1) {
      visitor.pass(packet, node, lowest_bit(rest));
    }
    return wanted;
  }
};

}  // namespace vx
