// Sorting points into voxels, and queries on a grid of them. If the points are a batch of clouds, a
// key's first column is the number of its cloud.
#pragma once

#include <array>

#include "hash/table.hpp"
#include "primitives/points.hpp"

namespace vx {

// Both are already rounded to the points' type. In two dimensions the third entries are 1 and 0.
struct Lattice {
  std::array<double, 3> size, origin;
};

// Numbers the voxels in order of first appearance, with kNoRow for a non-finite point, and lists
// each voxel's first point. Returns the counts of voxels and of finite points.
std::pair<Index, Index> number_voxels(Executor& exec, PointArray points, Lattice lattice,
                                      Row* inverse, Row* firsts);

// Refuses points whose keys do not fit int64.
void check_key_range(Executor& exec, PointArray points, Lattice lattice);

// Writes the keys of points[rows]. A non-finite point gets a key of zeros, and is not `valid`.
void voxel_keys(Executor& exec, PointArray points, Indices rows, Index count, Lattice lattice,
                int64_t* keys, Optional<uint8_t*> valid);

void voxel_centers(Executor& exec, const int64_t* keys, Lattice lattice, PointArray centers);

void locate(Executor& exec, TableView table, PointArray points, Lattice lattice, Row* voxels);

struct KeyArray {
  const int64_t* data;
  Index count;
  int columns;
};

// An entry for each row and each offset: a row of another array, or kNoRow. The strides count
// entries. A GPU reads and writes it fastest if each offset's entries lie together.
struct NeighborMap {
  Row* entries;
  Index rows, offsets, row_stride, offset_stride;

  VX_FN Row& at(Index row, Index offset) const {
    return entries[row * row_stride + offset * offset_stride];
  }
};

// For each key and each offset, writes the first position of key + offset among the keys, or
// kNoRow. Their last `dims` columns are spatial, and no offset exceeds `reach` in those. Returns
// whether any key repeats.
bool adjacent_voxels(Executor& exec, KeyArray keys, KeyArray offsets, int dims, uint64_t reach,
                     NeighborMap found);

// Each point's squared distance to its voxel's centroid.
void centroid_distances(Executor& exec, PointArray points, const Row* inverse,
                        const void* centroids, void* distances);

}  // namespace vx
