// The normal equations of one step of registration. The symbols are explained at PairSums.
#include "mapping/pairs.hpp"

namespace vx {
namespace detail {

template <class T>
VX_FN Symmetric<T> outer(Point<T> a) {
  return {a.x * a.x, a.y * a.y, a.z * a.z, a.x * a.y, a.x * a.z, a.y * a.z};
}

// Generalised ICP (Segal, Haehnel and Thrun, 2009): the inverse of the sum of two flat discs'
// covariances. It is scaled so that a unit distance across two parallel discs costs 1.
template <class T>
VX_FN Symmetric<T> between_discs(Point<T> n, Point<T> m) {
  constexpr T kThickness = 1e-3f;
  const Symmetric<T> p = outer(n), q = outer(m);
  const Symmetric<T> both{p.xx + q.xx, p.yy + q.yy, p.zz + q.zz,
                          p.xy + q.xy, p.xz + q.xz, p.yz + q.yz};
  const Symmetric<T> sum = both.over(1 / (kThickness - 1)).less(-2);
  const Point<T> x = cross(sum.y(), sum.z()), y = cross(sum.z(), sum.x()),
                 z = cross(sum.x(), sum.y());
  return Symmetric<T>{x.x, y.y, z.z, x.y, x.z, y.z}.over(dot(sum.x(), x) / (2 * kThickness));
}

// Adds a pair whose information matrix is W.
template <class T>
VX_FN void add_weighted(PairSums<T>& sums, const Pair<T>& pair, Symmetric<T> information, T w) {
  const Point<T> p = pair.offset;
  // The columns of J: how a rotation about each axis, and a translation along each, moves p.
  const Point<T> jacobian[6] = {{0, -p.z, p.y}, {p.z, 0, -p.x}, {-p.y, p.x, 0},
                                {1, 0, 0},      {0, 1, 0},      {0, 0, 1}};
  int at = 0;
  VX_UNROLL for (int i = 0; i < 6; ++i) {
    // Row i of w J' W J is J' v, where v is column i of w W J.
    const Point<T> v = scaled(information.times(jacobian[i]), w);
    const HeightJacobian<T> row(p, v);
    VX_UNROLL for (int j = i; j < 6; ++j) sums.hessian[at++] += row.of[j];
    sums.negative_gradient[i] -= dot(v, pair.residual);
  }
}

// Likewise where W is n n', which is a quarter of the work.
template <class T>
VX_FN void add_along(PairSums<T>& sums, const Pair<T>& pair, Point<T> normal, T w) {
  const HeightJacobian<T> jacobian(pair.offset, normal);
  const T height = dot(normal, pair.residual);
  int at = 0;
  VX_UNROLL for (int i = 0; i < 6; ++i) {
    const T weighted = w * jacobian.of[i];
    VX_UNROLL for (int j = i; j < 6; ++j) sums.hessian[at++] += weighted * jacobian.of[j];
    sums.negative_gradient[i] -= weighted * height;
  }
}

template <class T>
struct AddPair {
  // The normals of a lidar's rings pull two sweeps to where their rings match. They keep a little
  // weight, since a sparse sweep may have nothing else.
  static constexpr float kOffSurface = 1.0f / 16;

  NormalsOf<T> source, target;
  Rigid<T> motion;
  const Point<T>* plane_normal;
  Metric metric;
  T squared_scale;

  VX_FN void operator()(PairSums<T>& sums, const Pair<T>& pair) const {
    // A point without a normal gets no weight. That covers the thousands of copies of the origin
    // that a lidar gives for lost returns.
    if (pair.target < 0 || !source[pair.source].finite()) return;
    const Point<T> r = pair.residual;
    Symmetric<T> information{1, 1, 1, 0, 0, 0};
    Point<T> n{};
    T trust = 1;
    if (metric != Metric::kPoint) {
      n = target[pair.target];
      information = metric == Metric::kGicp ? between_discs(n, motion.rotated(source[pair.source]))
                                            : outer(n);
      if (target.shape(pair.target) == kNoSurface) trust = kOffSurface;
    }
    const T cost = dot(r, information.times(r)), w = trust * robust_weight(cost, squared_scale);
    if (!is_finite(w) || !is_finite(cost)) return;
    if (metric == Metric::kPlane) {
      add_along(sums, pair, n, w);
    } else {
      add_weighted(sums, pair, information, w);
    }
    if (plane_normal && metric != Metric::kPoint) add_along(sums, pair, *plane_normal, w);
    add_mass(sums, pair.offset, w);
  }
};

}  // namespace detail

void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums) {
  with_real(partners.moved.coordinates.type, [&]<class T>(T) {
    const detail::AddPair<T> adder{detail::NormalsOf<T>(partners.normals),
                                   detail::NormalsOf<T>(partners.target_normals),
                                   detail::Rigid<T>::of(partners.motion),
                                   static_cast<const Point<T>*>(partners.plane_normal),
                                   metric,
                                   T(scale * scale)};
    detail::sum_in_runs<T>(exec, partners, adder, runs, static_cast<PairSums<T>*>(sums));
  });
}

}  // namespace vx
