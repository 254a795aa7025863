// Fusing a depth image: which blocks it reaches, and what each of their voxels sees in it.
#include <algorithm>
#include <cstring>

#include "backend/quads.hpp"
#include "volume/block_lists.hpp"
#include "volume/camera.hpp"
#include "volume/integrator.hpp"

namespace vx {
namespace detail {

// Of the angle between a ray and the normal, roughly: depth stands in for the length of the ray.
constexpr float kGrazingCosine = 0.4f;

// A piece of the camera's view that holds the bands of some pixels.
struct Frustum {
  float left, right, top, bottom, near, far;

  VX_FN LocalBox box(const Pinhole& camera) const {
    const Vector middle = camera.ray((left + right) / 2, (top + bottom) / 2);
    const auto along = [&](int axis, float start, float ray, float& low, float& high) {
      const Vector per_pixel = camera.unprojection[axis];
      const float spread =
          (magnitude(per_pixel.x) * (right - left) + magnitude(per_pixel.y) * (bottom - top)) / 2;
      low = start + lesser(near * (ray - spread), far * (ray - spread));
      high = start + greater(near * (ray + spread), far * (ray + spread));
    };
    LocalBox box;
    along(0, camera.position.x, middle.x, box.low.x, box.high.x);
    along(1, camera.position.y, middle.y, box.low.y, box.high.y);
    along(2, camera.position.z, middle.z, box.low.z, box.high.z);
    return box;
  }
};

// Tests blocks against the six sides of a frustum at once.
struct FrustumSides {
  using Real = Lanes<float, 8>;
  Point<Real> inward;
  Real slack;

  VX_FN FrustumSides(const Pinhole& camera, const Frustum& frustum) {
    // A side is a bound on u z - a z, on v z - a z, or on z. The last two lanes bound nothing.
    const float of_u[8] = {1, -1}, of_v[8] = {0, 0, 1, -1};
    const float of_z[8] = {-frustum.left, frustum.right, -frustum.top, frustum.bottom, 1, -1};
    const float constant[8] = {0, 0, 0, 0, -frustum.near, frustum.far};
    inward = plus(plus(scaled(in_lanes<8>(camera.to_u), Real::load(of_u)),
                       scaled(in_lanes<8>(camera.to_v), Real::load(of_v))),
                  scaled(in_lanes<8>(camera.to_z), Real::load(of_z)));
    slack = Real::load(constant) + block_reach(inward);
  }

  // False if a side has all of a block's voxels beyond it. `offset` leads to the block's centre.
  VX_FN bool reach(Vector offset) const {
    return !(dot(inward, in_lanes<8>(offset)) + slack < 0.f).any();
  }
};

struct Tiles {
  const float* inverse;
  Pinhole camera;
  float truncation;

  // f(frustum), for groups of a tile's pixels whose depths differ by at most a block's side,
  // nearest first. So a tile on the edge of an object does not list all the space behind that.
  template <class F>
  VX_DEVICE void for_each_frustum(Index tile, F f) const {
    using Real = Lanes<float, kDepthTile>;
    const int top = int(tile) / camera.tile_columns * kDepthTile;
    const int left = int(tile) % camera.tile_columns * kDepthTile;
    const auto row = [&](int i) {
      return Real::load(inverse + camera.inverse_index(top + i, left));
    };
    const int pieces = 1 + int(truncation) / kBlockSide;
    Real greatest = 0;
    VX_UNROLL for (int i = 0; i < kDepthTile; ++i) greatest = lane_max(row(i), greatest);
    // These are inverse depths, so the nearest is the greatest. NaN fails every comparison.
    for (float nearest = greatest.max(); nearest > 0; nearest = greatest.max()) {
      const float limit = lesser(1 / (1 / nearest + kBlockSide), nearest);
      Real least = nearest;
      Real::Mask members = 0;  // in each column, a bit for each row
      greatest = 0;
      VX_UNROLL for (int i = 0; i < kDepthTile; ++i) {
        const Real value = row(i);
        const auto inside = (Real(limit) <= value) & (value <= nearest);
        least = select(inside, lane_min(value, least), least);
        members = members | (inside & (1 << i));
        greatest = select(value < limit, lane_max(value, greatest), greatest);
      }
      const auto column_bits = Real::Mask(0x100) << Real::Mask::counting();
      const uint32_t bits = (members | ((Real::Mask(0) < members) & column_bits)).all_bits();
      const uint32_t rows = bits & 0xff, columns = bits >> 8;
      const float near = greater(1 / nearest - truncation, 0), far = 1 / least.min() + truncation;
      // A wide band is cut up, or the box around it would grow with its cube.
      const float length = (far - near) / float(pieces);
      VX_KEEP_LOOP for (int piece = 0; piece < pieces; ++piece) {
        f(Frustum{float(left + lowest_bit(columns)), float(left + bit_length(columns)),
                  float(top + lowest_bit(rows)), float(top + bit_length(rows)),
                  near + float(piece) * length, near + float(piece + 1) * length});
      }
    }
  }

  // f(code, is_reached), for the blocks in the boxes of those. `is_reached()` makes a closer test.
  template <class F>
  VX_DEVICE void for_each_block(Index tile, F f) const {
    for_each_frustum(tile, [&](const Frustum& frustum) {
      const FrustumSides sides(camera, frustum);
      frustum.box(camera).for_each_block([&](Triple block) {
        f(code_of(block), [&] { return sides.reach(minus(centre_of(block), camera.position)); });
      });
    });
  }

  VX_FN static int bit_length(uint32_t byte) { return (bits_as<int32_t>(float(byte)) >> 23) - 126; }
};

inline void list_by_tiles(Executor& exec, Tiles tiles, const Index* starts, Entries entries) {
  for_each(
      exec, tiles.camera.tiles(), VX_KERNEL(Index tile) {
        Index at = starts[tile];
        tiles.for_each_block(tile, [&](int64_t code, auto is_reached) {
          entries.codes[at] = code;
          entries.numbers[at++] = is_reached() ? kNoRow : kLastRow;
        });
      });
}

// Neighbouring tiles mostly reach the same blocks, so a thread leaves out those that it has just
// listed. First appearances keep their order. Returns how many entries are left.
inline Index list_by_chunks(Executor& exec, Tiles tiles, const Index* starts, Entries entries) {
  const Index count = tiles.camera.tiles(), length = chunk_length(exec, count, 256);
  const Scratch<Index> memory(exec, ceil_div(count, length));
  Index* const kept = memory.get();
  for_each_chunk(
      exec, count, length, VX_KERNEL(Index begin, Index end) {
        constexpr int kRecentBits = 9;
        int64_t recent[1 << kRecentBits] = {};  // no block in range has the code 0
        Index at = starts[begin];
        for (Index tile = begin; tile < end; ++tile) {
          tiles.for_each_block(tile, [&](int64_t code, auto is_reached) {
            int64_t& last = recent[uint64_t(code) * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
            if (last != code && is_reached()) entries.codes[at++] = last = code;
          });
        }
        kept[begin / length] = at - starts[begin];
      });
  Index total = 0;
  for (Index begin = 0; begin < count; begin += length) {
    const Index size = kept[begin / length];
    std::memmove(entries.codes + total, entries.codes + starts[begin], size * sizeof(int64_t));
    total += size;
  }
  std::fill_n(entries.numbers, total, kNoRow);
  return total;
}

// What N voxels in a row see of a frame. Each owns itself, so there are no atomics.
template <int N>
struct FrameFusion {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;

  Volume volume;
  Integrator<N> integrator;
  Update update;
  Pinhole camera;
  const Quad* planes;

  // From the camera to the centre of a block's first voxel.
  VX_FN Vector offset_of(Index block) const {
    const Vector corner = volume.corner_of(update.keys + 3 * block);
    return minus(plus(corner, Vector{0.5f, 0.5f, 0.5f}), camera.position);
  }

  // From the camera to the voxels, which differ only in x.
  struct Offset {
    Real x;
    float y, z;

    VX_FN Real along(Vector to) const { return x * to.x + y * to.y + z * to.z; }
  };

  // Each voxel's pixel. One that is out of view gets the plane after the last, which is NaN.
  VX_FN Word pixel_of(const Offset& offset) const {
    const Real depth = offset.along(camera.to_z), per_depth = Real(1) / depth;
    const Real u = offset.along(camera.to_u) * per_depth, v = offset.along(camera.to_v) * per_depth;
    const Word in_view = (Real(0) < depth) & (Real(0) <= lane_min(u, v)) &
                         (u < float(camera.columns)) & (v < float(camera.rows));
    return converted<int32_t>(select(in_view, v, float(camera.rows))) * camera.padded_columns() +
           converted<int32_t>(select(in_view, u, 0.f));
  }

  VX_FN Observation<N> observe(const Offset& offset, const QuadLanes<N>& pixel) const {
    const Point<Real> plane{pixel.fields[0], pixel.fields[1], pixel.fields[2]};
    // The voxel's depth, as a share of the plane's along the same ray.
    const Real share = dot(plane, Point<Real>{offset.x, offset.y, offset.z});
    const Real depth = offset.along(camera.to_z), length = lane_sqrt(dot(plane, plane));
    // The distance to the plane is the same from every view, unlike that along the ray.
    const Real distance = (Real(1) - share) / length;
    const Word word = bits_as<Word>(pixel.fields[3]);
    const Word is_in_front = (Real(0) < share) & (depth * (share - 1) <= share * volume.truncation);
    // At a silhouette, part of the background's pixel may be the object's.
    const Word may_be_inside =
        (Word(kBesideNearer) <= word) & (Real(volume.truncation) <= distance);
    return {.seen = is_in_front & ~may_be_inside,
            .rank = select(share < length * depth * kGrazingCosine, Word(kRough), kDirect),
            .distance = distance,
            .color = word};
  }
};

inline void fuse_by_voxel(Executor& exec, FrameFusion<1> fusion) {
  for_each(
      exec, fusion.update.count * kBlockVoxels, VX_KERNEL(Index i) {
        const Index block = i / kBlockVoxels;
        const int voxel = int(i % kBlockVoxels);
        const Vector own = plus(fusion.offset_of(block), coordinates_of(voxel));
        const FrameFusion<1>::Offset offset{own.x, own.y, own.z};
        const auto pixel = QuadLanes<1>::gather(fusion.planes, fusion.pixel_of(offset));
        const Observation<1> seen = fusion.observe(offset, pixel);
        if (!seen.seen.any()) return;
        fusion.integrator.add(Index{fusion.update.rows[block]} * kBlockVoxels + voxel, seen);
      });
}

// f(row, offset), for a block's rows of voxels.
template <class F>
VX_FN void for_each_row(const FrameFusion<kBlockSide>& fusion, Index block, F f) {
  const Vector first = fusion.offset_of(block);
  const auto x = Lanes<float, kBlockSide>::counting() + first.x;
  VX_KEEP_LOOP for (int z = 0; z < kBlockSide; ++z) {
    VX_UNROLL for (int y = 0; y < kBlockSide; ++y) {
      f(z * kBlockSide + y,
        FrameFusion<kBlockSide>::Offset{x, first.y + float(y), first.z + float(z)});
    }
  }
}

// A block at a time, in short loops with no branches, so that the processor overlaps many rows. The
// next block's planes, which another core may hold, are fetched meanwhile.
inline void fuse_by_block(Executor& exec, FrameFusion<kBlockSide> fusion) {
  using Fusion = FrameFusion<kBlockSide>;
  for_each_chunk(
      exec, fusion.update.count, 32, VX_KERNEL(Index begin, Index end) {
        alignas(Fusion::Word) int32_t pixels[kBlockRows][kBlockSide];
        QuadLanes<kBlockSide> planes[kBlockRows];
        BlockObservations observations;
        for (Index next = begin; next <= end; ++next) {
          if (next < end) {
            for_each_row(fusion, next, [&](int row, const Fusion::Offset& offset) {
              fusion.pixel_of(offset).store(pixels[row]);
            });
          }
          if (next > begin) {
            const Index start = Index{fusion.update.rows[next - 1]} * kBlockVoxels;
            for_each_row(fusion, next - 1, [&](int row, const Fusion::Offset& offset) {
              if (row % 2 == 0) fusion.integrator.prefetch_row(start + row * kBlockSide);
              VX_UNROLL for (int x = row % 2; x < kBlockSide; x += 2)
                  prefetch_far(fusion.planes + pixels[row][x]);
              observations.offer(row, fusion.observe(offset, planes[row]));
            });
            observations.add_to(fusion.integrator, start);
          }
          VX_KEEP_LOOP for (int row = 0; row < kBlockRows && next < end; ++row) {
            planes[row] =
                QuadLanes<kBlockSide>::gather(fusion.planes, Fusion::Word::load(pixels[row]));
          }
        }
      });
}

}  // namespace detail

Index count_frame_blocks(Executor& exec, DepthImage depth, Camera camera, double truncation,
                         float* inverse, Index* starts) {
  detail::invert_depths(exec, depth, inverse);
  const detail::Tiles tiles{inverse, detail::Pinhole(camera), float(truncation)};
  for_each_heavy<float>(
      exec, tiles.camera.tiles(), VX_KERNEL(Index tile) {
        Index count = 0;
        tiles.for_each_frustum(tile, [&](const detail::Frustum& frustum) {
          count += frustum.box(tiles.camera).count_blocks();
        });
        starts[tile] = count;
      });
  return detail::total_of_counts(exec, starts, tiles.camera.tiles());
}

Index list_frame_blocks(Executor& exec, const float* inverse, Camera camera, double truncation,
                        BlockList list) {
  using namespace detail;
  const Tiles tiles{inverse, Pinhole(camera), float(truncation)};
  const Scratch<int64_t> codes(exec, list.length);
  const Scratch<Row> numbers(exec, list.length);
  const Entries entries{codes.get(), numbers.get()};
  if (exec.cpu_schedule()) {
    list.length = list_by_chunks(exec, tiles, list.starts, entries);
  } else {
    list_by_tiles(exec, tiles, list.starts, entries);
  }
  return find_distinct_blocks(exec, entries, list);
}

void fuse_frame(Executor& exec, StoredVolume volume, Update update, Camera camera,
                const float* planes, bool colored) {
  using namespace detail;
  const Volume own(volume);
  const Pinhole pinhole(camera);
  const auto* const quads = reinterpret_cast<const Quad*>(planes);
  if (exec.cpu_schedule()) {
    return fuse_by_block(exec, {own, {own, update, colored, kOfCamera}, update, pinhole, quads});
  }
  fuse_by_voxel(exec, {own, {own, update, colored, kOfCamera}, update, pinhole, quads});
}

}  // namespace vx
