// A Camera as kernels take it.
#pragma once

#include "volume/voxels.hpp"

namespace vx::detail {

// Marks the colour word of a pixel that is next to one that is over the truncation nearer.
constexpr int kBesideNearer = 1 << 30;

struct Pinhole {
  Vector position, to_u, to_v, to_z, unprojection[3];
  int rows, columns;
  int tile_rows, tile_columns;

  explicit Pinhole(const Camera& camera)
      : position(vector_of(&camera.position[0])),
        to_u(vector_of(&camera.projection[0])),
        to_v(vector_of(&camera.projection[3])),
        to_z(vector_of(&camera.projection[6])),
        unprojection{vector_of(&camera.unprojection[0]), vector_of(&camera.unprojection[3]),
                     vector_of(&camera.unprojection[6])},
        rows(camera.rows),
        columns(camera.columns),
        tile_rows(int(ceil_div(rows, kDepthTile))),
        tile_columns(int(ceil_div(columns, kDepthTile))) {}

  VX_FN Index tiles() const { return Index{tile_rows} * tile_columns; }
  VX_FN int padded_columns() const { return tile_columns * kDepthTile; }

  // The offset from the position to the point at (u, v) whose depth is 1.
  template <class Real>
  VX_FN Point<Real> ray(const Real& u, const Real& v) const {
    const auto along = [&](Vector row) { return u * row.x + v * row.y + row.z; };
    return {along(unprojection[0]), along(unprojection[1]), along(unprojection[2])};
  }

  // Where a pixel is in the padded image that invert_depths writes.
  VX_FN int inverse_pitch() const { return padded_columns() + 2; }
  VX_FN Index inverse_index(int row, int column) const {
    return Index{row + 1} * inverse_pitch() + column + 1;
  }
};

// For a vector of lanes, and one that is the same in all lanes.
template <int N>
VX_FN Point<Lanes<float, N>> in_lanes(Vector v) {
  return {v.x, v.y, v.z};
}

}  // namespace vx::detail
