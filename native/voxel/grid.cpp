#include "hash/lookup.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

// False for a point that no voxel can hold, whose key is then zero.
template <class T>
VX_FN bool key_of(const Cells<T>& cells, Point<T> p, int64_t* key) {
  const Point<T> cell = cells.of(p);
  const bool valid = cells.fits_key(cell.x) && cells.fits_key(cell.y) && cells.fits_key(cell.z);
  key[0] = valid ? static_cast<int64_t>(cell.x) : 0;
  key[1] = valid ? static_cast<int64_t>(cell.y) : 0;
  key[2] = valid ? static_cast<int64_t>(cell.z) : 0;
  return valid;
}

template <class T>
void write_keys(Executor& exec, Points<T> points, Indices rows, Index count, Cells<T> cells,
                int64_t* keys, uint8_t* valid) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        int64_t key[3];
        const bool has_key = key_of(cells, points[rows[i]], key);
        VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
          if (axis < points.dims) keys[i * points.dims + axis] = key[axis];
        }
        if (valid) valid[i] = has_key;
      });
}

template <class T>
void write_centers(Executor& exec, const int64_t* keys, Index count, int dims, Cells<T> cells,
                   T* centers) {
  for_each_cell(
      exec, count, dims, VX_KERNEL(Index voxel, Index axis) {
        const Index at = voxel * dims + axis;
        centers[at] = (static_cast<T>(keys[at]) + T{0.5f}) * cells.size[axis] + cells.origin[axis];
      });
}

template <class T>
void locate_points(Executor& exec, TableView table, Points<T> points, Index count, Cells<T> cells,
                   Row* voxels) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        int64_t key[3];
        voxels[i] = key_of(cells, points[i], key) ? find_row(table, key) : kNoRow;
      });
}

template <class T>
void measure_offsets(Executor& exec, Points<T> points, Index count, const Row* inverse,
                     Points<T> centroids, T* distances) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = points[i], c = inverse[i] < 0 ? p : centroids[inverse[i]];
        distances[i] = squared_length(p.x - c.x, p.y - c.y, p.z - c.z);
      });
}

template <class T>
void mark_best(Executor& exec, const T* scores, const Row* inverse, Index count, const T* best,
               Row* positions) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        // Not an equality, so that a voxel whose best is NaN still has a choice.
        const bool beaten =
            inverse[i] < 0 || scores[i] < best[inverse[i]] || scores[i] > best[inverse[i]];
        positions[i] = beaten ? kLastRow : static_cast<Row>(i);
      });
}

}  // namespace detail

void voxel_keys(Executor& exec, PointArray points, Indices rows, Index count, Lattice lattice,
                int64_t* keys, uint8_t* valid) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::write_keys(exec, points.as<T>(), rows, count, Cells<T>(lattice), keys, valid);
  });
}

void voxel_centers(Executor& exec, const int64_t* keys, Lattice lattice, PointArray centers) {
  with_real(centers.coordinates.type, [&]<class T>(T) {
    detail::write_centers(exec, keys, centers.count, centers.dims, Cells<T>(lattice),
                          centers.coordinates.as<T>());
  });
}

void locate(Executor& exec, TableView table, PointArray points, Lattice lattice, Row* voxels) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::locate_points(exec, table, points.as<T>(), points.count, Cells<T>(lattice), voxels);
  });
}

void adjacent_voxels(Executor& exec, TableView table, Index count, const int8_t* offsets,
                     int directions, Row* voxels) {
  const int dims = table.format.columns;
  const auto* const keys = static_cast<const int64_t*>(table.keys);
  for_each_cell(
      exec, count, directions, VX_KERNEL(Index voxel, Index direction) {
        int64_t key[3] = {};
        bool exists = true;
        for (int axis = 0; axis < dims; ++axis) {
          const int64_t own = keys[voxel * dims + axis], step = offsets[direction * dims + axis];
          exists &= step >= 0 || own != INT64_MIN;  // no float floors to INT64_MAX
          key[axis] = exists ? own + step : 0;
        }
        voxels[voxel * directions + direction] = exists ? find_row(table, key) : kNoRow;
      });
}

void centroid_distances(Executor& exec, PointArray points, const Row* inverse,
                        const void* centroids, void* distances) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    const Points<T> middles{static_cast<const T*>(centroids), points.dims};
    detail::measure_offsets(exec, points.as<T>(), points.count, inverse, middles,
                            static_cast<T*>(distances));
  });
}

void best_positions(Executor& exec, Typed scores, const Row* inverse, Index count, const void* best,
                    Row* positions) {
  with_real(scores.type, [&]<class T>(T) {
    detail::mark_best(exec, scores.as<T>(), inverse, count, static_cast<const T*>(best), positions);
  });
}

}  // namespace vx
