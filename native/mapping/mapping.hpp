// A voxel map that grows, and the sums that align points to it or to other points.
#pragma once

#include "voxel/voxel.hpp"

namespace vx {

// A point's place is its voxel's row times `most_points`, plus its position in the voxel.
struct StoredMap {
  TableView table;  // linear, of three int64 columns
  Typed points;     // by place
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

// The place of the nearest point within `bound` in the 27 voxels around each query, or -1.
void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, Index* places,
                    Optional<void*> distances);

// The normals at some places, from the points within a voxel's side. Skips those that `known`
// already names, and brings it up to date.
void normals_in_map(Executor& exec, StoredMap map, const Index* places, Index count, Index* known,
                    void* normals);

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
  bool normals_by_partner;  // or else in the order of `moved`
};

// For a small turn about the motion's translation and then a shift: the normal equations' upper
// triangle and right side; the weights and their moments; the pairs, and their squared distances.
inline constexpr int kPairSums = 39;

// A row of sums for each of `runs` equal stretches of the points. Weights are Geman and McClure's,
// and fall to a quarter at `scale`.
void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums);

}  // namespace vx
