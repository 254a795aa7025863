#pragma once

#include "analysis/eigen.hpp"
#include "mapping/registration.hpp"

namespace vx::detail {

template <class T>
Point<T> point_of(const double* at) {
  return {T(at[0]), T(at[1]), T(at[2])};
}

// A Motion as kernels take it.
template <class T>
struct Rigid {
  Point<T> rows[3], translation;

  static Rigid of(const Motion& motion) {
    const double* const rotation = motion.rotation.data();
    return {{point_of<T>(rotation), point_of<T>(rotation + 3), point_of<T>(rotation + 6)},
            point_of<T>(motion.translation.data())};
  }

  VX_FN Point<T> rotated(Point<T> p) const {
    return {dot(rows[0], p), dot(rows[1], p), dot(rows[2], p)};
  }
  VX_FN Point<T> moved(Point<T> p) const { return plus(rotated(p), translation); }
};

}  // namespace vx::detail
