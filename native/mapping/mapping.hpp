// A voxel map that grows, and the sums that align points to it or to other points.
#pragma once

#include "voxel/voxel.hpp"

namespace vx {

// A voxel has a row for each axis, padded to a multiple of this, so that a CPU tests that many of
// its points at once.
inline constexpr int kMapLanes = 4;

struct StoredMap {
  TableView table;  // linear, of three int64 columns
  Typed points;     // by row, then by axis
  Row* counts;      // by row
  int most_points;
  Lattice lattice;
};

// New points, in voxels of their own numbering. The GPU schedule needs them listed by voxel too:
// voxel v has points[order[starts[v] .. starts[v + 1])].
struct Arrivals {
  PointArray points;
  const Row* inverse;
  Optional<const Row*> order, starts;
  const Row* rows;  // of each voxel in the map
  Index voxels;
};

// In order, a point joins its voxel unless that is full, or holds one within the squared distance
// `bound`. The map has gained nothing until `new_counts` are put in its rows.
void join_voxels(Executor& exec, StoredMap map, Arrivals arrivals, double bound, Row* new_counts);

// Flags the rows whose first point's squared distance from `origin` is at least `least`.
void flag_far_voxels(Executor& exec, StoredMap map, const Row* rows, Index count,
                     std::array<double, 3> origin, double least, uint8_t* flags);

// Fills in where each row's points start in a list of all, and returns that list's length.
Index count_map_points(Executor& exec, StoredMap map, const Row* rows, Index count, Index* starts);
void list_map_points(Executor& exec, StoredMap map, const Row* rows, Index count,
                     const Index* starts, void* points);

// The nearest point within `bound` in the 27 voxels around each query: NaN, -1 and infinity if
// there is none. Its place is a number that no other point has.
void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, void* points,
                    Index* places, Optional<void*> distances);

// The normals at some of the map's points, from those within a voxel's side. Skips the places that
// `known` already has, and brings it up to date.
void normals_in_map(Executor& exec, StoredMap map, PointArray points, const Index* places,
                    Index* known, void* normals);

struct Motion {
  std::array<double, 9> rotation;  // by rows
  std::array<double, 3> translation;
};

void move_points(Executor& exec, PointArray points, Motion motion, void* moved);

// What of the offset between partners counts: all, the part along the target's normal, or that as
// weighed by both surfaces. kAgreement is for asking which motions both normals resist.
enum class Metric { kPoint, kPlane, kGicp, kAgreement };

struct Partners {
  PointArray moved;  // by `motion`, from around the origin
  Motion motion;
  const void* normals;  // before they were moved
  Indices indices;      // of each one's partner, or negative
  const void* target;
  Optional<const void*> target_normals;
  bool indexed;  // whether those two go by `indices`, or are in the order of `moved`
};

// For a small turn about the motion's translation and then a shift: the normal equations' upper
// triangle and right side; the weights and their moments; the pairs, and their squared distances.
inline constexpr int kPairSums = 39;

// A row of sums for each of `runs` equal stretches of the points. Weights are Geman and McClure's,
// and fall to a quarter at `scale`.
void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums);

}  // namespace vx
