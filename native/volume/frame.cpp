// Fusing a depth image: which blocks it reaches, and what each of their voxels sees in it.
#include "backend/quads.hpp"
#include "volume/block_lists.hpp"
#include "volume/camera.hpp"

namespace vx {
namespace detail {

// Of the angle between a ray and the normal, roughly: depth stands in for the length of the ray.
constexpr float kGrazingCosine = 0.4f;

// A piece of the camera's view that holds the bands of some pixels.
struct Frustum {
  float left, right, top, bottom, near, far;

  VX_FN Box box(const Pinhole& camera) const {
    const Vector middle = camera.ray((left + right) / 2, (top + bottom) / 2);
    const auto along = [&](int axis, float start, float ray, float& low, float& high) {
      const Vector per_pixel = camera.unprojection[axis];
      const float spread =
          (magnitude(per_pixel.x) * (right - left) + magnitude(per_pixel.y) * (bottom - top)) / 2;
      low = start + lesser(near * (ray - spread), far * (ray - spread));
      high = start + greater(near * (ray + spread), far * (ray + spread));
    };
    Box box;
    along(0, camera.position.x, middle.x, box.low.x, box.high.x);
    along(1, camera.position.y, middle.y, box.low.y, box.high.y);
    along(2, camera.position.z, middle.z, box.low.z, box.high.z);
    return box;
  }

  // Whether none of the six sides has all of a block's voxels beyond it.
  VX_FN bool reaches(const Pinhole& camera, Vector block_centre) const {
    const Vector offset = minus(block_centre, camera.position);
    const auto most_along = [&](Vector side) { return dot(side, offset) + block_reach(side); };
    const auto at = [&](float pixel) { return scaled(camera.to_z, pixel); };
    const float in_depth = lesser(most_along(camera.to_z) - near, most_along(at(-1)) + far);
    const float in_u =
        lesser(most_along(minus(camera.to_u, at(left))), most_along(minus(at(right), camera.to_u)));
    const float in_v =
        lesser(most_along(minus(camera.to_v, at(top))), most_along(minus(at(bottom), camera.to_v)));
    return lesser(in_depth, lesser(in_u, in_v)) >= 0;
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
      f(Frustum{float(left + lowest_bit(columns)), float(left + bit_length(columns)),
                float(top + lowest_bit(rows)), float(top + bit_length(rows)),
                greater(1 / nearest - truncation, 0), 1 / least.min() + truncation});
    }
  }

  VX_FN static int bit_length(uint32_t byte) { return (bits_as<int32_t>(float(byte)) >> 23) - 126; }
};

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

  // The offset from the camera is (x, y, z), and `at` is the first voxel's place in the volume.
  VX_DEVICE void fuse(Index at, const Real& x, float y, float z) const {
    const auto projected = [&](Vector to) { return x * to.x + (y * to.y + z * to.z); };
    const Real depth = projected(camera.to_z), per_depth = Real(1) / depth;
    const Real u = projected(camera.to_u) * per_depth, v = projected(camera.to_v) * per_depth;
    const Word in_view = (Real(0) < lane_min(lane_min(u, v), depth)) & (u < float(camera.columns)) &
                         (v < float(camera.rows));
    const auto whole = [&](const Real& value) {
      return converted<int32_t>(select(in_view, value, 0.f));
    };
    const auto pixel = QuadLanes<N>::gather(planes, whole(v) * camera.padded_columns() + whole(u));
    const Point<Real> plane{pixel.fields[0], pixel.fields[1], pixel.fields[2]};

    // The voxel's depth, as a share of the plane's along the same ray.
    const Real share = dot(plane, Point<Real>{x, y, z});
    const Word seen =
        in_view & (Real(0) < share) & (depth * (share - 1) <= share * volume.truncation);
    if (!seen.any()) return;
    // The distance to the plane is the same from every view, unlike that along the ray.
    const Real length = lane_sqrt(dot(plane, plane)), distance = (Real(1) - share) / length;
    const Word grazes = share < length * depth * kGrazingCosine;
    integrator.observe(at, seen, distance, grazes, bits_as<Word>(pixel.fields[3]));
  }
};

template <int N>
void fuse_blocks(Executor& exec, Volume volume, Update update, Pinhole camera, const Quad* planes,
                 bool colored) {
  const FrameFusion<N> fusion{volume, {volume, update, colored}, update, camera, planes};
  if constexpr (N == 1) {
    for_each(
        exec, update.count * kBlockVoxels, VX_KERNEL(Index i) {
          const Index block = i / kBlockVoxels;
          const int voxel = int(i % kBlockVoxels);
          const Vector first = fusion.offset_of(block);
          fusion.fuse(Index{update.rows[block]} * kBlockVoxels + voxel,
                      first.x + float(voxel % kBlockSide),
                      first.y + float(voxel / kBlockSide % kBlockSide),
                      first.z + float(voxel / kBlockSide / kBlockSide));
        });
  } else {
    static_assert(N == kBlockSide);
    for_each_chunk(
        exec, update.count, 32, VX_KERNEL(Index begin, Index end) {
          for (Index block = begin; block < end; ++block) {
            const Vector first = fusion.offset_of(block);
            const auto x = Lanes<float, N>::counting() + first.x;
            const Index start = Index{update.rows[block]} * kBlockVoxels;
            const Index next = Index{update.rows[lesser(block + 1, end - 1)]} * kBlockVoxels;
            VX_KEEP_LOOP for (int row = 0; row < kBlockSide * kBlockSide; ++row) {
              prefetch(fusion.volume.voxels + next + row * N);
              if (colored) prefetch(fusion.volume.colors + next + row * N);
              fusion.fuse(start + row * N, x, first.y + float(row % kBlockSide),
                          first.z + float(row / kBlockSide));
            }
          }
        });
  }
}

}  // namespace detail

Index count_frame_blocks(Executor& exec, const float* inverse, Camera camera, double truncation,
                         Index* starts) {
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

void list_frame_blocks(Executor& exec, const float* inverse, Camera camera, double truncation,
                       BlockList list) {
  const detail::Tiles tiles{inverse, detail::Pinhole(camera), float(truncation)};
  for_each_heavy<float>(
      exec, tiles.camera.tiles(), VX_KERNEL(Index tile) {
        Index at = list.starts[tile];
        tiles.for_each_frustum(tile, [&](const detail::Frustum& frustum) {
          const auto is_reached = [&](detail::Vector centre) {
            return frustum.reaches(tiles.camera, centre);
          };
          at = frustum.box(tiles.camera).list_blocks(list, at, is_reached);
        });
      });
}

void fuse_frame(Executor& exec, StoredVolume volume, Update update, Camera camera,
                const float* planes, bool colored) {
  const auto fuse = exec.cpu_schedule() ? detail::fuse_blocks<kCpuLanes> : detail::fuse_blocks<1>;
  fuse(exec, detail::Volume(volume), update, detail::Pinhole(camera),
       reinterpret_cast<const Quad*>(planes), colored);
}

}  // namespace vx
