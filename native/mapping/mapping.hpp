// A voxel map that grows, and the sums that align points to it or to other points.
#pragma once

#include "voxel/voxel.hpp"

namespace vx {

// A voxel's block has a row of coordinates for each axis. Rows are padded to a multiple of this, so
// that a CPU can test this many points at once.
inline constexpr int kMapLanes = 4;

struct StoredMap {
  TableView table;  // in the linear layout, with keys of three int64
  Typed points;     // indexed by the voxel's row, then the axis, then the point
  Row* counts;      // the points in each row
  int most_points;
  Lattice lattice;
};

// The points that are being added. Their voxels are numbered from 0, and point i is in voxel
// inverse[i]. The GPU schedule also needs the points listed by voxel: voxel v has
// points[order[starts[v] .. starts[v + 1])].
struct Arrivals {
  PointArray points;
  const Row* inverse;
  Optional<const Row*> order, starts;
  const Row* rows;  // each voxel's row in the map
  Index voxels;
};

// Takes the points in order. Each joins its voxel unless the voxel is full, or holds a point within
// the squared distance `bound`. Points are written beyond the voxels' counts, so the map is
// unchanged until the caller stores `new_counts` in it.
void join_voxels(Executor& exec, StoredMap map, Arrivals arrivals, double bound, Row* new_counts);

// Flags the rows whose first point's squared distance from `origin` is at least `least`.
void flag_far_voxels(Executor& exec, StoredMap map, const Row* rows, Index count,
                     std::array<double, 3> origin, double least, uint8_t* flags);

// Fills in where each row's points start in a list of all the points, and returns that list's
// length.
Index count_map_points(Executor& exec, StoredMap map, const Row* rows, Index count, Index* starts);
void list_map_points(Executor& exec, StoredMap map, const Row* rows, Index count,
                     const Index* starts, void* points);

// Finds the nearest point within the squared distance `bound`, in the 27 voxels around each query.
// A point's id is a number that no other point of the map has. Where there is no such point, the
// coordinates are NaN, the id is -1 and the distance is infinite.
void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, void* points,
                    Index* ids, Optional<void*> distances);

// Fits a normal at some of the map's points, to the points within a voxel's side of each. known[i]
// is the id that normals[i] belongs to. If that is ids[i] already, the point is skipped.
void normals_in_map(Executor& exec, StoredMap map, PointArray points, const Index* ids,
                    Index* known, void* normals);

struct Motion {
  std::array<double, 9> rotation;  // by rows
  std::array<double, 3> translation;
};

void move_points(Executor& exec, PointArray points, Motion motion, void* moved);

// How a pair's residual r is measured. Its cost is r' W r, with the information matrix W below. n
// is the target's normal, and m is the source's.
//   kPoint      I
//   kPlane      n n'
//   kGicp       the inverse of the sum of the two surfaces' covariances
//   kAgreement  (n m' + m n') / 2, which shows the motions that both clouds constrain
enum class Metric { kPoint, kPlane, kGicp, kAgreement };

struct Partners {
  PointArray moved;  // the source, centred on the origin and then moved by `motion`
  Motion motion;
  const void* normals;  // the source's, before the motion
  Indices indices;      // of each source point's partner; negative if it has none
  const void* target;
  Optional<const void*> target_normals;
  bool indexed;  // whether point i's partner is target[indices[i]], or else target[i]
};

// The sums over the pairs from which toolkit/voxlens/mapping/_steps.py makes a Gauss-Newton step.
// p is a source point's offset from the source's centre. J is the Jacobian of that point for a
// small rotation about the centre, followed by a translation. w is the pair's robust weight.
template <class T>
struct PairSums {
  T hessian[21];           // w J' W J: the upper triangle, row by row
  T negative_gradient[6];  // -w J' W r
  T weight;                // w
  T moments[9];            // w times the x, y, z, xx, yy, zz, xy, xz and yz of p
  T pairs;                 // 1, even for a pair without a weight
  T squared_distances;     // r' r, likewise
};

// Cuts the points into `runs` equal stretches, and writes a PairSums for each. The weights are
// Geman and McClure's, which fall to a quarter where the residual's length is `scale`.
void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums);

}  // namespace vx
