// The eigenvalues of a symmetric 3 x 3 matrix, and the vector of the least.
//
// A closed form for all three loses half the digits of two that are close, as on a plane or a line.
// But one always stands apart. That one comes from the cubic, and the other two from a 2 x 2
// problem in the plane across its vector. Only arithmetic and square roots are used, so all devices
// agree.
#pragma once

#include "backend/launch.hpp"
#include "primitives/points.hpp"

namespace vx::detail {

template <class T>
VX_FN T dot(Point<T> a, Point<T> b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
VX_FN Point<T> cross(Point<T> a, Point<T> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class T>
VX_FN Point<T> plus(Point<T> a, Point<T> b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z};
}

template <class T>
VX_FN Point<T> minus(Point<T> a, Point<T> b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}

template <class T>
VX_FN Point<T> scaled(Point<T> a, T factor) {
  return {a.x * factor, a.y * factor, a.z * factor};
}

template <class To, class From>
VX_FN Point<To> cast_to(Point<From> a) {
  return {To(a.x), To(a.y), To(a.z)};
}

template <class T>
VX_FN Point<T> unit(Point<T> a) {
  return scaled(a, 1 / square_root(dot(a, a)));
}

template <class T>
VX_FN Point<T> longer(Point<T> a, Point<T> b) {
  return dot(a, a) < dot(b, b) ? b : a;
}

template <class T>
struct Symmetric {
  T xx, yy, zz, xy, xz, yz;

  VX_FN Point<T> x() const { return {xx, xy, xz}; }
  VX_FN Point<T> y() const { return {xy, yy, yz}; }
  VX_FN Point<T> z() const { return {xz, yz, zz}; }
  VX_FN Point<T> times(Point<T> v) const { return {dot(x(), v), dot(y(), v), dot(z(), v)}; }
  VX_FN Symmetric less(T diagonal) const {
    return {xx - diagonal, yy - diagonal, zz - diagonal, xy, xz, yz};
  }
  VX_FN Symmetric over(T divisor) const {
    const T f = 1 / divisor;
    return {xx * f, yy * f, zz * f, xy * f, xz * f, yz * f};
  }
};

template <class T>
struct Eigen {
  T greatest, middle, least;  // none is negative
  Point<T> vector;
};

// Of the directions across a line, the one nearest to z; or to y, if the line is upright.
template <class T>
VX_FN Point<T> across_line(Point<T> line) {
  const bool is_upright = line.x * line.x + line.y * line.y < T{1e-6};
  const Point<T> toward = is_upright ? Point<T>{0, 1, 0} : Point<T>{0, 0, 1};
  return unit(cross(line, cross(toward, line)));
}

// For a matrix without negative eigenvalues, but by rounding.
template <class T>
VX_FN Eigen<T> eigen_of(Symmetric<T> given) {
  const T trace = given.xx + given.yy + given.zz;
  if (!(trace >= std::numeric_limits<T>::min())) return {0, 0, 0, {0, 0, 1}};
  const Symmetric<T> a = given.over(trace), centred = a.less(T{1} / 3);
  const T spread = square_root((dot(centred.x(), centred.x()) + dot(centred.y(), centred.y()) +
                                dot(centred.z(), centred.z())) /
                               6);
  if (spread <= 4 * std::numeric_limits<T>::epsilon())
    return {trace / 3, trace / 3, trace / 3, {0, 0, 1}};

  // Its eigenvalues are the roots of t^3 - 3t = det. The one apart is between 1.73 and 2 from zero.
  const Symmetric<T> b = centred.over(spread);
  const T det = dot(b.x(), cross(b.y(), b.z())), size = det < 0 ? -det : det;
  T root = T{1.7321f} + size * (T{0.1644f} - T{0.0153f} * size);
  VX_UNROLL for (int step = 0; step < (sizeof(T) == 8 ? 3 : 2); ++step) {
    root -= (root * (root * root - 3) - size) / (3 * (root * root - 1));
  }
  const Symmetric<T> singular = b.less(det < 0 ? -root : root);
  const Point<T> v =
      unit(longer(longer(cross(singular.x(), singular.y()), cross(singular.x(), singular.z())),
                  cross(singular.y(), singular.z())));

  const Point<T> u = unit(longer(Point<T>{-v.z, 0, v.x}, Point<T>{0, v.z, -v.y})), w = cross(v, u);
  const T uu = dot(u, a.times(u)), uw = dot(w, a.times(u)), ww = dot(w, a.times(w));
  const T mean = (uu + ww) / 2, half = (uu - ww) / 2, gap = square_root(half * half + uw * uw);
  const T apart = greater(dot(v, a.times(v)), 0) * trace;
  const T high = greater(mean + gap, 0) * trace, low = greater(mean - gap, 0) * trace;
  if (det < 0) return {high, low, lesser(apart, low), v};
  // On a line, rounding would choose the vector, and so would the order of the sums.
  if (high < 16 * std::numeric_limits<T>::epsilon() * trace) {
    return {apart, high, low, across_line(v)};
  }
  const T along_u = half > 0 ? -uw : gap - half, along_w = half > 0 ? half + gap : -uw;
  const Point<T> least{u.x * along_u + w.x * along_w, u.y * along_u + w.y * along_w,
                       u.z * along_u + w.z * along_w};
  return {greater(apart, high), high, low,
          gap > std::numeric_limits<T>::epsilon() / 1024 ? unit(least) : w};
}

}  // namespace vx::detail
