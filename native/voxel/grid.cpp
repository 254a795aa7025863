#include "hash/batches.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

// Computes the keys of points.
template <class T>
struct Keyed {
  static constexpr int kMostColumns = 4;
  Points<T> points;
  Splits batch;
  Cells<T> cells;

  Keyed(PointArray array, Lattice lattice)
      : points(array.as<T>()), batch(array.batch), cells(lattice) {}

  VX_FN int columns() const { return points.dims + (batch.starts != nullptr); }

  // Writes a key of columns() numbers. For a point that no voxel can hold, it writes zeros and
  // returns false.
  VX_DEVICE bool write(Index row, int64_t* key) const {
    const Point<T> cell = cells.of(points[row]);
    const bool valid = cells.fits_key(cell.x) && cells.fits_key(cell.y) && cells.fits_key(cell.z);
    if (batch.starts) *key++ = batch.cloud_of(row);
    key[0] = valid ? static_cast<int64_t>(cell.x) : 0;
    key[1] = valid ? static_cast<int64_t>(cell.y) : 0;
    if (points.dims == 3) key[2] = valid ? static_cast<int64_t>(cell.z) : 0;
    return valid;
  }
};

template <class T>
void write_keys(Executor& exec, Keyed<T> keyed, Indices rows, Index count, int64_t* keys,
                uint8_t* valid) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const bool has_key = keyed.write(rows[i], keys + i * keyed.columns());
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
void locate_points(Executor& exec, TableView table, Keyed<T> keyed, Row* voxels) {
  for_each_scalar(
      exec, keyed.batch.rows, VX_KERNEL(Index i) {
        int64_t key[Keyed<T>::kMostColumns];
        voxels[i] = keyed.write(i, key) ? find_row(table, key) : kNoRow;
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

}  // namespace detail

void voxel_keys(Executor& exec, PointArray points, Indices rows, Index count, Lattice lattice,
                int64_t* keys, uint8_t* valid) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::write_keys(exec, detail::Keyed<T>(points, lattice), rows, count, keys, valid);
  });
}

void voxel_centers(Executor& exec, const int64_t* keys, Lattice lattice, PointArray centers) {
  with_real(centers.coordinates.type, [&]<class T>(T) {
    detail::write_centers(exec, keys, centers.batch.rows, centers.dims, Cells<T>(lattice),
                          centers.coordinates.as<T>());
  });
}

void locate(Executor& exec, TableView table, PointArray points, Lattice lattice, Row* voxels) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::locate_points(exec, table, detail::Keyed<T>(points, lattice), voxels);
  });
}

void centroid_distances(Executor& exec, PointArray points, const Row* inverse,
                        const void* centroids, void* distances) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    const Points<T> middles{static_cast<const T*>(centroids), points.dims};
    detail::measure_offsets(exec, points.as<T>(), points.batch.rows, inverse, middles,
                            static_cast<T*>(distances));
  });
}

}  // namespace vx
