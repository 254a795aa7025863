// Casting a ray through each pixel, to the first surface that faces it. A CPU casts the rays of
// 4 x 4 pixels together: two vectors, so that one computes while the other waits for memory.
#include "volume/cell.hpp"
#include "volume/depth_spans.hpp"

namespace vx {
namespace detail {

// Lengths are in voxels. No lane's result depends on the others.
template <int N>
struct Rays {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;

  static constexpr float kNearSurface = 1;  // from here on, voxels are interpolated
  static constexpr float kLongestNewtonStep = 2, kTolerance = 0.15f;
  static constexpr int kMostNewtonSteps = 6;

  BlockFinder<N>& finder;
  DepthSpan span;
  Point<Real> origin, direction;
  Real per_depth;  // the length of the ray, for each unit of depth
  Real t, end;
  Word is_inside = 0;  // among negative voxels that it did not enter through a surface

  VX_DEVICE Rays(BlockFinder<N>& blocks, const Pinhole& camera, DepthSpan depths, const Real& u,
                 const Real& v)
      : finder(blocks), span(depths), origin(in_lanes<N>(camera.position)) {
    const Point<Real> ray = camera.ray(u, v);
    per_depth = lane_sqrt(dot(ray, ray));
    direction = scaled(ray, Real(1) / per_depth);
    t = per_depth * span.near();
    end = lane_min(per_depth * float(span.far), float(kFarthestLocal));
  }

  VX_FN Point<Real> at(const Real& length) const { return plus(origin, scaled(direction, length)); }

  // Steps by the distance in the nearest voxel. Returns the lanes that have come near a surface.
  // The other ones of `going` have passed their ends.
  VX_DEVICE Word march(Word going) {
    Word arrived = 0;
    Real leap = 0;  // the last step, if a distance made it longer than a voxel
    while ((going = going & (t < end)).any()) {
      const Point<Real> place = at(t);
      const Point<Word> voxel{floor_to_int(place.x), floor_to_int(place.y), floor_to_int(place.z)};
      const Word row = finder.rows_of(blocks_of(voxel), going);
      const Word word = voxels_at(finder.volume, row, place_of(row, voxel));
      const Real distance = finder.volume.distance_of(word);
      const Word is_seen = going & ~equal(word, 0), is_negative = is_seen & (distance < 0.f);
      const Word is_near = is_seen & (distance <= kNearSurface) & ~(is_inside & is_negative);
      is_inside = is_inside & (is_negative | ~is_seen);
      arrived = arrived | is_near;
      going = going & ~is_near;
      // A surface that was only grazed has a thin layer behind it, which a leap may have cleared.
      const Word goes_back = ~is_seen & (Real(1) < leap);
      Real next = select(goes_back, t - leap + 1.f, t + lane_max(distance, 1.f));
      leap = select(is_seen, distance, 0.f);
      if (const Word is_absent = going & equal(row, kNoRow) & ~goes_back; is_absent.any()) {
        next = select(is_absent, past_gap(place, blocks_of(voxel), is_absent), next);
      }
      t = select(going, next, t);
    }
    return arrived;
  }

  // Where a ray that is in an absent block may next meet one that is present.
  VX_DEVICE Real past_gap(const Point<Real>& place, const Point<Word>& block,
                          const Word& is_absent) const {
    const auto to_side = [](const Real& x, const Word& own, const Real& step) {
      const Real gap = converted<float>((own - (Real(0) < step)) * kBlockSide) - x;
      return select(equal(step, 0.f), Real(kInfinity<float>), gap / step);
    };
    const Real exit = t + lane_min(to_side(place.x, block.x, direction.x),
                                   lane_min(to_side(place.y, block.y, direction.y),
                                            to_side(place.z, block.z, direction.z)));
    // The margin is several times the rounding of the farthest place.
    const Real beyond = exit + 0.0625f;
    float depths[N];
    int32_t wanted[N];
    (beyond / per_depth).store(depths), is_absent.store(wanted);
    VX_KEEP_LOOP for (int i = 0; i < N; ++i) {
      if (wanted[i]) depths[i] = span.next_occupied(depths[i]);
    }
    // A lane that is done still computes places, so it must stay finite.
    return lane_min(lane_max(Real::load(depths) * per_depth, beyond), end);
  }

  // Looks for a surface near t by Newton's method, which bisects once it has passed one. Returns
  // the lanes that found one: t is then at it, and `cell` around it. For the rest, t moves on.
  VX_DEVICE Word close_in(const Word& arrived, Cell<N>& cell) {
    Real outside = -kInfinity<float>, inside = kInfinity<float>, guess = t, step = 0;
    Word trying = arrived, found = 0;
    VX_KEEP_LOOP for (int i = 0; i < kMostNewtonSteps; ++i) {
      guess = select(trying, guess + step, guess);
      cell.sample(finder, at(guess), trying | found);
      const Real slope = dot(cell.gradient, direction);
      // Past the last voxels that were seen there is no gradient, but the sign still counts.
      const Word is_outside = Real(0) < cell.distance, faces = cell.has_gradient & (slope < 0.f);
      outside = select(trying & is_outside, guess, outside);
      inside = select(trying & ~is_outside, guess, inside);
      const Word is_bracketed = inside - outside < kInfinity<float>;

      const Real newton = lane_min(lane_max(Real(0) - cell.distance / slope, -kLongestNewtonStep),
                                   kLongestNewtonStep);
      Real next = select(faces, newton, select(is_outside, Real(kLongestNewtonStep), -0.5f));
      const Word strays = is_bracketed & ((guess + next < outside) | (inside < guess + next));
      next = select(strays, (outside + inside) * 0.5f - guess, next);
      step = select(trying, next, step);
      const Word is_close =
          (magnitude(step) <= kTolerance) | (i + 1 < kMostNewtonSteps ? 0 : is_bracketed);
      found = found | (trying & faces & is_close);
      const Word is_leaving = is_outside & ~faces & ~is_bracketed;
      trying = trying & ~found & ~is_leaving;
      // Tested last, so that g++ can see that `cell` is always sampled.
      if (!trying.any()) break;
    }
    found = found & (Real(0) < guess + step);
    is_inside = select(arrived, outside < t, is_inside);
    t = select(found, guess + step, select(arrived, lane_max(t, outside) + 0.75f, t));
    return found;
  }
};

template <int N>
struct Renderer {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;
  static constexpr int kColumns = N == 1 ? 1 : 4, kRows = N / kColumns;  // of a packet

  Volume volume;
  Pinhole camera;
  const DepthSpan* spans;
  float voxel_size;
  Rendering out;

  // Packets are numbered tile by tile, since a tile's rays read the same voxels.
  VX_FN Index packets() const { return camera.tiles() * (kDepthTile * kDepthTile / N); }

  VX_DEVICE void render(BlockFinder<N>& finder, Index packet) const {
    constexpr uint32_t kAcross = kDepthTile / kColumns, kPerTile = kDepthTile * kDepthTile / N;
    const uint32_t tile = uint32_t(packet) / kPerTile, within = uint32_t(packet) % kPerTile;
    const int top = tile / camera.tile_columns * kDepthTile + within / kAcross * kRows;
    const int left = tile % camera.tile_columns * kDepthTile + within % kAcross * kColumns;
    const Word row = Word::counting() / kColumns + top;
    const Word column = (Word::counting() & (kColumns - 1)) + left;

    Rays<N> rays(finder, camera, spans[tile], converted<float>(column) + 0.5f,
                 converted<float>(row) + 0.5f);
    Real depth = kNaN<float>;
    Point<Real> gradient{kNaN<float>, kNaN<float>, kNaN<float>};
    Word rgb = 0;
    for (Word going = -1; (going = rays.march(going)).any();) {
      Cell<N> cell;
      const Word found = rays.close_in(going, cell);
      if (!found.any()) continue;
      going = going & ~found;
      depth = select(found, rays.t / rays.per_depth * voxel_size, depth);
      gradient = {select(found, cell.gradient.x, gradient.x),
                  select(found, cell.gradient.y, gradient.y),
                  select(found, cell.gradient.z, gradient.z)};
      if (out.colors) rgb = select(found, cell.color(volume).bytes(), rgb);
    }
    write(top, left, depth, scaled(gradient, Real(1) / lane_sqrt(dot(gradient, gradient))), rgb);
  }

  VX_FN void write(int top, int left, const Real& depth, const Point<Real>& normal,
                   const Word& rgb) const {
    float depths[N], x[N], y[N], z[N];
    int32_t colors[N];
    depth.store(depths), normal.x.store(x), normal.y.store(y), normal.z.store(z), rgb.store(colors);
    VX_UNROLL for (int i = 0; i < N; ++i) {
      const int row = top + i / kColumns, column = left + i % kColumns;
      if (row >= camera.rows || column >= camera.columns) continue;
      const Index pixel = Index{row} * camera.columns + column;
      out.depths[pixel] = depths[i];
      reinterpret_cast<Vector*>(out.normals)[pixel] = {x[i], y[i], z[i]};
      if (out.colors) write_rgb(colors[i], out.colors + 3 * pixel);
    }
  }
};

template <int N>
void cast_rays(Executor& exec, Renderer<N> renderer) {
  if constexpr (N == 1) {
    for_each(
        exec, renderer.packets(), VX_KERNEL(Index packet) {
          BlockFinder<N> finder(renderer.volume, renderer.volume.anchor);
          renderer.render(finder, packet);
        });
  } else {
    for_each_chunk(
        exec, renderer.packets(), 256, VX_KERNEL(Index begin, Index end) {
          BlockFinder<N> finder(renderer.volume, renderer.volume.anchor);
          for (Index packet = begin; packet < end; ++packet) renderer.render(finder, packet);
        });
  }
}

}  // namespace detail

void render_volume(Executor& exec, StoredVolume stored, Index blocks, Camera view,
                   double voxel_size, Rendering out) {
  using namespace detail;
  const Volume volume(stored);
  const Pinhole camera(view);
  const Scratch<DepthSpan> spans(exec, camera.tiles());
  find_depth_spans(exec, volume, blocks, camera, spans.get());
  const float side = float(voxel_size);
  if (exec.cpu_schedule()) {
    return cast_rays<16>(exec, {volume, camera, spans.get(), side, out});
  }
  cast_rays<1>(exec, {volume, camera, spans.get(), side, out});
}

}  // namespace vx
