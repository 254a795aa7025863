#pragma once

#include "backend/launch.hpp"
#include "voxel/voxel.hpp"

namespace vx {

template <class T>
struct Cells {
  T size[3], origin[3];

  explicit Cells(const Lattice& lattice) {
    for (int axis = 0; axis < 3; ++axis) {
      size[axis] = static_cast<T>(lattice.size[axis]);
      origin[axis] = static_cast<T>(lattice.origin[axis]);
    }
  }

  // A true division, as NumPy's: multiplying by 1 / size moves points that lie on cell borders.
  VX_FN T along(int axis, T x) const { return round_down((x - origin[axis]) / size[axis]); }
  VX_FN Point<T> of(Point<T> p) const { return {along(0, p.x), along(1, p.y), along(2, p.z)}; }

  VX_FN static bool fits_key(T cell) { return cell >= T{-0x1p63f} && cell < T{0x1p63f}; }
};

}  // namespace vx
