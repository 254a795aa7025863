// The neighbour maps of sparse convolutions, and the products of narrow layers on a CPU.
//
// A kernel's offsets are numbered as in a dense weight, with the last axis counting fastest. A
// map's reverse has a row for each input, and says which output reads it. Its offsets are numbered
// backwards, so that a submanifold map is its own reverse.
#pragma once

#include "voxel/voxel.hpp"

namespace vx {

// Rows of 1 + dims integers: the number of a cloud, and a position in it.
struct Sites {
  int32_t* data;
  Index count;
  int dims;
};

// Along each axis, offset k of output o reads the position o * stride - padding + k * dilation.
// That must fit an int. Entries past the sites' dimensions are ignored.
struct Window {
  std::array<int, 3> size, stride, padding, dilation;
};

// The first row in which a column is negative or not below its bound. kNoRow if there is none.
Index first_site_outside(Executor& exec, Sites sites, std::array<int64_t, 4> bounds);

// Numbers the distinct sites in order of first appearance, and lists the first row of each.
// Returns how many there are.
Index number_sites(Executor& exec, Sites sites, Row* numbers, Row* firsts);

// The map from the sites to themselves, for a window that is centred and has a stride of 1.
// Returns whether any site repeats.
bool submanifold_map(Executor& exec, Sites sites, Window window, NeighborMap map);

// The outputs whose windows hold each site. Along an axis there are at most `slots` of them, and
// each array has an entry for each site and each combination of slots.
struct Coverage {
  std::array<int, 3> slots, output_shape;
  int32_t* outputs;  // as sites
  Row* numbers;
  Row* firsts;
};

// Fills `coverage`, numbering the outputs in order of first appearance. Returns their count.
Index number_windows(Executor& exec, Sites sites, Window window, Coverage coverage);

// Writes the map from those outputs to the sites, and its reverse. Returns whether two rows of one
// site met in a window.
bool link_windows(Executor& exec, Sites sites, Window window, Coverage coverage, NeighborMap map,
                  NeighborMap reverse);

// Returns whether two outputs read one input at one offset. `reverse` then has the first of them.
bool reverse_map(Executor& exec, NeighborMap map, NeighborMap reverse);

// A map's entries without the gaps. Rows are cut into blocks of `length`, and each block has a list
// for each offset, with room for `length` pairs of an output and an input.
struct PairLists {
  Index length;
  Row* counts;
  Row* inputs;
  Optional<Row*> outputs;
  // For each entry of the map, row by row: where its pair is among its block's lists. A gap gets
  // the place after the last list.
  Optional<Row*> places;
};

// An entry that is not in [0, inputs) is a gap.
void list_pairs(Executor& exec, NeighborMap map, Index inputs, PairLists lists);

inline constexpr int kMostMaskedOffsets = 31;

// Sorts a map's rows so that those with like gaps meet. For each sorted row, `order` gets the row
// that it was, and `masks` a bit for each offset that it has.
void sort_by_gaps(Executor& exec, NeighborMap map, NeighborMap sorted, Row* order, int32_t* masks);

struct FloatRows {
  float* data;
  Index rows;
  int columns;

  VX_FN float* row(Index i) const { return data + i * columns; }
};

// The next two run only in a CPU schedule. The columns of `out` and `grad` are a multiple of this.
inline constexpr int kProductColumns = 16;

// out[i] is the bias, plus features[map.at(i, k)] @ weight[k] for each offset k in turn.
void convolve_rows(Executor& exec, FloatRows features, const float* weight,
                   Optional<const float*> bias, NeighborMap map, FloatRows out);

// For each list, the sum of the outer products of its pairs' features and gradients. The features'
// columns are a multiple of four.
void sum_outer_products(Executor& exec, FloatRows features, FloatRows grad, PairLists lists,
                        Index list_count, float* sums);

}  // namespace vx
