// From a sweep's points to surfels. The hard part is their normals: a lidar's points are close
// along each laser's ring and far apart between rings, so the nearest ones often lie on a line.
// Planes are therefore fitted at several scales, and a surfel takes the finest that suits it.
#include "analysis/moments.hpp"
#include "volume/surfel.hpp"

namespace vx {
namespace detail {

// These compare the variances of a plane's points along its three axes, in voxels squared. A line
// is no plane, and nor is what is thick both in voxels and beside its width.
constexpr float kLeastWidth = 0.03f, kMostThickness = 2, kMostRelativeThickness = 0.01f;
// A surfel that is further from a plane, in voxels, is on another surface.
constexpr float kMostOffset = 1.5f;
// The points of one laser lie on a cone about the sensor, whatever they hit. So a plane that holds
// the ray as closely as this cosine is that cone, and not the surface.
constexpr float kLeastIncidence = 0.02f;
// Where a ray grazes a surface, a small error in the normal turns it to the wrong side. So a surfel
// is doubtful unless the cosine passes so many times the plane's thickness over its width, or is
// safe.
constexpr float kTiltsOfDoubt = 3, kSafeIncidence = 0.35f;

struct alignas(16) CellPlane {
  Vector normal;  // NaN where there is no plane
  float sure_incidence;
};

VX_FN CellPlane plane_through(Points<float> points, Vector own, const Row* neighbors) {
  Moments<float> moments;
  Row count = 0;
  VX_UNROLL for (int i = 0; i < kPlaneNeighbors; ++i) {
    const bool exists = neighbors[i] != kNoRow;
    const Vector offset = scaled(minus(points[greater(neighbors[i], 0)], own), exists ? 1.f : 0.f);
    moments.add(offset.x, offset.y, offset.z);
    count += exists;
  }
  const Eigen<float> axes = eigen_of(moments.covariance(count));
  const float thickest = greater(kMostThickness, kMostRelativeThickness * axes.middle);
  const bool is_plane = axes.middle > kLeastWidth * axes.greatest && axes.least < thickest;
  const float doubt = kTiltsOfDoubt * square_root(axes.least / axes.middle);
  return {scaled(axes.vector, is_plane ? 1 : kNaN<float>), lesser(doubt, kSafeIncidence)};
}

// Gives a surfel its cell's normal, if there is a plane there that the surfel lies on.
VX_FN bool takes_normal(const PlaneScale& scale, Row cell, Vector to_sensor, Surfel& surfel) {
  const auto [normal, sure_incidence] = reinterpret_cast<const CellPlane*>(scale.planes)[cell];
  const float incidence = dot(normal, to_sensor);
  const float offset = dot(normal, minus(surfel.centre, Points<float>{scale.points, 3}[cell]));
  const bool suits = magnitude(incidence) >= kLeastIncidence && magnitude(offset) <= kMostOffset;
  if (!suits) return false;
  surfel.normal = scaled(normal, incidence < 0 ? -1.f : 1.f);
  if (magnitude(incidence) < sure_incidence) surfel.weight = kDoubtfulWeight;
  return true;
}

// The anchor is a sum of two parts, since float32 may not hold it. Subtracting the first from a
// point that is near it is exact.
template <class T>
struct Localizer {
  T coarse[3], fine[3], scales[3];

  explicit Localizer(const Placement& placement) {
    for (int axis = 0; axis < 3; ++axis) {
      coarse[axis] = T(placement.anchor[axis]);
      fine[axis] = T(placement.anchor[axis] - coarse[axis]);
      scales[axis] = T(placement.scales[axis]);
    }
  }

  VX_FN T along(int axis, T x) const { return (x - coarse[axis] - fine[axis]) * scales[axis]; }
  VX_FN Point<T> local(Point<T> p) const { return {along(0, p.x), along(1, p.y), along(2, p.z)}; }
};

template <class T>
void localize(Executor& exec, Points<T> points, Index count, Localizer<T> localizer, Vector sensor,
              Vector* local) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = localizer.local(points[i]);
        // Far points stay finite, so that their sweep is refused.
        const auto narrowed = [](T x) {
          return float(lesser(greater(x, -2 * kFarthestLocal), 2 * kFarthestLocal));
        };
        const Vector near{narrowed(p.x), narrowed(p.y), narrowed(p.z)};
        const Vector ray = minus(near, sensor);
        // Many drivers put a pulse that had no echo at the sensor.
        const bool is_echo = points[i].finite() && dot(ray, ray) > 0.25f;
        local[i] = is_echo ? near : Vector{kNaN<float>, kNaN<float>, kNaN<float>};
      });
}

}  // namespace detail

void localize_sweep(Executor& exec, PointArray points, Placement placement,
                    std::array<double, 3> sensor, float* local) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::localize(exec, points.as<T>(), points.batch.rows, detail::Localizer<T>(placement),
                     detail::vector_of(sensor.data()), reinterpret_cast<detail::Vector*>(local));
  });
}

Index number_local_cells(Executor& exec, const float* local, Index count, double side, Row* cells,
                         Row* firsts) {
  using namespace detail;
  const Scratch<int64_t> memory(exec, count);
  int64_t* const codes = memory.get();
  const Points<float> points{local, 3};
  const float per_side = 1.f / float(side);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const bool is_finite = points[i].finite();
        const auto along = [&](float x) { return floor_to_int(is_finite ? x * per_side : 0); };
        codes[i] = code_of({along(points[i].x), along(points[i].y), along(points[i].z)});
        cells[i] = is_finite ? kNoRow : kLastRow;
      });
  return number_distinct(exec, kCodeFormat, codes, count, count, cells, firsts);
}

void fit_cell_planes(Executor& exec, const float* points, Index count, const Row* neighbors,
                     float* planes) {
  // Apart from the search, so that a CPU can solve for several planes at once.
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const Points<float> all{points, 3};
        reinterpret_cast<detail::CellPlane*>(planes)[i] =
            detail::plane_through(all, all[i], neighbors + i * kPlaneNeighbors);
      });
}

void make_surfels(Executor& exec, PooledSweep sweep, std::array<double, 3> sensor, void* surfels) {
  using namespace detail;
  const Vector eye = vector_of(sensor.data());
  const Points<float> centroids{sweep.centroids, 3};
  for_each_scalar(
      exec, sweep.count, VX_KERNEL(Index i) {
        const Vector centre = centroids[i], to_sensor = unit(minus(eye, centre));
        Surfel surfel{centre, float(sweep.counts[i]), to_sensor, 0};
        if (!to_sensor.finite()) surfel.normal = {0, 0, 1};
        Row cell = Row(i);
        const auto takes = [&](const PlaneScale& scale) {
          cell = scale.cells[cell];
          return takes_normal(scale, cell, to_sensor, surfel);
        };
        if (!takes(sweep.fine) && !takes(sweep.middle) && !takes(sweep.coarse)) {
          surfel.weight = kGuessedWeight;
        }
        for (int c = 0; c < 3 && sweep.colors; ++c) {
          surfel.color |= int32_t(2 * sweep.colors[3 * i + c] + 0.5f) << kChannelBits * c;
        }
        static_cast<Surfel*>(surfels)[i] = surfel;
      });
}

}  // namespace vx
