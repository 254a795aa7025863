// Fusing a depth image: what each voxel of the blocks that it reaches sees in it.
#include "backend/quads.hpp"
#include "primitives/loops.hpp"
#include "volume/camera.hpp"
#include "volume/integrator.hpp"

namespace vx {
namespace detail {

// Of the angle between a ray and the normal, roughly: depth stands in for the length of the ray.
constexpr float kGrazingCosine = 0.4f;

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
  for_each_on_gpu(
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
