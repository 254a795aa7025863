// The signed distance at given points.
#include "primitives/loops.hpp"
#include "volume/cell.hpp"

namespace vx {
namespace detail {

template <class T>
void sample(Executor& exec, Volume volume, Points<T> points, Index count, Point<T> scales,
            const int64_t* anchors, T voxel_size, T* distances) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        distances[i] = kNaN<T>;
        // A point may be far from the anchor, so its own block is the origin from here on.
        const Point<T> p = points[i];
        const T coordinates[3] = {p.x * scales.x, p.y * scales.y, p.z * scales.z};
        int64_t key[3];
        float within[3];
        VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
          const T block = round_down(coordinates[axis] / kBlockSide);
          if (!(magnitude(block) < T{0x1p60f})) return;
          key[axis] = (anchors ? anchors[3 * i + axis] : volume.anchor[axis]) + int64_t(block);
          within[axis] = float(coordinates[axis] - block * kBlockSide);
        }
        BlockFinder<1> finder(volume, key);
        const Point<Lanes<int32_t, 1>> voxel{int(within[0]), int(within[1]), int(within[2])};
        const auto row = finder.rows_of(blocks_of(voxel), -1);
        if (row.first() == kNoRow || !voxels_at(volume, row, place_of(row, voxel)).any()) return;
        Cell<1> cell;
        cell.sample(finder, {within[0], within[1], within[2]}, -1);
        const float limit = volume.truncation;
        distances[i] = lesser(greater(cell.distance.first(), -limit), limit) * voxel_size;
      });
}

}  // namespace detail

void sample_distances(Executor& exec, StoredVolume volume, PointArray points,
                      std::array<double, 3> scales, const int64_t* anchors, double voxel_size,
                      void* distances) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::sample(exec, detail::Volume(volume), points.as<T>(), points.batch.rows,
                   Point<T>{T(scales[0]), T(scales[1]), T(scales[2])}, anchors, T(voxel_size),
                   static_cast<T*>(distances));
  });
}

}  // namespace vx
