// Mending a grid of highest points.
#include "primitives/compact.hpp"
#include "survey/rasters.hpp"

namespace vx {
namespace detail {

template <class T>
struct Heights {
  const T* values;
  Index columns, rows;

  explicit Heights(HeightGrid grid)
      : values(grid.values.as<T>()), columns(grid.columns), rows(grid.rows) {}

  VX_FN bool has(Index row, Index column) const {
    return 0 <= row && row < rows && 0 <= column && column < columns;
  }
  VX_FN T operator()(Index row, Index column) const {
    return has(row, column) ? values[row * columns + column] : kNaN<T>;
  }
};

constexpr int kEnoughForMedian = 8, kMostForMedian = 32;

// The median of a cell and those around it, if that is above `floor`; else `own`.
template <class T>
VX_DEVICE T median_above(Heights<T> grid, Index row, Index column, int reach, T own, T floor) {
  T higher[kMostForMedian];  // ascending
  int count = 0, above = 0;
  for (int ring = 1; ring <= reach && count < kEnoughForMedian; ++ring) {
    for (int step = -ring; step < ring && count <= kMostForMedian - 4; ++step) {
      const T sides[4] = {grid(row - ring, column + step), grid(row + step, column + ring),
                          grid(row + ring, column - step), grid(row - step, column - ring)};
      for (const T value : sides) {
        count += value == value;
        if (!(value > floor)) continue;
        int at = above++;
        for (; at > 0 && higher[at - 1] > value; --at) higher[at] = higher[at - 1];
        higher[at] = value;
      }
    }
  }
  const int rank = (count + 1) / 2, below = count + 1 - above;
  return count >= 3 && rank >= below ? higher[rank - below] : own;
}

template <class T>
void raise_pits(Executor& exec, Heights<T> grid, const T* ceilings, int reach, T depth, T* out) {
  for_each_cell(
      exec, grid.rows, grid.columns, VX_KERNEL(Index row, Index column) {
        const Index cell = row * grid.columns + column;
        const T own = grid.values[cell], floor = own + depth;
        out[cell] = ceilings[cell] > floor
                        ? lesser(median_above(grid, row, column, reach, own, floor), ceilings[cell])
                        : own;
      });
}

// Along rows and then columns, a square's top is kept at its north-west cell. Two more passes take
// the least top among the squares that hold each cell. A square with no top, or that is not wholly
// in the grid, has NaN.
template <class T>
void close_by_squares(Executor& exec, Heights<T> grid, int side, T* out) {
  const Scratch<T> spare(exec, grid.rows * grid.columns);
  const T* from = grid.values;
  for (int pass = 0; pass < 4; ++pass) {
    T* const to = pass % 2 ? out : spare.get();
    const Index stride = pass % 2 ? grid.columns : 1, length = pass % 2 ? grid.rows : grid.columns;
    for_each_cell(
        exec, grid.rows, grid.columns, VX_KERNEL(Index row, Index column) {
          const Index cell = row * grid.columns + column, along = pass % 2 ? row : column;
          T best = pass < 2 ? -kInfinity<T> : kInfinity<T>;
          if (pass >= 2) {
            for (int i = 0; i < lesser(along + 1, side); ++i)
              best = lesser(best, from[cell - i * stride]);
          } else if (along + side <= length) {
            for (int i = 0; i < side; ++i) best = greater(best, from[cell + i * stride]);
          }
          to[cell] = best == -kInfinity<T> ? kNaN<T> : best;
        });
    from = to;
  }
}

template <class T>
Index compact_holes(Executor& exec, Heights<T> grid, bool rims, Row* cells) {
  return compact(
      exec, grid.rows * grid.columns, cells, VX_KERNEL(Index cell)->bool {
        const bool is_empty = grid.values[cell] != grid.values[cell];
        if (!rims || is_empty) return is_empty && !rims;
        const Index row = uint32_t(cell) / uint32_t(grid.columns),
                    column = cell - row * grid.columns;
        bool touches = false;
        VX_UNROLL for (int i = 0; i < 9; ++i) {
          const T value = grid(row + i / 3 - 1, column + i % 3 - 1);
          touches |= value != value;
        }
        return touches;
      });
}

template <class T>
void average_notches(Executor& exec, Heights<T> grid, T* out) {
  for_each_cell(
      exec, grid.rows, grid.columns, VX_KERNEL(Index row, Index column) {
        T& result = out[row * grid.columns + column];
        result = grid(row, column);
        if (result == result) return;
        T total = 0;
        int count = 0, possible = -1;
        for (int i = 0; i < 9; ++i) {
          const T value = grid(row + i / 3 - 1, column + i % 3 - 1);
          possible += grid.has(row + i / 3 - 1, column + i % 3 - 1);
          count += value == value;
          total += value == value ? value : 0;
        }
        if (2 * count > possible) result = total / T(count);
      });
}

template <class T>
void clamp_heights(Executor& exec, T* values, Index count, T sign, T least) {
  for_each(exec, count, VX_KERNEL(Index i) { values[i] = greater(sign * values[i], least); });
}

}  // namespace detail

void close_grid(Executor& exec, HeightGrid grid, int side, void* out) {
  with_real(grid.values.type, [&]<class T>(T) {
    detail::close_by_squares(exec, detail::Heights<T>(grid), side, static_cast<T*>(out));
  });
}

void close_pits(Executor& exec, HeightGrid grid, const void* ceilings, int reach, double depth,
                void* out) {
  with_real(grid.values.type, [&]<class T>(T) {
    detail::raise_pits(exec, detail::Heights<T>(grid), static_cast<const T*>(ceilings), reach,
                       T(depth), static_cast<T*>(out));
  });
}

Index list_holes(Executor& exec, HeightGrid grid, bool rims, Row* cells) {
  return with_real(grid.values.type, [&]<class T>(T) {
    return detail::compact_holes(exec, detail::Heights<T>(grid), rims, cells);
  });
}

void scatter_cells(Executor& exec, const Row* cells, Index count, Index columns, int64_t west,
                   int64_t north, float* places) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const uint32_t row = uint32_t(cells[i]) / uint32_t(columns);
        const uint32_t column = cells[i] - row * uint32_t(columns);
        const uint32_t noise =
            mixed_bits(mixed_bits(uint32_t(west + column)) + uint32_t(north - row));
        // Whole steps of 2^-10, which float32 holds exactly in a grid of 2^14 cells across.
        places[2 * i] = float(column) + (float(noise & 31) - 16) * 0x1p-10f;
        places[2 * i + 1] = float(row) + (float(noise >> 5 & 31) - 16) * 0x1p-10f;
      });
}

void fill_notches(Executor& exec, HeightGrid grid, void* out) {
  with_real(grid.values.type, [&]<class T>(T) {
    detail::average_notches(exec, detail::Heights<T>(grid), static_cast<T*>(out));
  });
}

void raise_heights(Executor& exec, Typed values, Index count, int sign, double least) {
  with_real(values.type, [&]<class T>(T) {
    detail::clamp_heights(exec, values.as<T>(), count, T(sign), T(least));
  });
}

}  // namespace vx
