// The cloud's bounding box nearly always has under 2^32 voxels, so each has a 32-bit code. Such a
// code fits in a slot in place of a fingerprint, so numbering the voxels reads only the slots.
//
// A code counts bricks of 2 x 2 x 2 voxels, and then the voxel within its brick. On a GPU a brick's
// slots lie together, so that a surface fetches fewer cache lines.
#include <sstream>

#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

struct KeyBox {
  Index finite_points, clouds;
  int dims;
  int64_t low[3];
  uint64_t bricks[3];
  bool fits_int32;

  // This is computed and not stored, because a kernel that captures a double needs float64.
  double cells() const {
    return double(clouds << dims) * double(bricks[0]) * double(bricks[1]) * double(bricks[2]);
  }
};

// Throws an error that names the first point with the coordinate `x` on this axis.
template <class T>
void refuse_coordinate(Executor& exec, PointArray array, int axis, T x, T size) {
  const Scratch<Row> memory(exec, 1);
  Row* const first = memory.get();
  const Points<T> points = array.as<T>();
  fill(exec, {first, {'i', sizeof(Row)}}, kLastRow, 1);
  for_each_scalar(
      exec, array.batch.rows, VX_KERNEL(Index i) {
        const Point<T> p = points[i];
        if (p.finite() && (axis == 0 ? p.x : axis == 1 ? p.y : p.z) == x) atomic_min(first, i);
      });
  std::ostringstream message;
  message << "points[" << exec.read(first) << "] has " << "xyz"[axis] << " = " << x
          << ", whose key at voxel_size " << size << " is beyond int64. If that is no real "
          << "coordinate, drop the point or make it NaN; otherwise use larger voxels, or an origin "
          << "nearer to the points";
  throw std::invalid_argument(message.str());
}

// Keys rise with coordinates, so the bounding box's corners have the least and the greatest.
template <class T>
KeyBox key_box(Executor& exec, PointArray points, Cells<T> cells) {
  const Scratch<SharedBox<T>> memory(exec, 1);
  bounding_boxes(exec, points.as<T>(), {}, points.batch.rows, {1, nullptr}, memory.get());
  const SharedBox<T> box = exec.read(memory.get());
  KeyBox keys{
      static_cast<Index>(box.finite_points), points.batch.clouds, points.dims, {}, {1, 1, 1}, true};
  for (int axis = 0; axis < 3 && keys.finite_points > 0; ++axis) {
    const T low = cells.along(axis, box.low(axis)), high = cells.along(axis, box.high(axis));
    if (!cells.fits_key(low) || !cells.fits_key(high)) {
      const T x = cells.fits_key(low) ? box.high(axis) : box.low(axis);
      refuse_coordinate(exec, points, axis, x, cells.size[axis]);
    }
    keys.low[axis] = static_cast<int64_t>(low);
    keys.bricks[axis] = (uint64_t(static_cast<int64_t>(high)) - uint64_t(keys.low[axis])) / 2 + 1;
    keys.fits_int32 &= low >= -0x1p31 && high < 0x1p31;
  }
  return keys;
}

template <class T, class Code>
Index number_by_codes(Executor& exec, PointArray array, Cells<T> cells, KeyBox box, Row* inverse,
                      Row* firsts) {
  const Scratch<Code> memory(exec, array.batch.rows);
  Code* const codes = memory.get();
  const Points<T> points = array.as<T>();
  if (box.clouds > 1) number_clouds(exec, array.batch, inverse);
  for_each(
      exec, array.batch.rows, VX_KERNEL(Index i) {
        const Point<T> p = points[i], cell = cells.of(p);
        const bool finite = p.finite();
        const auto offset = [&](T key, int axis) {
          return Code(static_cast<std::make_signed_t<Code>>(finite ? key : 0)) -
                 Code(box.low[axis]);
        };
        const Code cloud = box.clouds > 1 ? inverse[i] : 0;
        const Code x = offset(cell.x, 0), y = offset(cell.y, 1), z = offset(cell.z, 2);
        const Code slice = cloud * Code(box.bricks[0]) + x / 2;
        const Code brick = (slice * Code(box.bricks[1]) + y / 2) * Code(box.bricks[2]) + z / 2;
        codes[i] = brick << box.dims | z % 2 * 4 | y % 2 * 2 | x % 2;
        inverse[i] = finite ? kNoRow : kLastRow;
      });
  const Index most = static_cast<Index>(lesser(box.cells(), box.finite_points));
  // A CPU prefetches its slots anyway, and bricks would only lengthen its searches.
  const HashKind hash = sizeof(Code) == 4 && !exec.cpu_schedule() ? kBrickHash : HashKind::kDefault;
  return number_distinct(exec, {1, sizeof(Code), hash}, codes, array.batch.rows, most, inverse,
                         firsts);
}

template <class T>
Index number_by_keys(Executor& exec, PointArray array, Lattice lattice, Row* inverse, Row* firsts) {
  const int columns = array.dims + (array.batch.starts != nullptr);
  const Scratch<int64_t> keys(exec, array.batch.rows * columns);
  voxel_keys(exec, array, {}, array.batch.rows, lattice, keys.get(), nullptr);
  const Points<T> points = array.as<T>();
  for_each(
      exec, array.batch.rows,
      VX_KERNEL(Index i) { inverse[i] = points[i].finite() ? kNoRow : kLastRow; });
  return number_distinct(exec, {columns, 8, HashKind::kDefault}, keys.get(), array.batch.rows,
                         array.batch.rows, inverse, firsts);
}

}  // namespace detail

std::pair<Index, Index> number_voxels(Executor& exec, PointArray points, Lattice lattice,
                                      Row* inverse, Row* firsts) {
  return with_real(points.coordinates.type, [&]<class T>(T) {
    const Cells<T> cells(lattice);
    const detail::KeyBox box = detail::key_box(exec, points, cells);
    const Index voxels =
        box.fits_int32 && box.cells() <= 0x1p32
            ? detail::number_by_codes<T, uint32_t>(exec, points, cells, box, inverse, firsts)
        : box.cells() < 0x1p63
            ? detail::number_by_codes<T, uint64_t>(exec, points, cells, box, inverse, firsts)
            : detail::number_by_keys<T>(exec, points, lattice, inverse, firsts);
    return std::pair(voxels, box.finite_points);
  });
}

void check_key_range(Executor& exec, PointArray points, Lattice lattice) {
  with_real(points.coordinates.type,
            [&]<class T>(T) { detail::key_box(exec, points, Cells<T>(lattice)); });
}

}  // namespace vx
