// Rasters: which cell holds a point, a value between cells, and mending a grid of highest points.
// Cells are numbered row by row from the north-west.
#pragma once

#include "primitives/points.hpp"

namespace vx {

// Of the points' type, and ascending: the least coordinate in each column or row, and beyond the
// last. So the kernel rounds nothing, and float32 needs no doubles to be right.
struct CellEdges {
  const void* x;
  const void* y;
  double resolution;
  Index columns, rows;
};

// Each point's cell. One past the last is for a point that is outside, that is not `kUsableRole`,
// or whose value is NaN.
void number_cells(Executor& exec, PointArray points, CellEdges edges,
                  Optional<const uint8_t*> roles, Optional<const void*> values, DType value_type,
                  Typed numbers);

// Marks the cells so numbered. There is room for one past the last.
void mark_cells(Executor& exec, const Row* numbers, Index count, uint8_t* marks);

// `west` and `north` are the outer edges, in cells from the origin.
struct CellLattice {
  double west, north, resolution;
  Index columns, rows;
};

// Of `count` cells from `first` on.
void cell_centres(Executor& exec, CellLattice lattice, Index first, Index count, Typed places);

// Bilinear among the cells that are not NaN. NaN in such a cell, and over `slack` cells outside.
// The values and the result have the points' type.
void sample_cells(Executor& exec, CellLattice lattice, const void* values, PointArray points,
                  double slack, void* out);

// float32 or float64, and NaN in empty cells.
struct HeightGrid {
  Typed values;
  Index columns, rows;
};

// The morphological closing by a square of `side` cells, in which empty cells have no say: for each
// cell, the least top of the squares that hold it. Infinity where none has a top.
void close_grid(Executor& exec, HeightGrid grid, int side, void* out);

// A cell that is over `depth` below the median around it is raised to that, but not past its
// ceiling. The median is of the least ring of up to `reach` cells that holds eight others.
void close_pits(Executor& exec, HeightGrid grid, const void* ceilings, int reach, double depth,
                void* out);

// The empty cells, or else those that are not but touch one or the edge. Returns how many.
Index list_holes(Executor& exec, HeightGrid grid, bool rims, Row* cells);

// In cells, as float32 pairs, each moved a little at random so that no three lie on a line. The
// move depends only on the cell's place on the map, of which `west` and `north` are the grid's.
void scatter_cells(Executor& exec, const Row* cells, Index count, Index columns, int64_t west,
                   int64_t north, float* places);

// An empty cell gets the mean of the cells that it touches, if those are most of what it could.
void fill_notches(Executor& exec, HeightGrid grid, void* out);

// values = max(sign * values, least), in place. NaN stays.
void raise_heights(Executor& exec, Typed values, Index count, int sign, double least);

}  // namespace vx
