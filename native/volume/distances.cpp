// The signed distance at given points.
#include "primitives/loops.hpp"
#include "volume/cell.hpp"
#include "volume/placement.hpp"

namespace vx {
namespace detail {

template <class T>
void sample(Executor& exec, Volume volume, Points<T> points, Index count, Localizer<T> localizer,
            T voxel_size, T* distances) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        distances[i] = kNaN<T>;
        // A point may be far from the anchor, so its own block is the origin from here on.
        const Point<T> local = localizer.local(points[i]);
        const T coordinates[3] = {local.x, local.y, local.z};
        int64_t key[3];
        float within[3];
        VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
          const T block = round_down(coordinates[axis] / kBlockSide);
          if (!(magnitude(block) < T{0x1p60f})) return;
          key[axis] = volume.anchor[axis] + int64_t(block);
          within[axis] = float(coordinates[axis] - block * kBlockSide);
        }
        BlockFinder finder{volume, key};
        const Triple voxel{int(within[0]), int(within[1]), int(within[2])};
        const Row row = finder.row_of_voxel(voxel);
        if (row == kNoRow || volume.voxels[place_of(row, voxel)] == 0) return;
        const float distance = Cell(finder, {within[0], within[1], within[2]}).distance;
        distances[i] =
            lesser(greater(distance, -volume.truncation), volume.truncation) * voxel_size;
      });
}

}  // namespace detail

void sample_distances(Executor& exec, StoredVolume volume, PointArray points, Placement placement,
                      double voxel_size, void* distances) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::sample(exec, detail::Volume(volume), points.as<T>(), points.batch.rows,
                   detail::Localizer<T>(placement), T(voxel_size), static_cast<T*>(distances));
  });
}

}  // namespace vx
