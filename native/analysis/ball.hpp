// The visitors that describe the points within a distance of each query.
#pragma once

#include "analysis/subtrees.hpp"

namespace vx::detail {

// Sums the moments of each ball's points, about its query.
template <class T, int N>
struct BallSums {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;
  static constexpr bool kHasFixedReach = true;

  Real bound;
  Subtrees<T> subtrees;
  Moments<Real> moments{};
  Whole count = 0;

  VX_DEVICE T reach() const { return bound.max(); }
  VX_DEVICE bool can_add_children_of(const Node<T>& node) const { return subtrees.is_upper(node); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    if (can_add_children_of(node)) return packet.straddles(node, child, bound);
    return (packet.best_case(node, child).distance <= bound).any();
  }

  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    const Whole inside = packet.best_case(node, child).distance <= bound;
    if (!inside.any()) return;
    const auto counted = [&](const Real& x) { return select(inside, x, T{0}); };
    const Point<Real> mean = subtrees.offsets_to_mean(packet, node, child);
    const Symmetric<T>& s = subtrees.of(node, child).scatter;
    moments.add_group(
        T(node.size[child]), {counted(mean.x), counted(mean.y), counted(mean.z)},
        {counted(s.xx), counted(s.yy), counted(s.zz), counted(s.xy), counted(s.xz), counted(s.yz)});
    count = count + (inside & Whole(node.size[child]));
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Point<Real> d = packet.offsets_to(sites[i].place());
      const Whole inside = squared_length(d.x, d.y, d.z) <= bound;
      moments.add(select(inside, d.x, T{0}), select(inside, d.y, T{0}), select(inside, d.z, T{0}));
      count = count - inside;
    }
  }
};

// Looks for three distinct points in each ball, where its moments cannot tell.
template <class T, int N>
struct BallVarieties {
  using Real = Lanes<T, N>;

  T bounds[N];  // negative once a lane has found them
  Variety<T> varieties[N];

  VX_DEVICE T reach() const { return Real::load(bounds).max(); }

  // One point stands for a child that holds only copies of it.
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return !is_one_place(node, child) &&
           (packet.best_case(node, child).distance <= Real::load(bounds)).any();
  }
  VX_DEVICE void pass(const Packet<T, N>& packet, const Node<T>& node, int child) {
    if (is_one_place(node, child)) add(packet, low_corner(node, child));
  }
  VX_DEVICE static bool is_one_place(const Node<T>& node, int child) {
    const auto is_flat = [&](int axis) { return node.low[axis][child] == node.high[axis][child]; };
    return is_flat(0) && is_flat(1) && is_flat(2);
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_KEEP_LOOP for (int i = 0; i < kFanOut && reach() >= 0; ++i) add(packet, sites[i].place());
  }

  VX_DEVICE void add(const Packet<T, N>& packet, Point<T> p) {
    const Point<Real> d = packet.offsets_to(p);
    T distances[N];
    squared_length(d.x, d.y, d.z).store(distances);
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (distances[lane] <= bounds[lane]) varieties[lane].add(p);
      if (varieties[lane].spans_plane()) bounds[lane] = -1;
    }
  }
};

// Whether the covariance has two eigenvalues that are too large to have come from rounding.
template <class T>
VX_FN bool surely_spans_plane(const Moments<T>& moments, Row count) {
  const Symmetric<T> c = moments.covariance(count), p = moments.products();
  const T minors = c.xx * c.yy + c.xx * c.zz + c.yy * c.zz - squared_length(c.xy, c.xz, c.yz);
  const T size = p.xx + p.yy + p.zz;
  const T rounding = 16 * std::numeric_limits<T>::epsilon() * size * size / T(count);
  return minors > rounding + std::numeric_limits<T>::min();
}

// Calls f(lane, neighborhood) for each lane that has a query.
template <class T, int N, class Crew, class F>
VX_DEVICE void for_each_ball(const Walk<T, N, Crew>& walk, Subtrees<T> subtrees, F f) {
  BallSums<T, N> visitor{Lanes<T, N>::load(walk.bounds), subtrees};
  walk.visit(visitor);
  T sums[9][N];
  SignedLike<T> counts[N];
  VX_UNROLL for (int i = 0; i < 9; ++i) visitor.moments.sums[i].store(sums[i]);
  visitor.count.store(counts);

  Neighborhood<T> balls[N];
  BallVarieties<T, N> doubtful{};
  for (int lane = 0; lane < N; ++lane) {
    Neighborhood<T>& ball = balls[lane];
    VX_UNROLL for (int i = 0; i < 9; ++i) ball.moments.sums[i] = sums[i][lane];
    ball.count = Row(counts[lane]);
    ball.spans_plane = ball.count >= 3 && surely_spans_plane(ball.moments, ball.count);
    doubtful.bounds[lane] = ball.count < 3 || ball.spans_plane ? -1 : walk.bounds[lane];
  }
  if (walk.crew.ballot(doubtful.reach() >= 0)) walk.visit(doubtful);

  VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
    balls[lane].spans_plane |= doubtful.varieties[lane].spans_plane();
    if (walk.queries[lane] >= 0) f(lane, balls[lane]);
  }
}

}  // namespace vx::detail
