// The normal equations of one step of registration. Sums are over fixed stretches of the points, in
// order, so they have the same bits on every run and every device.
#include "analysis/moments.hpp"
#include "mapping/mapping.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

template <class T>
struct Rigid {
  Point<T> rows[3], shift;

  explicit Rigid(const Motion& motion) {
    const auto point = [](const double* at) { return Point<T>{T(at[0]), T(at[1]), T(at[2])}; };
    for (int row = 0; row < 3; ++row) rows[row] = point(motion.rotation.data() + 3 * row);
    shift = point(motion.translation.data());
  }

  VX_FN Point<T> turned(Point<T> p) const {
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
// covariances, scaled to 1 across discs that agree.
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

template <class T>
struct PairSums {
  T upper[21] = {}, right[6] = {}, weight = 0;
  Moments<T> levers;
  T pairs = 0, squares = 0;

  VX_FN void add(Point<T> lever, Point<T> offset, Symmetric<T> metric, T squared_scale) {
    const Point<T> pull = metric.times(offset);
    const T root = squared_scale / (squared_scale + greater(dot(offset, pull), 0)), w = root * root;
    if (!is_finite(w) || !pull.finite()) return;
    // Where each of the six small motions takes the point.
    const Point<T> moves[6] = {{0, -lever.z, lever.y},
                               {lever.z, 0, -lever.x},
                               {-lever.y, lever.x, 0},
                               {1, 0, 0},
                               {0, 1, 0},
                               {0, 0, 1}};
    int at = 0;
    VX_UNROLL for (int i = 0; i < 6; ++i) {
      const Point<T> resisted = scaled(metric.times(moves[i]), w), turn = cross(lever, resisted);
      const T row[6] = {turn.x, turn.y, turn.z, resisted.x, resisted.y, resisted.z};
      VX_UNROLL for (int j = i; j < 6; ++j) upper[at++] += row[j];
      right[i] -= dot(resisted, offset);
    }
    weight += w;
    Moments<T> own;
    own.add(lever.x, lever.y, lever.z);
    VX_UNROLL for (int i = 0; i < 9; ++i) levers.sums[i] += w * own.sums[i];
  }
};
static_assert(sizeof(PairSums<float>) == kPairSums * sizeof(float));

template <class T>
void sum_pairs(Executor& exec, const Partners& partners, Metric metric, T squared_scale, Index runs,
               PairSums<T>* out) {
  const auto points = [](const void* data) { return static_cast<const Point<T>*>(data); };
  const Point<T>*const moved = points(partners.moved.coordinates.data), *const normals = points(
                                                                            partners.normals);
  const Point<T>*const target = points(partners.target), *const target_normals =
                                                             points(partners.target_normals);
  const Indices indices = partners.indices;
  const bool indexed = partners.indexed;
  const Rigid<T> motion(partners.motion);
  const Index count = partners.moved.batch.rows, length = ceil_div(count, runs);
  for_each_heavy<T>(
      exec, runs, VX_KERNEL(Index run) {
        PairSums<T> sums;
        for (Index i = run * length; i < lesser(count, (run + 1) * length); ++i) {
          if (indices[i] < 0) continue;
          const Index partner = indexed ? indices[i] : i;
          const Point<T> p = moved[i], offset = minus(p, target[partner]);
          sums.pairs += 1;
          sums.squares += dot(offset, offset);
          // Such are the thousands of copies of the origin that a lidar gives for lost returns.
          if (!normals[i].finite()) continue;
          Symmetric<T> weighing{1, 1, 1, 0, 0, 0};
          if (metric != Metric::kPoint) {
            const Point<T> n = target_normals[partner];
            const Point<T> m = metric == Metric::kPlane ? n : motion.turned(normals[i]);
            weighing = metric == Metric::kGicp ? between_discs(n, m)
                                               : outer(n, scaled(m, T(dot(n, m) < 0 ? -1 : 1)));
          }
          sums.add(minus(p, motion.shift), offset, weighing, squared_scale);
        }
        out[run] = sums;
      });
}

template <class T>
void move_points(Executor& exec, Points<T> points, Index count, Rigid<T> motion, Point<T>* moved) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = motion.turned(points[i]);
        moved[i] = {p.x + motion.shift.x, p.y + motion.shift.y, p.z + motion.shift.z};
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
                      static_cast<detail::PairSums<T>*>(sums));
  });
}

}  // namespace vx
