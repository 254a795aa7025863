// A truncated signed distance field, in blocks of voxels that a hash table finds.
//
// Kernels work in float32, in local coordinates: voxels from the corner of an anchor, which is a
// block near the sensor. So map coordinates lose nothing. Voxel i has its centre at i + 0.5.
#pragma once

#include "hash/table.hpp"
#include "primitives/points.hpp"

namespace vx {

inline constexpr int kBlockSide = 8;
inline constexpr int kBlockVoxels = 512;
inline constexpr int kMostWeight = 255;
// In voxels from the anchor. Up to here float32 resolves a 64th of a voxel.
inline constexpr int kFarthestLocal = 262144;

struct StoredVolume {
  TableView table;            // in the linear layout, with keys of three int64
  int32_t* voxels;            // by row, z, y and x; see voxels.hpp
  Optional<int32_t*> colors;  // likewise
  double truncation;          // in voxels
  std::array<int64_t, 3> anchor;
};

// A pinhole camera in local coordinates. The matrices are by rows.
struct Camera {
  std::array<double, 3> position;
  std::array<double, 9> rotation, intrinsics;
  int rows, columns;
};

// The blocks that a frame or a sweep changes.
struct Update {
  const int64_t* keys;
  const Row* rows;
  Index count;
  Index number;  // how many frames and sweeps came before
};

// The blocks that a sensor's items reach, of which many occur often. Item i has the entries from
// starts[i] on.
struct BlockList {
  const Index* starts;
  Index length;
  std::array<int64_t, 3> anchor;
  int64_t* keys;  // has room for all the entries, and gets the distinct ones, in order
};

// Depth images.

inline constexpr int kDepthTile = 8;  // the side of the pixels that list their blocks together

struct DepthImage {
  Typed values;  // uint16, float32 or, for the first two functions, float64
  int rows, columns;
  double farthest;  // greater values are no readings
  double scale;     // from a value to a depth
};

Index pixels_with_readings(Executor& exec, DepthImage depth, Row* pixels);
void unproject_pixels(Executor& exec, DepthImage depth, Camera camera, const Row* pixels,
                      Index count, Typed points);

// `inverse` gets 1 / depth, or NaN for no reading. It is padded with NaN to whole tiles, and then
// by one more pixel all round. Fills in the starts of a BlockList whose items are the tiles, and
// returns its length.
Index count_frame_blocks(Executor& exec, DepthImage depth, Camera camera, double truncation,
                         float* inverse, Index* starts);

// Returns the number of distinct blocks.
Index list_frame_blocks(Executor& exec, const float* inverse, Camera camera, double truncation,
                        BlockList list);

// Writes four floats for each pixel: the plane that it sees, and its colour. Rows are padded to
// whole tiles, and one more plane follows the last.
void fit_pixel_planes(Executor& exec, const float* inverse, Camera camera, double truncation,
                      Optional<const uint8_t*> colors, float* planes);

// Allocates nothing, so it cannot fail.
void fuse_frame(Executor& exec, StoredVolume volume, Update update, Camera camera,
                const float* planes, bool colored);

// Sweeps.

// Local coordinates are (p - anchor) * scales.
struct Placement {
  std::array<double, 3> anchor, scales;
};

// Writes local coordinates, or NaN for a point that is not finite or lies at the sensor.
void localize_sweep(Executor& exec, PointArray points, Placement placement,
                    std::array<double, 3> sensor, float* local);

// As number_voxels, for local coordinates. Their range is known, so this needs no bounding box.
Index number_local_cells(Executor& exec, const float* local, Index count, double side, Row* cells,
                         Row* firsts);

inline constexpr int kPlaneNeighbors = 8;

// Writes four floats for each point: the normal of its neighbours, and how far to trust it.
void fit_cell_planes(Executor& exec, const float* points, Index count, const Row* neighbors,
                     float* planes);

// The planes at one scale: a point and a plane for each cell.
struct PlaneScale {
  const Row* cells;  // for each cell of the scale before, or each surfel, its cell in this one
  const float* points;
  const float* planes;
};

// A sweep's points, pooled into a row for each surfel.
struct PooledSweep {
  const float* centroids;
  const Row* counts;
  Optional<const float*> colors;
  Index count;
  PlaneScale fine, middle, coarse;
};

inline constexpr int kSurfelWords = 8;

// Surfels are opaque, and have kSurfelWords 32-bit words each.
void make_surfels(Executor& exec, PooledSweep sweep, std::array<double, 3> sensor, void* surfels);

// Block b has surfels[starts[b] .. starts[b + 1]). Both have room for all of a list's entries, and
// `starts` for one more.
struct SurfelsByBlock {
  void* surfels;
  Row* starts;
};

// As for frames, but the items are the surfels.
Index count_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                          Index* starts);
Index list_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                         BlockList list, SurfelsByBlock by_block);

// Allocates nothing, so it cannot fail.
void fuse_surfels(Executor& exec, StoredVolume volume, Update update, SurfelsByBlock sweep,
                  bool colored);

// Reading. Lengths come out multiplied by `voxel_size`.

// In the points' dtype, and NaN where the point's own voxel was never seen. A point's local
// coordinates are its own times `scales`. Each may have an anchor of its own, in place of the
// volume's.
void sample_distances(Executor& exec, StoredVolume volume, PointArray points,
                      std::array<double, 3> scales, Optional<const int64_t*> anchors,
                      double voxel_size, void* distances);

struct Rendering {
  float* depths;
  float* normals;
  Optional<uint8_t*> colors;
};

void render_volume(Executor& exec, StoredVolume volume, Index blocks, Camera camera,
                   double voxel_size, Rendering out);

// Meshing: marching cubes, in three steps.

// Lists the rows of the blocks that a surface may pass, and returns how many there are.
Index find_surface_blocks(Executor& exec, StoredVolume volume, Index blocks, int min_weight,
                          Row* rows);

inline constexpr int kLayerBytes = 64;
inline constexpr int kCaseBytes = 16;

// Working memory for those blocks. A layer is the voxels of a block that have one z.
struct SurfaceBlocks {
  const Row* rows;
  Index count;
  Row* neighbors;        // 27 for each block
  void* layers;          // kLayerBytes for each layer of count + 1 blocks
  Index* starts;         // two for each layer of the blocks, and one more
  const uint8_t* cases;  // kCaseBytes for each set of negative corners; see _cubes.py
  int min_weight;
};

// Returns the numbers of vertices and of faces.
std::pair<Index, Index> count_mesh(Executor& exec, StoredVolume volume, Index blocks,
                                   SurfaceBlocks surface);

struct MeshArrays {
  Typed vertices;  // float64, or else float32 voxels from the corner of the vertex's block
  Row* faces;
  float* normals;
  Optional<uint8_t*> colors;
};

void write_mesh(Executor& exec, StoredVolume volume, SurfaceBlocks surface,
                std::array<double, 3> voxel_sides, MeshArrays out);

}  // namespace vx
