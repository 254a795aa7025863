#include "analysis/change.hpp"

#include <cmath>

#include "analysis/ball.hpp"
#include "analysis/cylinder.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

// One cloud's points in one cylinder, by their positions along its axis.
template <class T>
struct Sample {
  Row count;
  T mean, variance;  // NaN where there are too few points
};

// NaN for a vector that has no direction. Scaling it first keeps its square in range.
template <class T>
VX_FN Point<T> direction_of(Point<T> v) {
  const T longest = greater(greater(magnitude(v.x), magnitude(v.y)), magnitude(v.z));
  const Point<T> direction = unit(Point<T>{v.x / longest, v.y / longest, v.z / longest});
  return direction.finite() ? direction : Point<T>{kNaN<T>, kNaN<T>, kNaN<T>};
}

template <class T>
struct MeasureChange {
  static constexpr bool kNarrows = false;
  static constexpr T kDeviationsAt95 = 1.96;

  Trees<T> after;
  Subtrees<T> subtrees_before, subtrees_after;
  const Point<T>* normals;
  bool has_one_normal;
  T bound;  // of the ball that a normal is fitted in
  T cylinder_bound, radius, depth, registration_error;
  Changes out;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    Point<T> axes[N];
    find_axes(walk, axes);
    Packet<T, N> packet = walk.packet;
    const CylinderPacket<T, N> cylinders = cylinders_on(walk.crew, axes, packet);

    const Tree<T> later(after, walk.tree.cloud);
    Sample<T> samples[2][N];
    VX_KEEP_LOOP for (int epoch = 0; epoch < 2; ++epoch) {
      Walk<T, N, Crew> along{walk.crew, epoch ? later : walk.tree, walk.home};
      along.packet = packet;
      CylinderSums<T, N> visitor{cylinders, epoch ? subtrees_after : subtrees_before};
      along.visit(visitor);
      read_samples(visitor, samples[epoch]);
    }
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      write(walk.queries[lane], axes[lane], samples[0][lane], samples[1][lane]);
    }
    return true;
  }

  // A lane's axis is NaN where it has no finite query, or no normal.
  template <int N, class Crew>
  VX_DEVICE void find_axes(const Walk<T, N, Crew>& walk, Point<T> (&axes)[N]) const {
    for (int lane = 0; lane < N; ++lane) {
      axes[lane] = {kNaN<T>, kNaN<T>, kNaN<T>};
      if (normals && walk.bounds[lane] >= 0) {
        axes[lane] = direction_of(normals[has_one_normal ? 0 : walk.queries[lane]]);
      }
    }
    if (normals) return;
    for_each_ball(walk, subtrees_before, [&](int lane, const Neighborhood<T>& ball) {
      if (!ball.spans_plane) return;
      axes[lane] = facing(eigen_of(ball.moments.covariance(ball.count)).vector, T{0});
    });
  }

  // Also makes the packet's box that of its cylinders.
  template <int N, class Crew>
  VX_DEVICE CylinderPacket<T, N> cylinders_on(Crew crew, const Point<T> (&axes)[N],
                                              Packet<T, N>& packet) const {
    using Real = Lanes<T, N>;
    T parts[3][N], bounds[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      parts[0][lane] = axes[lane].x, parts[1][lane] = axes[lane].y, parts[2][lane] = axes[lane].z;
      bounds[lane] = axes[lane].finite() ? cylinder_bound : -1;
    }
    const Real bound = Real::load(bounds);
    const auto exists = Real(0) <= bound;
    const T rim = radius + (radius + depth) * kSlack<T>;
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Real extent = magnitude(Real::load(parts[axis])) * depth + rim;
      packet.low[axis] =
          team_min(crew, select(exists, packet.at[axis] - extent, kInfinity<T>).min());
      packet.high[axis] =
          team_max(crew, select(exists, packet.at[axis] + extent, -kInfinity<T>).max());
    }
    return {
        {Real::load(parts[0]), Real::load(parts[1]), Real::load(parts[2])}, bound, radius, depth};
  }

  template <int N>
  VX_DEVICE static void read_samples(const CylinderSums<T, N>& visitor, Sample<T> (&samples)[N]) {
    T firsts[N], sums[N], squares[N];
    SignedLike<T> counts[N];
    visitor.first.store(firsts);
    visitor.sum.store(sums);
    visitor.squares.store(squares);
    visitor.count.store(counts);
    for (int lane = 0; lane < N; ++lane) {
      const Row count = Row(counts[lane]);
      const T mean_step = sums[lane] / T(count);
      const T scatter = greater(squares[lane] - sums[lane] * mean_step, 0);
      samples[lane] = {count, firsts[lane] + mean_step,
                       count > 1 ? scatter / T(count - 1) : kNaN<T>};
    }
  }

  VX_FN void write(Row row, Point<T> axis, Sample<T> before, Sample<T> later) const {
    const T distance = before.count > 0 && later.count > 0 ? later.mean - before.mean : kNaN<T>;
    const T standard_error =
        square_root(before.variance / T(before.count) + later.variance / T(later.count));
    const T uncertainty = kDeviationsAt95 * (standard_error + registration_error);
    static_cast<T*>(out.distance)[row] = distance;
    static_cast<T*>(out.uncertainty)[row] = uncertainty;
    out.significant[row] = magnitude(distance) > uncertainty;
    out.count_before[row] = before.count;
    out.count_after[row] = later.count;
    static_cast<T*>(out.spread_before)[row] = square_root(before.variance);
    static_cast<T*>(out.spread_after)[row] = square_root(later.variance);
    static_cast<Point<T>*>(out.normals)[row] = axis;
  }
};

}  // namespace detail

void measure_change(Executor& exec, Forest before, Forest after, Queries core, Cylinders cylinders,
                    Changes out) {
  with_real(before.type, [&]<class T>(T) {
    const auto earlier = detail::summarise_subtrees<T>(exec, before);
    const auto later = detail::summarise_subtrees<T>(exec, after);
    constexpr double kLongest = std::numeric_limits<T>::max() / 4;  // so that sums stay finite
    const detail::MeasureChange<T> job{Trees<T>(after),
                                       earlier.subtrees,
                                       later.subtrees,
                                       static_cast<const Point<T>*>(cylinders.normals),
                                       cylinders.has_one_normal,
                                       T(cylinders.normal_bound),
                                       T(cylinders.bound),
                                       T(lesser(std::sqrt(cylinders.bound), kLongest)),
                                       T(lesser(cylinders.depth, kLongest)),
                                       T(cylinders.registration_error),
                                       out};
    // A cylinder may take every point one by one, and Ctrl-C has to be heard even then.
    const Index longest = greater(before.batch.longest, after.batch.longest);
    for_each_packet<T>(exec, before, core, job, greater(longest / 1024, 64));
  });
}

}  // namespace vx
