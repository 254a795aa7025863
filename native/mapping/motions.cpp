#include "mapping/rigid.hpp"
#include "primitives/loops.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

template <class T>
void move_points(Executor& exec, Points<T> points, Index count, Rigid<T> motion, Point<T>* moved) {
  for_each_scalar(exec, count, VX_KERNEL(Index i) { moved[i] = motion.moved(points[i]); });
}

template <class T>
void flag_voxel_entries(Executor& exec, Points<T> points, Index count, T bound, Cells<T> cells,
                        uint8_t* flags) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const auto in_range = [&](Point<T> p) { return dot(p, p) > 0 && dot(p, p) <= bound; };
        const Point<T> p = points[i], before = points[greater(i - 1, 0)];
        const Point<T> step = minus(cells.of(p), cells.of(before));
        flags[i] = in_range(p) && (i == 0 || !in_range(before) || dot(step, step) != 0);
      });
}

// The exponential of the twist, by its series: devices do not agree on the last bit of a sine.
template <class T>
void deskew_points(Executor& exec, Points<T> points, Index count, Point<T> rotation,
                   Point<T> velocity, const T* times, Point<T>* moved) {
  constexpr int kTerms = 12;  // after a quarter turn, the rest is under 1e-7 of the range
  for_each(
      exec, count, VX_KERNEL(Index i) {
        Point<T> p = points[i], term = scaled(plus(cross(rotation, p), velocity), times[i]);
        VX_UNROLL for (int order = 2; order <= kTerms + 1; ++order) {
          p = plus(p, term);
          term = scaled(cross(rotation, term), times[i] * (T{1} / order));
        }
        moved[i] = p;
      });
}

}  // namespace detail

void move_points(Executor& exec, PointArray points, Motion motion, void* moved) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::move_points(exec, points.as<T>(), points.batch.rows, detail::Rigid<T>::of(motion),
                        static_cast<Point<T>*>(moved));
  });
}

void flag_voxel_entries(Executor& exec, PointArray points, double range, Lattice lattice,
                        uint8_t* flags) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    const T bound = lesser(T(range) * T(range), std::numeric_limits<T>::max());
    detail::flag_voxel_entries(exec, points.as<T>(), points.batch.rows, bound, Cells<T>(lattice),
                               flags);
  });
}

void deskew_points(Executor& exec, PointArray points, Twist twist, const void* times, void* moved) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::deskew_points(exec, points.as<T>(), points.batch.rows,
                          detail::point_of<T>(twist.rotation.data()),
                          detail::point_of<T>(twist.velocity.data()), static_cast<const T*>(times),
                          static_cast<Point<T>*>(moved));
  });
}

}  // namespace vx
