#include "analysis/planes.hpp"

#include "analysis/moments.hpp"
#include "primitives/crews.hpp"

namespace vx {
namespace detail {

// All three kernels test a point with this, so that they agree to the last bit.
template <class T>
struct PlaneTest {
  const T *coordinates, *planes;
  Index length;
  T tolerance;

  PlaneTest(Columns points, Planes given)
      : coordinates(points.values.as<T>()),
        planes(static_cast<const T*>(given.coefficients)),
        length(points.length),
        tolerance(T(given.tolerance)) {}

  template <int N>
  VX_FN Point<Lanes<T, N>> load(Index i) const {
    using Real = Lanes<T, N>;
    const T* const x = coordinates + i;
    return {Real::load(x), Real::load(x + length), Real::load(x + 2 * length)};
  }

  template <class Real>
  VX_FN auto is_near(Index number, const Point<Real>& p) const {
    const T* const plane = planes + 4 * number;
    const Real distance = dot(Point<Real>{plane[0], plane[1], plane[2]}, p) + Real(plane[3]);
    return (distance <= Real(tolerance)) & (Real(-tolerance) <= distance);
  }
};

// A task for each plane and each stretch of the points.
struct Runs {
  Index count, length, points;

  Runs(Index runs, Columns columns)
      : count(runs),
        length(ceil_div(columns.length, runs * kColumnPadding) * kColumnPadding),
        points(columns.length) {}

  // Calls f(plane, i) for this lane's share of a task, N points at a time.
  template <int N, class Crew, class F>
  VX_DEVICE void each(Crew crew, Index task, F f) const {
    const Index plane = task / count, begin = task % count * length;
    const Index end = lesser(begin + length, points);
    for (Index i = begin + crew.lane() * N; i < end; i += N * Crew::kSize) f(plane, i);
  }
};

template <class T>
struct CountNearPlanes {
  PlaneTest<T> test;
  Runs runs;
  Row* counts;

  template <int N, class Crew>
  VX_DEVICE void run(Crew crew, Index task) const {
    typename Lanes<T, N>::Mask count = 0;
    runs.each<N>(crew, task, [&](Index plane, Index i) {
      count = count - test.is_near(plane, test.template load<N>(i));
    });
    const auto total = crew_sum(crew, count);
    if (crew.lane() == 0) counts[task] = Row(total);
  }
};

template <class T>
struct SumNearPlanes {
  PlaneTest<T> test;
  Runs runs;
  PlaneSums<T>* out;

  template <int N, class Crew>
  VX_DEVICE void run(Crew crew, Index task) const {
    using Real = Lanes<T, N>;
    Moments<Real> moments{};
    Real points = 0;
    runs.each<N>(crew, task, [&](Index plane, Index i) {
      const Point<Real> p = test.template load<N>(i);
      const auto near = test.is_near(plane, p);
      const auto counted = [&](const Real& x) { return select(near, x, Real(0)); };
      moments.add(counted(p.x), counted(p.y), counted(p.z));
      points = points + counted(1);
    });
    PlaneSums<T> sums;
    sums.points = crew_sum(crew, points);
    VX_UNROLL for (int i = 0; i < 9; ++i) sums.moments[i] = crew_sum(crew, moments.sums[i]);
    if (crew.lane() == 0) out[task] = sums;
  }
};

template <class T>
void points_to_columns(Executor& exec, Points<T> points, const Row* rows, Index count,
                       const Point<T>* origin, T* out, Index length) {
  for_each_scalar(
      exec, length, VX_KERNEL(Index i) {
        const Point<T> p =
            i < count ? minus(points[rows[i]], *origin) : Point<T>{kNaN<T>, kNaN<T>, kNaN<T>};
        out[i] = p.x, out[length + i] = p.y, out[2 * length + i] = p.z;
      });
}

template <class T>
void flag_near_plane(Executor& exec, PlaneTest<T> test, Index count, uint8_t* flags) {
  for_each_scalar(
      exec, count,
      VX_KERNEL(Index i) { flags[i] = test.is_near(0, test.template load<1>(i)).any(); });
}

}  // namespace detail

void points_to_columns(Executor& exec, PointArray points, const Row* rows, Index count,
                       const void* origin, Columns out) {
  with_real(out.values.type, [&]<class T>(T) {
    detail::points_to_columns(exec, points.as<T>(), rows, count,
                              static_cast<const Point<T>*>(origin), out.values.as<T>(), out.length);
  });
}

void count_near_planes(Executor& exec, Columns points, Planes planes, Index runs, Row* counts) {
  with_real(points.values.type, [&]<class T>(T) {
    const detail::CountNearPlanes<T> job{{points, planes}, {runs, points}, counts};
    for_each_crew(exec, planes.count * runs, 16, job);
  });
}

void sum_near_planes(Executor& exec, Columns points, Planes planes, Index runs, void* sums) {
  with_real(points.values.type, [&]<class T>(T) {
    const detail::SumNearPlanes<T> job{
        {points, planes}, {runs, points}, static_cast<PlaneSums<T>*>(sums)};
    for_each_crew(exec, planes.count * runs, 4, job);
  });
}

void flag_near_plane(Executor& exec, Columns points, Index count, Planes planes, uint8_t* flags) {
  with_real(points.values.type, [&]<class T>(T) {
    detail::flag_near_plane(exec, detail::PlaneTest<T>(points, planes), count, flags);
  });
}

}  // namespace vx
