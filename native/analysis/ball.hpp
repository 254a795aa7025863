// The visitor that sums the moments of the points within a distance of each query.
#pragma once

#include "analysis/subtrees.hpp"
#include "neighbors/traverse.hpp"

namespace vx::detail {

// The offsets from a packet's queries to one place.
template <class T, int N>
VX_FN Point<Lanes<T, N>> offsets_to(const Packet<T, N>& packet, Point<T> p) {
  using Real = Lanes<T, N>;
  return {Real(p.x) - packet.at[0], Real(p.y) - packet.at[1], Real(p.z) - packet.at[2]};
}

template <class T, int N>
VX_FN Point<Lanes<T, N>> in_every_lane(Point<T> p) {
  return {p.x, p.y, p.z};
}

template <class T, int N>
struct BallSums {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Real bound;
  Subtrees<T> subtrees;
  Variety<T>* varieties;
  uint32_t unsure;  // the lanes that have not yet seen three distinct points
  Moments<Real> moments{};
  Whole count = 0;

  VX_DEVICE T reach() const { return bound.max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    if (can_add_unopened(node, child)) return packet.straddles(node, child, bound);
    return (packet.best_case(node, child).distance <= bound).any();
  }

  // Moments do not tell how many distinct points there are, unless all are at one place.
  VX_DEVICE bool can_add_unopened(const Node<T>& node, int child) const {
    if (!subtrees.has_children_of(node)) return false;
    const Point<T> sides = box_sides(node, child);
    return !unsure || sides.x + sides.y + sides.z == 0;
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    if (!subtrees.has_children_of(node)) return;
    const Whole inside = packet.best_case(node, child).distance <= bound;
    if (!inside.any()) return;
    const Subtree<T>& subtree = subtrees.of(node, child);
    const auto counted = [&](const Real& x) { return select(inside, x, T{0}); };
    const Point<Real> mean =
        plus(offsets_to(packet, low_corner(node, child)), in_every_lane<T, N>(subtree.mean));
    const Symmetric<T>& s = subtree.scatter;
    moments.add_group(
        T(node.size[child]), {counted(mean.x), counted(mean.y), counted(mean.z)},
        {counted(s.xx), counted(s.yy), counted(s.zz), counted(s.xy), counted(s.xz), counted(s.yz)});
    count = count + (inside & Whole(node.size[child]));
    if (unsure) note_variety(inside, low_corner(node, child));
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    Whole inside[kFanOut], near(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      inside[i] = packet.candidate(sites[i]).distance <= bound;
      near = near | (inside[i] & (1 << i));
      count = count - inside[i];
    }
    for (uint32_t bits = near.all_bits(); bits; bits &= bits - 1) {
      const Point<T> p = sites[lowest_bit(bits)].place();
      const Whole own = N == 1 ? Whole(-1) : inside[lowest_bit(bits)];
      const Point<Real> d = offsets_to(packet, p);
      moments.add(select(own, d.x, T{0}), select(own, d.y, T{0}), select(own, d.z, T{0}));
      if (unsure) note_variety(own, p);
    }
  }

  VX_DEVICE void note_variety(const Whole& inside, Point<T> p) {
    SignedLike<T> is_inside[N];
    inside.store(is_inside);
    for (uint32_t bits = unsure; bits; bits &= bits - 1) {
      const int lane = N == 1 ? 0 : lowest_bit(bits);
      if (is_inside[lane]) varieties[lane].add(p);
      unsure &= ~(uint32_t{varieties[lane].spans_plane()} << lane);
    }
  }
};

// Walks the tree, and calls f(lane, neighborhood) for each lane that has a query.
template <class T, int N, class Crew, class F>
VX_DEVICE void for_each_ball(const Walk<T, N, Crew>& walk, Subtrees<T> subtrees, F f) {
  Variety<T> varieties[N];
  uint32_t asking = 0;
  for (int lane = 0; lane < N; ++lane) asking |= uint32_t{walk.bounds[lane] >= 0} << lane;
  BallSums<T, N> visitor{Lanes<T, N>::load(walk.bounds), subtrees, varieties, asking};
  walk.visit(visitor);
  T sums[9][N];
  SignedLike<T> counts[N];
  VX_UNROLL for (int i = 0; i < 9; ++i) visitor.moments.sums[i].store(sums[i]);
  visitor.count.store(counts);
  VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
    if (walk.queries[lane] < 0) continue;
    Neighborhood<T> ball{{}, Row(counts[lane]), varieties[lane].spans_plane()};
    VX_UNROLL for (int i = 0; i < 9; ++i) ball.moments.sums[i] = sums[i][lane];
    f(lane, ball);
  }
}

}  // namespace vx::detail
