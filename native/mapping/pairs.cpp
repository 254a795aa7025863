// The normal equations of one step of registration. Sums are over fixed stretches of the points, in
// order, so they have the same bits on every run and every device.
#include "analysis/moments.hpp"
#include "mapping/mapping.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

template <class T>
struct Rigid {
  Point<T> rows[3], translation;

  explicit Rigid(const Motion& motion) {
    const auto point = [](const double* at) { return Point<T>{T(at[0]), T(at[1]), T(at[2])}; };
    for (int row = 0; row < 3; ++row) rows[row] = point(motion.rotation.data() + 3 * row);
    translation = point(motion.translation.data());
  }

  VX_FN Point<T> rotated(Point<T> p) const {
    return {dot(rows[0], p), dot(rows[1], p), dot(rows[2], p)};
  }
};

// The symmetric part of a b'.
template <class T>
VX_FN Symmetric<T> outer(Point<T> a, Point<T> b) {
  return {a.x * b.x,
          a.y * b.y,
          a.z * b.z,
          (a.x * b.y + a.y * b.x) / 2,
          (a.x * b.z + a.z * b.x) / 2,
          (a.y * b.z + a.z * b.y) / 2};
}

// Generalised ICP (Segal, Haehnel and Thrun, 2009): the inverse of the sum of two flat discs'
// covariances. It is scaled so that a unit distance across two parallel discs costs 1.
template <class T>
VX_FN Symmetric<T> between_discs(Point<T> n, Point<T> m) {
  constexpr T kThickness = 1e-3f;
  const Symmetric<T> p = outer(n, n), q = outer(m, m);
  const Symmetric<T> both{p.xx + q.xx, p.yy + q.yy, p.zz + q.zz,
                          p.xy + q.xy, p.xz + q.xz, p.yz + q.yz};
  const Symmetric<T> sum = both.over(1 / (kThickness - 1)).less(-2);
  const Point<T> x = cross(sum.y(), sum.z()), y = cross(sum.z(), sum.x()),
                 z = cross(sum.x(), sum.y());
  return Symmetric<T>{x.x, y.y, z.z, x.y, x.z, y.z}.over(dot(sum.x(), x) / (2 * kThickness));
}

// Adds one pair to the weighted sums. The symbols are explained at PairSums.
template <class T>
VX_FN void add_weighted(PairSums<T>& sums, Point<T> p, Point<T> residual, Symmetric<T> information,
                        T squared_scale) {
  // Geman and McClure: w = (s^2 / (s^2 + r' W r))^2
  const Point<T> weighted = information.times(residual);
  const T root = squared_scale / (squared_scale + greater(dot(residual, weighted), 0));
  const T w = root * root;
  if (!is_finite(w) || !weighted.finite()) return;
  // The columns of J: how a rotation about each axis, and a translation along each, moves p.
  const Point<T> jacobian[6] = {{0, -p.z, p.y}, {p.z, 0, -p.x}, {-p.y, p.x, 0},
                                {1, 0, 0},      {0, 1, 0},      {0, 0, 1}};
  int at = 0;
  VX_UNROLL for (int i = 0; i < 6; ++i) {
    // Row i of w J' W J is J' v, where v is column i of w W J. And J' v = (cross(p, v), v).
    const Point<T> v = scaled(information.times(jacobian[i]), w), p_cross_v = cross(p, v);
    const T row[6] = {p_cross_v.x, p_cross_v.y, p_cross_v.z, v.x, v.y, v.z};
    VX_UNROLL for (int j = i; j < 6; ++j) sums.hessian[at++] += row[j];
    sums.negative_gradient[i] -= dot(v, residual);
  }
  sums.weight += w;
  Moments<T> own;
  own.add(p.x, p.y, p.z);
  VX_UNROLL for (int i = 0; i < 9; ++i) sums.moments[i] += w * own.sums[i];
}

template <class T>
void sum_pairs(Executor& exec, const Partners& partners, Metric metric, T squared_scale, Index runs,
               PairSums<T>* out) {
  const auto points = [](const void* data) { return static_cast<const Point<T>*>(data); };
  const Point<T>* const moved = points(partners.moved.coordinates.data);
  const Point<T>* const normals = points(partners.normals);
  const Point<T>* const target = points(partners.target);
  const Point<T>* const target_normals = points(partners.target_normals);
  const Indices indices = partners.indices;
  const bool indexed = partners.indexed;
  const Rigid<T> motion(partners.motion);
  const Index count = partners.moved.batch.rows, length = ceil_div(count, runs);
  for_each_heavy<T>(
      exec, runs, VX_KERNEL(Index run) {
        PairSums<T> sums{};
        for (Index i = run * length; i < lesser(count, (run + 1) * length); ++i) {
          if (indices[i] < 0) continue;
          const Index partner = indexed ? indices[i] : i;
          const Point<T> p = moved[i], residual = minus(p, target[partner]);
          sums.pairs += 1;
          sums.squared_distances += dot(residual, residual);
          // A point without a normal gets no weight. That covers the thousands of copies of the
          // origin that a lidar gives for lost returns.
          if (!normals[i].finite()) continue;
          Symmetric<T> information{1, 1, 1, 0, 0, 0};
          if (metric != Metric::kPoint) {
            const Point<T> n = target_normals[partner];
            const Point<T> m = metric == Metric::kPlane ? n : motion.rotated(normals[i]);
            information = metric == Metric::kGicp ? between_discs(n, m)
                                                  : outer(n, scaled(m, T(dot(n, m) < 0 ? -1 : 1)));
          }
          add_weighted(sums, minus(p, motion.translation), residual, information, squared_scale);
        }
        out[run] = sums;
      });
}

template <class T>
void move_points(Executor& exec, Points<T> points, Index count, Rigid<T> motion, Point<T>* moved) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = motion.rotated(points[i]);
        moved[i] = {p.x + motion.translation.x, p.y + motion.translation.y,
                    p.z + motion.translation.z};
      });
}

}  // namespace detail

void move_points(Executor& exec, PointArray points, Motion motion, void* moved) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::move_points(exec, points.as<T>(), points.batch.rows, detail::Rigid<T>(motion),
                        static_cast<Point<T>*>(moved));
  });
}

void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums) {
  with_real(partners.moved.coordinates.type, [&]<class T>(T) {
    detail::sum_pairs(exec, partners, metric, T(scale * scale), runs,
                      static_cast<PairSums<T>*>(sums));
  });
}

}  // namespace vx
