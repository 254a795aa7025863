// Exact neighbour search, and what is built on it.
#pragma once

#include "primitives/points.hpp"

namespace vx {

// One tree for each batch, all of one shape. See tree.hpp.
struct Forest {
  Optional<void*> memory;  // forest_bytes() of it
  DType type;
  Index batches, count;
  bool flat;  // no tree, only the points: quickest when they are few, or asked once
};

Index forest_bytes(Executor& exec, Forest forest);
void build_forest(Executor& exec, Forest forest, PointArray points);

// The points of a forest, as they were given but in three dimensions, the non-finite as NaN.
void forest_points(Executor& exec, Forest forest, void* points);

// Each batch's points along a space-filling curve, as numbers into all the points. Up to `crowd`
// points that are close together may be left in any order.
void spatial_order(Executor& exec, PointArray points, int crowd, Row* order);

struct Queries {
  PointArray points;           // of the forest's type
  Optional<const Row*> order;  // from spatial_order
};

enum class Listing {
  kDistances,  // padded with infinity and -1
  kSquared,    // padded with infinity and 0, as PointNet++ has it
  kByIndex,    // the least indices within the bound, padded with the first, or with 0
};

// Query i gets `k` entries or, with `splits`, splits[i + 1] - splits[i] <= k of them.
struct Neighbors {
  void* distances;
  Row* indices;
  Index k;
  Optional<const Index*> splits;
  Listing listing;
};

// `bound` is the greatest squared distance that counts.
void search(Executor& exec, Forest forest, Queries queries, double bound, Neighbors out);

// Fills `splits` for lists of at most `most` neighbours each, and returns their total length and
// the longest. Gives up early once the total passes `most_in_all`.
std::pair<Index, Index> count_neighbors(Executor& exec, Forest forest, Queries queries,
                                        double bound, Index most, Index most_in_all, Index* splits);

// Inverse-distance weights for `count` lists of k neighbours. May work in place.
void interpolation_weights(Executor& exec, Typed distances, const Row* indices, Index count, int k,
                           double exponent, Typed weights);

// out (count, columns) from values (n, columns). NaN where a list is empty.
void blend_rows(Executor& exec, Typed values, Index columns, const Row* indices,
                const void* weights, Index count, int k, void* out);

// out (batches, channels, count) from features (batches, channels, length), by three neighbours.
void blend_channels(Executor& exec, Typed features, Index batches, Index channels, Index length,
                    Indices indices, const void* weights, Index count, void* out);

// Adds batch x length to each of `per_batch` indices in a batch.
void flatten_indices(Executor& exec, Indices indices, Index batches, Index per_batch, Index length,
                     Row* out);

void furthest_points(Executor& exec, PointArray points, Index samples, Row* out);

}  // namespace vx
