// Casting a ray through each pixel, to the first surface that faces it.
#include "primitives/arrays.hpp"
#include "volume/block_lists.hpp"
#include "volume/camera.hpp"
#include "volume/cell.hpp"

namespace vx {
namespace detail {

// The whole depths between which a tile of pixels sees any block. Both grow as the span does, so
// zeroed memory is the empty span.
struct DepthSpan {
  int32_t nearness, far;

  VX_FN float near() const { return float(kFarthestLocal - nearness); }
};

// Widens the spans of the tiles that each block covers. So no ray searches the space before the
// first block, which is most of its way.
inline void project_blocks(Executor& exec, Volume volume, Index blocks, Pinhole camera,
                           DepthSpan* spans) {
  using Real = Lanes<float, 8>;
  for_each_heavy<float>(
      exec, blocks, VX_KERNEL(Index row) {
        const Vector lowest = minus(volume.corner_of(volume.key_of(row)), camera.position);
        const auto side = [](int axis) {
          return converted<float>((Real::Mask::counting() >> axis & 1) * kBlockSide);
        };
        const Point<Real> corners{side(0) + lowest.x, side(1) + lowest.y, side(2) + lowest.z};
        const Real z = dot(in_lanes<8>(camera.to_z), corners);
        const float near = z.min(), far = z.max();
        if (far <= 0 || dot(lowest, lowest) > float(kFarthestLocal) * kFarthestLocal) return;

        int first[2], last[2];
        VX_UNROLL for (int axis = 0; axis < 2; ++axis) {
          const Real times_z = dot(in_lanes<8>(axis ? camera.to_v : camera.to_u), corners);
          const float size = float(axis ? camera.rows : camera.columns);
          if (times_z.max() < 0 || (times_z - z * size).min() > 0) return;
          // A block that reaches behind the camera has no bounded image.
          const Real pixels = times_z / z;
          const float low = near > 0 ? pixels.min() : 0, high = near > 0 ? pixels.max() : size;
          first[axis] = int(lesser(greater(low, 0), size - 1)) / kDepthTile;
          last[axis] = int(lesser(greater(high, 0), size - 1)) / kDepthTile;
        }
        const DepthSpan own{kFarthestLocal - int(greater(near, 0)), int(far) + 1};
        for (int v = first[1]; v <= last[1]; ++v) {
          for (int u = first[0]; u <= last[0]; ++u) {
            DepthSpan& span = spans[v * camera.tile_columns + u];
            if (atomic_load(&span.nearness) < own.nearness)
              atomic_max(&span.nearness, own.nearness);
            if (atomic_load(&span.far) < own.far) atomic_max(&span.far, own.far);
          }
        }
      });
}

struct Ray {
  Vector origin, direction;

  VX_FN Vector at(float t) const { return plus(origin, scaled(direction, t)); }

  // How far it is from a place on the ray to where that leaves a block.
  VX_FN float to_exit(Vector place, Triple block) const {
    const auto along = [](float x, int own, float step) {
      const float gap = float((own + (step > 0)) * kBlockSide) - x;
      return step == 0 ? kInfinity<float> : gap / step;
    };
    return lesser(
        lesser(along(place.x, block.x, direction.x), along(place.y, block.y, direction.y)),
        along(place.z, block.z, direction.z));
  }
};

struct Renderer {
  static constexpr float kNearSurface = 1;  // in voxels, as are these
  static constexpr float kLongestNewtonStep = 2, kTolerance = 0.15f;
  static constexpr int kMostNewtonSteps = 6;

  Volume volume;
  Pinhole camera;
  const DepthSpan* spans;
  float voxel_size;
  Rendering out;

  // Steps by the distance in the nearest voxel, and interpolates only near a surface.
  VX_DEVICE void render(int row, int column) const {
    const Index pixel = Index{row} * camera.columns + column;
    const Vector per_depth = camera.ray(float(column) + 0.5f, float(row) + 0.5f);
    const float length = square_root(dot(per_depth, per_depth));
    const Ray ray{camera.position, scaled(per_depth, 1 / length)};
    const DepthSpan span = spans[row / kDepthTile * camera.tile_columns + column / kDepthTile];
    const float end = lesser(float(span.far) * length, kFarthestLocal);

    BlockFinder finder{volume, volume.anchor};
    bool is_inside = false;
    for (float t = span.near() * length; t < end;) {
      const Vector place = ray.at(t);
      const Triple voxel{floor_to_int(place.x), floor_to_int(place.y), floor_to_int(place.z)};
      const Row block = finder.row_of_voxel(voxel);
      if (block == kNoRow) {
        t += ray.to_exit(place, finder.last) + 0.0625f;
        continue;
      }
      const int32_t word = volume.voxels[place_of(block, voxel)];
      const float distance = volume.distance_of(word);
      if (word == 0 || (is_inside && distance < 0)) {
        t += 1;
        continue;
      }
      is_inside = distance < 0;
      if (distance > kNearSurface) {
        t += distance;
      } else if (close_in(finder, ray, t, pixel, voxel_size / length)) {
        return;
      }
    }
    out.depths[pixel] = kNaN<float>;
    for (int c = 0; c < 3; ++c) out.normals[3 * pixel + c] = kNaN<float>;
    for (int c = 0; c < 3 && out.colors; ++c) out.colors[3 * pixel + c] = 0;
  }

  // Looks for a surface near t by Newton's method, which bisects once it has passed one. Writes the
  // pixel if there is one, and otherwise moves t on.
  VX_DEVICE bool close_in(BlockFinder& finder, const Ray& ray, float& t, Index pixel,
                          float to_depth) const {
    float outside = -kInfinity<float>, inside = kInfinity<float>, guess = t;
    VX_KEEP_LOOP for (int i = 0; i < kMostNewtonSteps; ++i) {
      const Cell cell(finder, ray.at(guess));
      if (!cell.has_gradient) break;
      const float slope = dot(cell.gradient, ray.direction);
      (cell.distance > 0 ? outside : inside) = guess;
      const bool is_bracketed = is_finite(inside - outside);
      float step = cell.distance > 0 ? kLongestNewtonStep : -1;
      if (slope < 0) {
        step = lesser(greater(-cell.distance / slope, -kLongestNewtonStep), kLongestNewtonStep);
      } else if (cell.distance > 0 && !is_bracketed) {
        break;  // the ray is leaving this surface
      }
      if (is_bracketed && !(outside <= guess + step && guess + step <= inside)) {
        step = (outside + inside) / 2 - guess;
      }
      guess += step;
      if (magnitude(step) > kTolerance || slope >= 0) continue;
      if (guess <= 0) break;
      out.depths[pixel] = guess * to_depth;
      reinterpret_cast<Vector*>(out.normals)[pixel] = unit(cell.gradient);
      if (out.colors) cell.write_color(volume, out.colors + 3 * pixel);
      return true;
    }
    t = greater(t, outside) + 0.75f;
    return false;
  }
};

}  // namespace detail

void render_volume(Executor& exec, StoredVolume stored, Index blocks, Camera view,
                   double voxel_size, Rendering out) {
  const detail::Volume volume(stored);
  const detail::Pinhole camera(view);
  const Scratch<detail::DepthSpan> spans(exec, camera.tiles());
  fill_bytes(exec, spans.get(), 0, camera.tiles() * sizeof(detail::DepthSpan));
  detail::project_blocks(exec, volume, blocks, camera, spans.get());

  // Tile by tile, since a tile's rays read the same voxels.
  constexpr int kPixels = kDepthTile * kDepthTile;
  const detail::Renderer renderer{volume, camera, spans.get(), float(voxel_size), out};
  for_each_scalar(
      exec, camera.tiles() * kPixels, VX_KERNEL(Index i) {
        const uint32_t tile = uint32_t(i / kPixels), within = uint32_t(i % kPixels);
        const int row = tile / renderer.camera.tile_columns * kDepthTile + within / kDepthTile;
        const int column = tile % renderer.camera.tile_columns * kDepthTile + within % kDepthTile;
        if (row < renderer.camera.rows && column < renderer.camera.columns) {
          renderer.render(row, column);
        }
      });
}

}  // namespace vx
