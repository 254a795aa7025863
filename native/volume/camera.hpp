// A Camera as kernels take it.
#pragma once

#include "volume/voxels.hpp"

namespace vx::detail {

// Marks the colour word of a pixel that is next to one that is over the truncation nearer.
constexpr int kBesideNearer = 1 << 30;

using Matrix = std::array<Point<double>, 3>;  // by rows

inline Matrix inverse_of(const Matrix& rows) {
  const auto a = cross(rows[1], rows[2]), b = cross(rows[2], rows[0]), c = cross(rows[0], rows[1]);
  const double scale = 1 / dot(rows[0], a);
  return {scaled({a.x, b.x, c.x}, scale), scaled({a.y, b.y, c.y}, scale),
          scaled({a.z, b.z, c.z}, scale)};
}

// Takes an offset from the camera to (u z, v z, z), where pixel (u, v) reaches to (u + 1, v + 1).
inline Matrix projection_of(const Camera& camera) {
  const auto &turn = camera.rotation, &lens = camera.intrinsics;
  // Recorded rotations are a little off, so the transpose would not quite undo one.
  const auto [x, y, z] = inverse_of(
      {{{turn[0], turn[1], turn[2]}, {turn[3], turn[4], turn[5]}, {turn[6], turn[7], turn[8]}}});
  return {plus(plus(scaled(x, lens[0]), scaled(y, lens[1])), scaled(z, lens[2] + 0.5)),
          plus(scaled(y, lens[4]), scaled(z, lens[5] + 0.5)), z};
}

struct Pinhole {
  Vector position, to_u, to_v, to_z, unprojection[3];
  int rows, columns;
  int tile_rows, tile_columns;

  explicit Pinhole(const Camera& camera)
      : position(vector_of(camera.position.data())),
        rows(camera.rows),
        columns(camera.columns),
        tile_rows(int(ceil_div(rows, kDepthTile))),
        tile_columns(int(ceil_div(columns, kDepthTile))) {
    const Matrix forward = projection_of(camera), back = inverse_of(forward);
    to_u = cast_to<float>(forward[0]);
    to_v = cast_to<float>(forward[1]);
    to_z = cast_to<float>(forward[2]);
    for (int axis = 0; axis < 3; ++axis) unprojection[axis] = cast_to<float>(back[axis]);
  }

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

// Writes the image of 1 / depth that count_frame_blocks describes.
void invert_depths(Executor& exec, DepthImage depth, float* inverse);

}  // namespace vx::detail
