// Whether a neighbourhood's normal is that of a surface.
#pragma once

#include "analysis/eigen.hpp"

namespace vx::detail {

// A lidar's ring is a line, and where it turns a corner it is an L. The normal of either belongs to
// the scan pattern, which moves with the sensor, so two sweeps agree on it at a wrong pose. An L's
// second eigenvalue is at most a quarter of its first. In a 2-D scan a wall is a thin line.
template <class T>
VX_FN bool samples_a_surface(T greatest, T middle, T least, bool planar) {
  return greatest > 0 && (planar ? least <= T(0.15f) * middle : middle >= T(0.25f) * greatest);
}

}  // namespace vx::detail
