// What a cloud's own neighbourhoods say of it. Each is a visitor of the one traversal, and none
// lists neighbours. `points` are those that the forest was built from, and `bound` is the greatest
// squared distance that counts.
#pragma once

#include "neighbors/neighbors.hpp"

namespace vx {

// What to write for each point, in the points' type. Any may be null.
struct Descriptions {
  Optional<void*> normals, eigenvalues;  // of three columns
  Optional<void*> linearity, planarity, sphericity, anisotropy, surface_variation, verticality;
  Optional<Row*> count;
  Optional<void*> mean_distance;  // to the others of the k nearest; it goes without the rest
  // An input, for a 2-D scan: the normal of its plane. The points' normals then lie in that plane.
  Optional<const void*> plane_normal;
};

// Normals face up, or these.
struct Viewpoints {
  Optional<const void*> points;
  bool for_each_cloud;
};

void describe_nearest(Executor& exec, Forest forest, PointArray points, double bound, int k,
                      Viewpoints toward, Descriptions out);
void describe_within(Executor& exec, Forest forest, PointArray points, double bound,
                     Viewpoints toward, Descriptions out);

inline constexpr int kHistogramLength = 33;

struct Histograms {
  double radius;
  const void* normals;  // of the points' type, as is `out`
  bool oriented;        // if not, each neighbourhood's normals are turned to its concave side
  bool roots;           // whether to write each bin's square root
  void* out;
};

// FPFH. A point that is not finite, or has no normal, is no neighbour and gets NaN.
void feature_histograms(Executor& exec, Forest forest, PointArray points, double bound,
                        Histograms job);

// The first `dims` coordinates of each point, or NaN where its roles say that it is not usable.
void usable_points(Executor& exec, PointArray points, const uint8_t* roles, int dims, void* out);

// Each value's cloud. Those that are not finite make one more, which comes last.
void group_finite(Executor& exec, Typed values, Splits batch, Row* clouds);

// Flags the values that are not finite, and those over `sigmas` sample deviations above their
// cloud's mean. `spreads` are the population's.
void flag_outliers(Executor& exec, Typed values, Index count, const Row* clouds, const void* means,
                   const void* spreads, const Row* sizes, double sigmas, uint8_t* flags);

// Each point's n-th nearest other point, or infinity and kNoRow where it has none.
void nth_neighbors(Executor& exec, Forest forest, PointArray points, int n, void* distances,
                   Row* rows);

// What to write for each point. The lengths are of the points' type, and both or neither are null.
struct Isolation {
  uint8_t* flags;
  Optional<void*> radii;    // as they have grown
  Optional<void*> reaches;  // in x and y: no point that is further off has a say in the flag
};

// `spacings` and `neighbors` are those of `nth_neighbors` in x and y, for n = `count`.
void flag_isolated(Executor& exec, Forest forest, PointArray points, double radius, int count,
                   const void* spacings, const Row* neighbors, Isolation out);

// DBSCAN. This and `thin` leave the forest ranked, and of no further use.
void cluster(Executor& exec, Forest forest, PointArray points, double bound, Index min_points,
             Row* labels);

// Lists points of which no two are within the bound, and near one of which all others are. Returns
// how many.
Index thin(Executor& exec, Forest forest, PointArray points, double bound, Row* kept);

}  // namespace vx
