// Marching cubes: the vertices and the triangles, in the places that the counts gave them.
#include "primitives/loops.hpp"
#include "volume/layers.hpp"

namespace vx {
namespace detail {

// The voxels in and just around one block.
struct VoxelsAround {
  const Volume& volume;
  int min_weight;
  Row rows[27];

  VX_FN VoxelsAround(const Volume& whole, const SurfaceBlocks& surface, Index block)
      : volume(whole), min_weight(surface.min_weight) {
    VX_UNROLL for (int i = 0; i < 27; ++i) {
      const Row place = surface.neighbors[27 * block + i];
      rows[i] = place < surface.count ? surface.rows[place] : kNoRow;
    }
  }

  // Negative where there is no block.
  VX_FN Index place(Triple at) const {
    const Row row = rows[neighbor_number(block_of(at.x), block_of(at.y), block_of(at.z))];
    return Index{row} * kBlockVoxels +
           voxel_index(within_block(at.x), within_block(at.y), within_block(at.z));
  }

  VX_FN bool is_measured(int32_t voxel) const {
    return weight_of(voxel) >= min_weight && !volume.is_far(voxel);
  }

  // The change of the distance per voxel along `axis`, in steps, at a voxel whose own step is
  // given. It is a central difference, or a one-sided one where a neighbour has no distance.
  VX_FN float slope(Triple at, int own, Triple axis) const {
    const Index ahead = place(plus(at, axis)), behind = place(minus(at, axis));
    const int32_t next = volume.voxels[greater(ahead, 0)],
                  previous = volume.voxels[greater(behind, 0)];
    const bool has_next = ahead >= 0 && is_measured(next);
    const bool has_previous = behind >= 0 && is_measured(previous);
    const int rise =
        choose(has_next, step_of(next), own) - choose(has_previous, step_of(previous), own);
    return float(rise * (2 - (has_next & has_previous))) / 2;
  }
};

template <class T>
struct VertexWriter {
  Volume volume;
  SurfaceBlocks surface;
  Point<T> voxel_sides;
  MeshArrays out;

  VX_DEVICE void write_layer(Index number) const {
    Index vertex = surface.starts[number];
    if (vertex == surface.starts[number + 1]) return;
    const LayerBits& layer = static_cast<const LayerBits*>(surface.layers)[number];
    const VoxelsAround around(volume, surface, number / kBlockSide);
    Point<T> corner{0, 0, 0};
    if constexpr (sizeof(T) == 8) {
      const int64_t* const key = volume.key_of(around.rows[kOwnBlock]);
      corner = {T(key[0] * kBlockSide), T(key[1] * kBlockSide), T(key[2] * kBlockSide)};
    }
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      for_each_bit(layer.edges[axis], [&](int bit) {
        const Triple start{bit % kBlockSide, bit / kBlockSide, int(number % kBlockSide)};
        write(vertex++, around, corner, start, axis);
      });
    }
  }

  VX_DEVICE void write(Index vertex, const VoxelsAround& around, Point<T> corner, Triple start,
                       int axis) const {
    const auto unit_along = [](int which) { return Triple{which == 0, which == 1, which == 2}; };
    const Triple end = plus(start, unit_along(axis));
    const Index places[2] = {around.place(start), around.place(end)};
    const int32_t voxels[2] = {volume.voxels[places[0]], volume.voxels[places[1]]};
    const int first = step_of(voxels[0]), second = step_of(voxels[1]);
    const float share = (kZeroStep - float(first)) / float(second - first);

    const auto position = [&](int which, T block, int voxel, T side) {
      return (block + T(float(voxel) + 0.5f + (which == axis ? share : 0))) * side;
    };
    out.vertices.as<Point<T>>()[vertex] = {position(0, corner.x, start.x, voxel_sides.x),
                                           position(1, corner.y, start.y, voxel_sides.y),
                                           position(2, corner.z, start.z, voxel_sides.z)};

    const auto slope = [&](int which) {
      if (which == axis) return float(second - first);
      const float at_start = around.slope(start, first, unit_along(which));
      return at_start + (around.slope(end, second, unit_along(which)) - at_start) * share;
    };
    reinterpret_cast<Vector*>(out.normals)[vertex] = unit(Vector{slope(0), slope(1), slope(2)});

    if (!out.colors) return;
    ColorBlend<1> blend;
    blend.add(volume.colors[places[0]], 1 - share);
    blend.add(volume.colors[places[1]], share);
    write_rgb(blend.bytes().first(), out.colors + 3 * vertex);
  }
};

template <class T>
void write_vertices(Executor& exec, VertexWriter<T> writer) {
  for_each_heavy<T>(
      exec, writer.surface.count * kBlockSide, VX_KERNEL(Index i) { writer.write_layer(i); });
}

VX_DEVICE void write_faces(const SurfaceBlocks& surface, Index number, Row* faces) {
  const Surroundings around(surface, number);
  const uint64_t cubes = around.layers[number].cubes;
  if (cubes == 0) return;
  const Corners negative = negative_corners(around);
  Index reached[8];  // the layers that the cubes' corners may be in, numbered as corners are
  VX_UNROLL for (int c = 0; c < 8; ++c) reached[c] = around.number(c & 1, c >> 1 & 1, c >> 2);

  const Index* const face_starts = surface.starts + surface.count * kBlockSide;
  Row* next = faces + 3 * (face_starts[number] - face_starts[0]);
  for_each_bit(cubes, [&](int cube) {
    const uint8_t* const triangles = surface.cases + negative.of_cube(cube) * kCaseBytes;
    const auto vertex_on = [&](int edge) {
      const int axis = edge >> 3;
      const int x = cube % kBlockSide + (edge & 1), y = cube / kBlockSide + (edge >> 1 & 1);
      const Index owner = reached[block_of(x) | block_of(y) << 1 | (edge & 4)];
      const LayerBits& layer = around.layers[owner];
      const uint64_t below = (uint64_t{1} << voxel_index(within_block(x), within_block(y), 0)) - 1;
      return Row(surface.starts[owner]) + layer.earlier[axis] +
             count_bits(layer.edges[axis] & below);
    };
    const int count = triangles[0];
    VX_KEEP_LOOP for (int i = 0; i < count; ++i) {
      VX_UNROLL for (int j = 0; j < 3; ++j)* next++ = vertex_on(triangles[1 + 3 * i + j]);
    }
  });
}

}  // namespace detail

void write_mesh(Executor& exec, StoredVolume volume, SurfaceBlocks surface,
                std::array<double, 3> voxel_sides, MeshArrays out) {
  with_real(out.vertices.type, [&]<class T>(T) {
    const Point<T> sides{T(voxel_sides[0]), T(voxel_sides[1]), T(voxel_sides[2])};
    detail::write_vertices<T>(exec, {detail::Volume(volume), surface, sides, out});
  });
  Row* const faces = out.faces;
  for_each_scalar(
      exec, surface.count * kBlockSide,
      VX_KERNEL(Index i) { detail::write_faces(surface, i, faces); });
}

}  // namespace vx
