// The steps of the ground filter. survey/_filter.py puts them in order, and docs/ground.md explains
// them. Lengths, heights included, are in cells.
#pragma once

#include <array>

#include "primitives/points.hpp"

namespace vx {

// The states of a cell, which say what its lowest point is. An empty cell has none of these bits.
inline constexpr int kBareCell = 1;
inline constexpr int kDoubtfulCell = 2;  // the opening cut it off, but it may be a landform
inline constexpr int kObjectCell = 4;
inline constexpr int kPitCell = 8;     // far below the bare cells around it
inline constexpr int kRoofCell = 16;   // of a hall that is too wide for the opening
inline constexpr int kNoiseCell = 32;  // under a smooth surface

// How far any step looks from a cell without checking the grid's edges.
inline constexpr int kGridMargin = 32;

// The lowest point of each cell, row by row. `kGridMargin` cells along each edge are empty.
struct GroundGrid {
  Index rows, columns;
  float* heights;    // infinite where empty
  uint16_t* places;  // within the cell, in 256ths: x in the low byte and y in the high
  uint8_t* states;

  VX_FN Index size() const { return rows * columns; }
};

// A point on the grid, as three 32-bit words.
struct GridPoint {
  Row cell;  // or kNoRow, for a point that is not to be judged
  uint32_t place;
  float height;
};

// A coordinate c is at (c - origin) / cell + start on the grid. Points are judged in [low, high).
struct GridAxis {
  double origin, start, low, high;
};

struct GridFrame {
  GridAxis x, y;
  double cell, cell_height;  // cell_height is negative where z is a depth
};

struct GroundRules {
  double slope, tolerance;
  double metre;  // a metre in cells; at most 4, so that searches stay within the margin
};

// Lists in `kept` the ground candidates whose coordinate along `axis` is in [low, high), and
// returns their number. It looks at `rows`, or at all points if that is null. `box` gets their
// xmin, ymin, xmax and ymax, in the points' type.
Index crop_candidates(Executor& exec, PointArray points, const uint8_t* roles,
                      Optional<const Row*> rows, Index count, int axis, double low, double high,
                      Row* kept, void* box);

// Puts the ground candidates among `rows`, or among all points, on the grid. Every cell that holds
// one starts as bare.
void find_lowest_points(Executor& exec, PointArray points, const uint8_t* roles,
                        Optional<const Row*> rows, Index count, GridFrame frame, GroundGrid grid,
                        GridPoint* located);

// Small clumps of cells that lie under a smooth surface become noise.
void mark_low_noise(Executor& exec, GroundGrid grid, GroundRules rules);

// A morphological opening, with octagons of radius 1 to `widest`, of the cells whose state has a
// bit of `among`.
struct Opening {
  int among;
  bool upside_down;
  int widest;
  double slope;
  int changed;  // if not 0: update the last results, after cells of this state were left out
};

// `radii` gets the least radius at which the opening lowers each cell by over `slope` times that
// radius, or 0 if it never does. `opened` gets the last surface, which spans the empty cells too.
void open_grid(Executor& exec, GroundGrid grid, Opening opening, uint16_t* radii,
               Optional<float*> opened);

// Labels the cells whose state has a bit of `among`: bare if the opening never lowered them,
// `narrow` if it did at a radius of at most `limit`, and otherwise `wide`.
void label_fallen_cells(Executor& exec, GroundGrid grid, const uint16_t* radii, int among,
                        int limit, int narrow, int wide);

// Counts the cells whose state has a bit of `among`.
Index count_cells(Executor& exec, GroundGrid grid, int among);

// Cells become roof where the opened surface lies between two walls, at most `span` apart, along
// the rows, the columns and both diagonals.
void mark_halls(Executor& exec, GroundGrid grid, const float* opened, GroundRules rules, int span);

// Cells become bare where they join bare ones without a step.
void grow_ground(Executor& exec, GroundGrid grid, GroundRules rules);

// Bare cells that stand above their neighbours become objects.
void remove_spikes(Executor& exec, GroundGrid grid, GroundRules rules);

// Sets `mask` for the points that lie on the surface through the bare cells.
void judge_points(Executor& exec, GroundGrid grid, GroundRules rules, const GridPoint* located,
                  Optional<const Row*> rows, Index count, uint8_t* mask);

}  // namespace vx
