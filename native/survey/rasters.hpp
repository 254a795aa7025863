// Rasters: which cell holds a point, a value between cells, and mending a grid of highest points.
// Cells are numbered row by row from the north-west.
#pragma once

#include "primitives/points.hpp"

namespace vx {

// `x` and `y` hold the least coordinate in each column or row, ascending and in the points' type,
// with one more entry for the far edge. So the kernel rounds nothing, and float32 needs no doubles.
struct CellEdges {
  const void* x;
  const void* y;
  double resolution;
  Index columns, rows;
};

// Writes each point's cell. A point gets the number after the last cell if it is outside, is not
// `kUsableRole`, or has a value of NaN.
void number_cells(Executor& exec, PointArray points, CellEdges edges,
                  Optional<const uint8_t*> roles, Optional<const void*> values, DType value_type,
                  Typed numbers);

// Marks the cells in `numbers`. `marks` needs room for the number after the last cell.
void mark_cells(Executor& exec, const Row* numbers, Index count, uint8_t* marks);

// `west` and `north` are the outer edges, in cells from the origin.
struct CellLattice {
  double west, north, resolution;
  Index columns, rows;
};

// Writes the x and y of the centres of `count` cells, starting at the cell `first`.
void cell_centres(Executor& exec, CellLattice lattice, Index first, Index count, Typed places);

// Interpolates bilinearly among the cells that are not NaN. A point gets NaN if its own cell is
// NaN, or if it is over `slack` cells outside. The values and the result have the points' type.
void sample_cells(Executor& exec, CellLattice lattice, const void* values, PointArray points,
                  double slack, void* out);

// A grid of float32 or float64, with NaN in empty cells.
struct HeightGrid {
  Typed values;
  Index columns, rows;
};

// The morphological closing by a square of `side` cells, ignoring empty cells. Each cell gets the
// least of the maxima of the squares that hold it, or infinity if none of them has a maximum.
void close_grid(Executor& exec, HeightGrid grid, int side, void* out);

// Raises each cell that is over `depth` below the median around it to that median, but not past its
// ceiling. The median is taken within the least distance, up to `reach` cells, that takes in eight
// other cells.
void close_pits(Executor& exec, HeightGrid grid, const void* ceilings, int reach, double depth,
                void* out);

// Lists the empty cells, and returns their number. With `rims`, it lists instead the filled cells
// that touch an empty one or the grid's edge.
Index list_holes(Executor& exec, HeightGrid grid, bool rims, Row* cells);

// Writes the cells' positions as float32 pairs, in cells. Each is jittered, so that no three lie on
// a line. The jitter depends only on the cell's place on the map, where the grid's corner is at
// `west` and `north`.
void scatter_cells(Executor& exec, const Row* cells, Index count, Index columns, int64_t west,
                   int64_t north, float* places);

// Gives an empty cell the mean of the filled cells that touch it, if most of its neighbours are
// filled.
void fill_notches(Executor& exec, HeightGrid grid, void* out);

// values = max(sign * values, least), in place. NaN stays.
void raise_heights(Executor& exec, Typed values, Index count, int sign, double least);

}  // namespace vx
