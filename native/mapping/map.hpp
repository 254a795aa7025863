// A voxel map that grows.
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

// Finds the nearest point within the squared distance `bound`, in the voxels that are up to `rings`
// steps from each query's own. A point's id is a number that no other point of the map has. Where
// there is no such point, the coordinates are NaN, the id is -1 and the distance is infinite.
void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, int rings,
                    void* points, Index* ids, Optional<void*> distances);

// A normal for each of a list of the map's points.
struct MapNormals {
  void* vectors;
  uint8_t* shapes;                     // see surfaces.hpp
  Index* known;                        // the id of the point that each was last fitted at
  Optional<const void*> plane_normal;  // as in Descriptions
};

// Fits a normal at each point whose id is not known, to the points within a voxel's side of it.
void normals_in_map(Executor& exec, StoredMap map, PointArray points, const Index* ids,
                    MapNormals out);

}  // namespace vx
