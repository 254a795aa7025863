// From points to the grid of lowest points.
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/roles.hpp"
#include "survey/ground_cells.hpp"

namespace vx {
namespace detail {

template <class T>
Index crop_typed(Executor& exec, Points<T> points, const uint8_t* roles, const Row* rows,
                 Index count, int axis, T low, T high, Row* kept, T* box) {
  const Index total = compact(
      exec, count, kept, VX_KERNEL(Index i)->bool {
        const Index row = rows ? rows[i] : i;
        const T along = points.data[row * points.dims + axis];
        return (roles[row] & kCandidateRole) && low <= along && along < high;
      });
  if (total == 0) return 0;
  if (rows) for_each(exec, total, VX_KERNEL(Index i) { kept[i] = rows[kept[i]]; });
  const Scratch<SharedBox<T>> memory(exec, 1);
  SharedBox<T>* const shared = memory.get();
  bounding_boxes(exec, points, Indices{kept, false}, total, Segments{1, nullptr}, shared);
  for_each(
      exec, 2, VX_KERNEL(Index side) {
        box[side] = shared->low(int(side));
        box[2 + side] = shared->high(int(side));
      });
  return total;
}

template <class T>
struct TypedGridAxis {
  T origin, start, low, high, cell, last;

  TypedGridAxis(GridAxis axis, double edge, Index cells)
      : origin(T(axis.origin)),
        start(T(axis.start)),
        low(T(axis.low)),
        high(T(axis.high)),
        cell(T(edge)),
        last(T(cells - kGridMargin - 1)) {}

  VX_FN bool judges(T coordinate) const { return low <= coordinate && coordinate < high; }

  // Returns the position in 256ths of a cell. Rounding to the nearest keeps it independent of the
  // choice of origin.
  VX_FN Index position(T coordinate) const {
    return Index(lesser((coordinate - origin) / cell + start, last) * kPlaces + T(0.5));
  }
};

// The key has the height in its high bits and the place in its low ones, so the least key is the
// same point whatever the order of the rows.
using LowestKey = uint64_t;
inline constexpr LowestKey kNoLowest = ~LowestKey{0};

template <class T>
void locate_points(Executor& exec, Points<T> points, const uint8_t* roles, const Row* rows,
                   Index count, GridFrame frame, GroundGrid grid, LowestKey* keys,
                   GridPoint* located) {
  const TypedGridAxis<T> across(frame.x, frame.cell, grid.columns);
  const TypedGridAxis<T> along(frame.y, frame.cell, grid.rows);
  const T cell_height = T(frame.cell_height), highest = T(1e15);  // whose square float32 holds
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Index row = rows ? rows[i] : i;
        located[i].cell = kNoRow;
        if (!(roles[row] & kCandidateRole)) return;
        const Point<T> p = points[row];
        const Index x = across.position(p.x), y = along.position(p.y);
        const Row cell = Row(y / kPlaces * grid.columns + x / kPlaces);
        const uint32_t place = uint32_t(y % kPlaces * kPlaces + x % kPlaces);
        const float height = float(greater(lesser(p.z / cell_height, highest), -highest));
        const LowestKey key = LowestKey{SharedBox<float>::encode(height)} << 32 | place;
        if (key < atomic_load(keys + cell)) atomic_min(keys + cell, key);
        if (across.judges(p.x) && along.judges(p.y)) located[i] = {cell, place, height};
      });
}

}  // namespace detail

Index crop_candidates(Executor& exec, PointArray points, const uint8_t* roles, const Row* rows,
                      Index count, int axis, double low, double high, Row* kept, void* box) {
  return with_real(points.coordinates.type, [&]<class T>(T) {
    return detail::crop_typed(exec, points.as<T>(), roles, rows, count, axis, T(low), T(high), kept,
                              static_cast<T*>(box));
  });
}

void find_lowest_points(Executor& exec, PointArray points, const uint8_t* roles, const Row* rows,
                        Index count, GridFrame frame, GroundGrid grid, GridPoint* located) {
  const Scratch<detail::LowestKey> memory(exec, grid.size());
  detail::LowestKey* const keys = memory.get();
  fill_bytes(exec, keys, 0xff, grid.size() * sizeof *keys);
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::locate_points(exec, points.as<T>(), roles, rows, count, frame, grid, keys, located);
  });
  for_each(
      exec, grid.size(), VX_KERNEL(Index cell) {
        const detail::LowestKey key = keys[cell];
        const bool empty = key == detail::kNoLowest;
        const float height = SharedBox<float>::decode(uint32_t(key >> 32));
        grid.heights[cell] = empty ? kInfinity<float> : height;
        grid.places[cell] = uint16_t(key);
        grid.states[cell] = empty ? 0 : kBareCell;
      });
}

Index count_cells(Executor& exec, GroundGrid grid, int among) {
  return Compaction(exec, grid.size(), detail::HasState{grid.states, among}).total();
}

}  // namespace vx
