// The swaps of triangle_exact.hpp for a packet of queries at once, in float32 and with each query
// as its own origin. A lane accepts its triangle only where rounding cannot have mattered.
#pragma once

#include "neighbors/traverse.hpp"

namespace vx {

template <class T, int N, class Crew>
class PacketTriangles {
 public:
  using Real = Lanes<float, N>;
  using Whole = Lanes<int32_t, N>;

  // The corners' places among the tree's sites, anticlockwise. They begin as -1, for the corners of
  // a huge triangle around the query.
  Whole places[3] = {-1, -1, -1};
  typename Walk<T, N, Crew>::Descent descent;

  VX_DEVICE PacketTriangles(const Walk<T, N, Crew>& walk, Real bound)
      : walk_(walk), bound_(bound) {}

  // A swap moves the circle, perhaps over a point that was passed by. So it walks until none is
  // made. Returns false if the walk's budget was spent.
  VX_DEVICE bool search() {
    const Real whole_bound = bound_;
    walk_.descend(descent);
    for (int walks = 0; walks < kMostWalks; ++walks) {
      swapped_ = near_circle_ = 0;
      if (!walk_.visit(*this)) return false;
      if (leaves_left_ < 0) break;
      if (walks == 0) {
        bound_ = whole_bound;
        continue;
      }
      certain_ = certain_ | (equal(near_circle_, 3) & equal(swapped_, 0) & (Real(0) <= bound_));
      bound_ = select(swapped_, bound_, -1);
      if (!walk_.crew.ballot(swapped_.any())) break;
    }
    return true;
  }

  // The lanes in whose circle, or near it, there was no point but the three corners.
  VX_DEVICE Whole certain() const { return certain_; }

  VX_DEVICE T reach() const {
    if (leaves_left_ < 0) return -1;
    // The query is inside the circle, and (a + b)^2 is at most 2 (a^2 + b^2).
    const Real furthest = (centre_x_ * centre_x_ + centre_y_ * centre_y_ + outer_radius_) * 2.001f;
    return lane_min(furthest, bound_).max();
  }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Real west = offset(packet, 0, node.low[0][child]);
    const Real east = offset(packet, 0, node.high[0][child]);
    const Real south = offset(packet, 1, node.low[1][child]);
    const Real north = offset(packet, 1, node.high[1][child]);
    const auto squared_gap = [&](Real x, Real y) {
      const Real dx = lane_max(lane_max(west - x, x - east), 0);
      const Real dy = lane_max(lane_max(south - y, y - north), 0);
      return dx * dx + dy * dy;
    };
    return ((squared_gap(centre_x_, centre_y_) <= outer_radius_) & (squared_gap(0, 0) <= bound_))
        .any();
  }

  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    Real x[kFanOut], y[kFanOut], lifted[kFanOut];
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      x[i] = offset(packet, 0, sites[i].x);
      y[i] = offset(packet, 1, sites[i].y);
      lifted[i] = x[i] * x[i] + y[i] * y[i];
    }
    if (leaves_left_-- == kMostLeaves) begin(lifted);
    const auto level = [&](int i) { return lifted[i] - slope_x_ * x[i] - slope_y_ * y[i]; };
    Whole inside(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      inside = inside | (level(i) < inner_level_);
      near_circle_ = near_circle_ - (level(i) < outer_level_);
    }
    if (!(inside & (Real(0) <= bound_)).any()) return;

    // Of the points in the circle, the nearest to the query is the likeliest to stay.
    const int32_t first = static_cast<int32_t>(sites - walk_.tree.sites);
    VX_KEEP_LOOP for (int swaps = 0; swaps < kFanOut; ++swaps) {
      Real nearest = bound_, new_x = 0, new_y = 0;
      Whole place(-1);
      VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
        const Whole better = (level(i) < inner_level_) & (lifted[i] <= nearest);
        nearest = select(better, lifted[i], nearest);
        new_x = select(better, x[i], new_x);
        new_y = select(better, y[i], new_y);
        place = select(better, first + i, place);
      }
      const Whole swapping = Whole(-1) < place;
      if (!swapping.any()) return;
      swap_in(swapping, new_x, new_y, place);
    }
  }

 private:
  static constexpr int kMostWalks = 7, kMostLeaves = 256;

  VX_DEVICE static Real offset(const Packet<T, N>& packet, int axis, T coordinate) {
    return as_floats(Lanes<T, N>(coordinate) - packet.at[axis]);
  }

  // The huge triangle is sized by the first leaf. Its circle holds everything, so the first walk
  // keeps to about that leaf's size too, or it would take many far leaves before the near ones.
  VX_DEVICE void begin(const Real* lifted) {
    Real furthest = 0;
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) furthest = lane_max(lifted[i], furthest);
    bound_ = lane_min(bound_, furthest.min());
    const Real size = 128 * square_root(furthest.max());
    // Not along the axes, where the points of a lattice would line up with them.
    x_[0] = size * 0.96f, x_[1] = size * -0.72f, x_[2] = size * -0.24f;
    y_[0] = size * 0.28f, y_[1] = size * 0.69f, y_[2] = size * -0.97f;
  }

  VX_DEVICE void swap_in(Whole swapping, Real x, Real y, Whole place) {
    Whole left[3], right[3];
    VX_UNROLL for (int i = 0; i < 3; ++i) {
      left[i] = y * x_[i] < x * y_[i];
      right[i] = equal(left[i], 0);
    }
    // The new corner comes first, and the two that stay follow it.
    const Whole drops_0 = left[1] & right[2], drops_1 = left[2] & right[0];
    const auto rotate = [&]<class V>(V* corner, V entering) {
      const V second = select(drops_0, corner[1], select(drops_1, corner[2], corner[0]));
      const V third = select(drops_0, corner[2], select(drops_1, corner[0], corner[1]));
      corner[0] = select(swapping, entering, corner[0]);
      corner[1] = select(swapping, second, corner[1]);
      corner[2] = select(swapping, third, corner[2]);
    };
    rotate(x_, x);
    rotate(y_, y);
    rotate(places, place);
    swapped_ = swapped_ | swapping;
    fit_circle();
  }

  VX_DEVICE void fit_circle() {
    const Real ux = x_[1] - x_[0], uy = y_[1] - y_[0], vx = x_[2] - x_[0], vy = y_[2] - y_[0];
    const Real uu = ux * ux + uy * uy, vv = vx * vx + vy * vy;
    const Real per_area = Real(0.5f) / (ux * vy - uy * vx);
    const Real to_x = (vy * uu - uy * vv) * per_area, to_y = (ux * vv - vx * uu) * per_area;
    const Real radius = to_x * to_x + to_y * to_y;
    centre_x_ = x_[0] + to_x, centre_y_ = y_[0] + to_y;
    slope_x_ = centre_x_ + centre_x_, slope_y_ = centre_y_ + centre_y_;
    const Real level = x_[0] * (x_[0] - slope_x_) + y_[0] * (y_[0] - slope_y_);
    // Rounding moves a level by less than 2^-17 of the squared radius, times how thin the triangle
    // is. Where products could underflow, the last term leaves nothing certain.
    const Real doubt = (uu + vv) * per_area * 0x1p-15f * radius + 0x1p-60f;
    inner_level_ = level - lane_min(doubt, radius * 0x1p-12f);
    outer_level_ = level + doubt;
    outer_radius_ = radius + doubt + doubt;
  }

  const Walk<T, N, Crew>& walk_;
  Real bound_;  // negative for a lane that has finished
  Real x_[3] = {0, 0, 0}, y_[3] = {0, 0, 0};
  // A point's level is x^2 + y^2 - slope . (x, y), which is constant on the circle. It is surely
  // inside below the inner level, and surely outside above the outer. The radius is squared.
  Real centre_x_ = 0, centre_y_ = 0, slope_x_ = 0, slope_y_ = 0;
  Real inner_level_ = kInfinity<float>, outer_level_ = 0, outer_radius_ = kInfinity<float>;
  Whole swapped_ = 0, near_circle_ = 0, certain_ = 0;
  int leaves_left_ = kMostLeaves;
};

}  // namespace vx
