// A Placement as kernels take it.
#pragma once

#include "volume/voxels.hpp"

namespace vx::detail {

// The anchor is a sum of two parts, since float32 may not hold it. Subtracting the first from a
// point that is near it is exact.
template <class T>
struct Localizer {
  T coarse[3], fine[3], scales[3];

  explicit Localizer(const Placement& placement) {
    for (int axis = 0; axis < 3; ++axis) {
      coarse[axis] = T(placement.anchor[axis]);
      fine[axis] = T(placement.anchor[axis] - coarse[axis]);
      scales[axis] = T(placement.scales[axis]);
    }
  }

  VX_FN T along(int axis, T x) const { return (x - coarse[axis] - fine[axis]) * scales[axis]; }
  VX_FN Point<T> local(Point<T> p) const { return {along(0, p.x), along(1, p.y), along(2, p.z)}; }
};

}  // namespace vx::detail
