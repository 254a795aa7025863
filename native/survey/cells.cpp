#include "primitives/loops.hpp"
#include "primitives/roles.hpp"
#include "survey/rasters.hpp"

namespace vx {
namespace detail {

template <class T>
struct CellAxis {
  const T* edges;
  Index cells;

  VX_FN bool holds(T x) const { return (edges[0] <= x) & (x < edges[cells]); }

  // A guess that is right but for rounding, which the edges then settle.
  VX_FN Index cell_of(T x, T cells_per_unit) const {
    Index cell = lesser(Index(lesser(T(cells), (x - edges[0]) * cells_per_unit)), cells - 1);
    while (x < edges[cell]) --cell;
    while (x >= edges[cell + 1]) ++cell;
    return cell;
  }
};

VX_FN bool is_nan(const void* values, int bytes, Index i) {
  if (bytes == 4) return (static_cast<const uint32_t*>(values)[i] << 1) > 0xff000000u;
  return (static_cast<const uint64_t*>(values)[i] << 1) > 0xffe0ull << 48;
}

template <class T>
void place_in_cells(Executor& exec, Points<T> points, Index count, CellEdges edges, T per_unit,
                    const uint8_t* roles, const void* values, int value_bytes, Typed numbers) {
  const CellAxis<T> across{static_cast<const T*>(edges.x), edges.columns};
  const CellAxis<T> up{static_cast<const T*>(edges.y), edges.rows};
  const Index columns = edges.columns, rows = edges.rows;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = points[i];
        Index number = columns * rows;
        if (across.holds(p.x) && up.holds(p.y) && (!roles || roles[i] & kUsableRole) &&
            !(values && is_nan(values, value_bytes, i))) {
          number = (rows - 1 - up.cell_of(p.y, per_unit)) * columns + across.cell_of(p.x, per_unit);
        }
        store_bits(numbers, i, number);
      });
}

template <class T>
void write_centres(Executor& exec, CellLattice lattice, Index first, Index count, T* places) {
  const T west = lattice.west, north = lattice.north, resolution = lattice.resolution;
  const uint32_t columns = lattice.columns;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const uint32_t cell = first + i, row = cell / columns, column = cell - row * columns;
        places[2 * i] = (west + T(column) + T(0.5f)) * resolution;
        places[2 * i + 1] = (north - T(row) - T(0.5f)) * resolution;
      });
}

// A coordinate in two parts, so that float32 can subtract it from one that is near.
template <class T>
struct SplitOrigin {
  T high, low;

  explicit SplitOrigin(double value) : high(value), low(value - high) {}
  VX_FN T offset_of(T x) const { return (x - high) - low; }
};

template <class T>
void blend_cells(Executor& exec, CellLattice lattice, const T* values, Points<T> points,
                 Index count, T slack, T* out) {
  const SplitOrigin<T> west(lattice.west * lattice.resolution);
  const SplitOrigin<T> north(lattice.north * lattice.resolution);
  const T resolution = lattice.resolution;
  const Index columns = lattice.columns, rows = lattice.rows;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const T x = west.offset_of(points[i].x) / resolution;
        const T y = -north.offset_of(points[i].y) / resolution;
        out[i] = kNaN<T>;
        if (!(-slack <= x && x <= columns + slack && -slack <= y && y <= rows + slack)) return;
        // The cells whose centres are to the north-west, and how far the point is beyond them.
        const T left = round_down(x - T(0.5f)), top = round_down(y - T(0.5f));
        const T east = x - T(0.5f) - left, south = y - T(0.5f) - top;
        T total = 0, weights = 0;
        bool is_in_a_cell = false;
        VX_UNROLL for (int corner = 0; corner < 4; ++corner) {
          const Index column = lesser(greater(Index(left) + corner % 2, 0), columns - 1);
          const Index row = lesser(greater(Index(top) + corner / 2, 0), rows - 1);
          const T along = corner % 2 ? east : 1 - east, down = corner / 2 ? south : 1 - south;
          const T value = values[row * columns + column];
          if (value != value || along * down == 0) continue;
          is_in_a_cell |= lesser(along, down) >= T(0.5f) - slack;
          total += along * down * value;
          weights += along * down;
        }
        if (is_in_a_cell) out[i] = total / weights;
      });
}

}  // namespace detail

void number_cells(Executor& exec, PointArray points, CellEdges edges, const uint8_t* roles,
                  const void* values, DType value_type, Typed numbers) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::place_in_cells(exec, points.as<T>(), points.batch.rows, edges, T(1 / edges.resolution),
                           roles, values, value_type.bytes, numbers);
  });
}

void mark_cells(Executor& exec, const Row* numbers, Index count, uint8_t* marks) {
  for_each_scalar(exec, count, VX_KERNEL(Index i) { marks[numbers[i]] = 1; });
}

void cell_centres(Executor& exec, CellLattice lattice, Index first, Index count, Typed places) {
  with_real(places.type, [&]<class T>(T) {
    detail::write_centres(exec, lattice, first, count, places.as<T>());
  });
}

void sample_cells(Executor& exec, CellLattice lattice, const void* values, PointArray points,
                  double slack, void* out) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::blend_cells(exec, lattice, static_cast<const T*>(values), points.as<T>(),
                        points.batch.rows, T(slack), static_cast<T*>(out));
  });
}

}  // namespace vx
