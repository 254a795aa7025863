// Exact neighbour search, and what is built on it.
#pragma once

#include "primitives/points.hpp"

namespace vx {

inline constexpr int kMostNeighbors = 256;

// One tree for each cloud. See tree.hpp.
struct Forest {
  Optional<void*> memory;  // its size is forest_bytes()
  DType type;
  Splits batch;
  bool flat;  // no tree, only the points: quickest when they are few, or asked once
};

Index forest_bytes(Executor& exec, Forest forest);
void build_forest(Executor& exec, Forest forest, PointArray points);

// Stores in each node the least of its points' `ranks`, in place of the least index. Points whose
// rank is kLastRow are left out. This is for visitors that read those ranks too.
void rank_forest(Executor& exec, Forest forest, const Row* ranks);

// Writes a forest's points in their original order, in three dimensions. Non-finite points are NaN.
void forest_points(Executor& exec, Forest forest, void* points);

// Writes the order that a forest's points were sorted in, as `spatial_order` would.
void forest_order(Executor& exec, Forest forest, Row* order);

// Sorts each cloud's rows along a space-filling curve. Up to `crowd` points that are close together
// may be left in any order.
void spatial_order(Executor& exec, PointArray points, int crowd, Row* order);

// Each cloud of queries searches the forest's cloud of the same number.
struct Queries {
  PointArray points;           // of the forest's type
  Optional<const Row*> order;  // from spatial_order
  bool own;                    // they are the forest's points, which are sorted already
};

enum class Listing {
  kDistances,         // padded with infinity and -1
  kFirsts,            // the least indices within the bound, padded with -1
  kSquaredDistances,  // padded with infinity and -1
  // As PointNet++ has them, with indices that count within each cloud:
  kSquared,  // padded with infinity and 0
  kBall,     // the least indices within the bound, padded with the first, or with 0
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

// Stops counting a query's neighbours at `most`.
void count_neighbors(Executor& exec, Forest forest, Queries queries, double bound, Index most,
                     Row* counts);

// Fills `splits` for lists of at most `most` neighbours each, and returns their total length and
// the longest. Gives up early once the total passes `most_in_all`.
std::pair<Index, Index> measure_lists(Executor& exec, Forest forest, Queries queries, double bound,
                                      Index most, Index most_in_all, Index* splits);

// For each 2-D query, the three corners of the Delaunay triangle around it among the points within
// `bound`, and their barycentric weights; or -1 and NaN. The forest must not be flat.
void triangles(Executor& exec, Forest forest, Queries queries, double bound, void* weights,
               Row* indices);

// Inverse-distance weights for `count` lists of k neighbours. May work in place.
void interpolation_weights(Executor& exec, Typed distances, const Row* indices, Index count, int k,
                           double exponent, Typed weights);

// Blends rows of `values` (n, columns) into `out` (count, columns). An empty list gives NaN.
void blend_rows(Executor& exec, Typed values, Index columns, const Row* indices,
                const void* weights, Index count, int k, void* out);

// Blends `features` (batches, channels, length) into `out` (batches, channels, count), from three
// neighbours each.
void blend_channels(Executor& exec, Typed features, Index batches, Index channels, Index length,
                    Indices indices, const void* weights, Index count, void* out);

// Adds batch x length to each of `per_batch` indices in a batch.
void flatten_indices(Executor& exec, Indices indices, Index batches, Index per_batch, Index length,
                     Row* out);

struct Sampling {
  Splits samples;                 // where each cloud's samples go in `indices`
  Optional<const Index*> firsts;  // each cloud's first sample; if null, `first` is used
  Index first;
  bool pointnet;  // indices count within the cloud, and the first is taken even if not finite
  Row* indices;
};

void furthest_points(Executor& exec, PointArray points, Sampling job);

}  // namespace vx
