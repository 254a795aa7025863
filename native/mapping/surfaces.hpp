// Whether a neighbourhood's normal is that of a surface.
#pragma once

#include "analysis/eigen.hpp"

namespace vx::detail {

enum Shape : uint8_t { kNoSurface, kRough, kFlat };

// A lidar's ring is a line, and where it turns a corner it is an L. The normal of either belongs to
// the scan pattern, which moves with the sensor, so two sweeps agree on it at a wrong pose. An L's
// second eigenvalue is at most a quarter of its first. In a 2-D scan a wall is a thin line.
template <class T>
VX_FN Shape shape_of(T greatest, T middle, T least, bool planar) {
  const bool flat = least <= T(0.15f) * middle;
  const bool surface = greatest > 0 && (planar ? flat : middle >= T(0.25f) * greatest);
  return !surface ? kNoSurface : flat ? kFlat : kRough;
}

}  // namespace vx::detail
