// Fusing a sweep. The points in a voxel become a surfel: a small disc of the surface. It gives the
// voxels in a cylinder along its normal their distances to its plane.
//
// A band along the ray would be simpler, but it hardly gets below ground that is seen from afar,
// and its distances depend on the view.
#include "primitives/bits.hpp"
#include "volume/block_lists.hpp"
#include "volume/placement.hpp"

namespace vx {
namespace detail {

// In voxels. A narrower cylinder would leave holes between the points, and a wider one rounds
// edges.
constexpr float kSurfelRadius = 1.5f;
// The points of one laser lie on a cone about the sensor, whatever they hit. So a plane that holds
// the ray as closely as this cosine is that cone, and not the surface.
constexpr float kLeastIncidence = 0.03f;

struct alignas(16) Surfel {
  Vector centre;
  float points;
  Vector normal;  // faces the sensor
  int32_t color;

  // Around the cylinder, with a margin for rounding.
  VX_DEVICE Vector half_sides(float truncation) const {
    const auto along = [&](float n) {
      return truncation * magnitude(n) + kSurfelRadius * square_root(greater(1 - n * n, 0)) + 0.03f;
    };
    return {along(normal.x), along(normal.y), along(normal.z)};
  }

  VX_DEVICE Box box(float truncation) const {
    const Vector half = half_sides(truncation);
    return {minus(centre, half), plus(centre, half)};
  }

  // False only if the cylinder misses all of a block's voxels.
  VX_FN bool reaches(Vector block_centre, float truncation) const {
    const Vector offset = minus(block_centre, centre), aside = cross(normal, offset);
    const auto excess = [&](float across, float a, float b) {
      return magnitude(across) - kHalfSpan * (magnitude(a) + magnitude(b));
    };
    const float sideways =
        greater(excess(aside.x, normal.y, normal.z),
                greater(excess(aside.y, normal.z, normal.x), excess(aside.z, normal.x, normal.y)));
    const float lengthways = magnitude(dot(normal, offset)) - block_reach(normal);
    return (sideways <= kSurfelRadius) & (lengthways <= truncation);
  }
};
static_assert(sizeof(Surfel) == 4 * kSurfelWords);

// The weighted sums over the surfels, for N voxels in a row.
template <int N>
struct SurfelSums {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;
  Real weight = 0, distance = 0, channels[3] = {0, 0, 0};

  // The offset from the surfel is (x, y, z). A voxel outside the cylinder adds exactly nothing.
  VX_FN void add(const Surfel& surfel, const Real& x, float y, float z, float truncation,
                 bool colored) {
    const Real height = x * surfel.normal.x + (y * surfel.normal.y + z * surfel.normal.z);
    const Real height_squared = height * height;
    const Real aside_squared = x * x + (y * y + z * z) - height_squared;
    const Real closeness = lane_max(Real(kSurfelRadius * kSurfelRadius) - aside_squared, 0.f);
    // Near a corner, the nearer of its two surfaces has to prevail.
    const Real root = closeness / (height_squared + 1.f);
    const Real share =
        select(height_squared <= truncation * truncation, root * root * surfel.points, 0.f);
    weight = weight + share;
    distance = distance + share * height;
    if (!colored) return;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      channels[c] = channels[c] + share * float(channel_of(surfel.color, c));
    }
  }

  // All that a sweep says of a voxel is one observation.
  VX_FN void commit(const Integrator<N>& integrator, Index at) const {
    const Word seen = Real(0) < weight;
    const Real total = select(seen, weight, 1.f);
    Word color = 0;
    if (integrator.colors) {
      VX_UNROLL for (int c = 0; c < 3; ++c) {
        color = color | converted<int32_t>(channels[c] / total + 0.5f) << 10 * c;
      }
    }
    integrator.observe(at, seen, distance / total, 0, color);
  }
};

struct SweepFusion {
  Volume volume;
  Update update;
  SurfelsByBlock sweep;
  bool colored;

  // f(surfel), in order, with its centre as an offset from the centre of the block's first voxel.
  template <class F>
  VX_DEVICE void for_each_surfel(Index block, F f) const {
    const Vector first = plus(volume.corner_of(update.keys + 3 * block), Vector{0.5f, 0.5f, 0.5f});
    const Row end = sweep.starts[block + 1];
    VX_KEEP_LOOP for (Row i = sweep.starts[block]; i < end; ++i) {
      Surfel surfel = static_cast<const Surfel*>(sweep.surfels)[sweep.owners[sweep.order[i]]];
      surfel.centre = minus(surfel.centre, first);
      f(surfel);
    }
  }
};

// Each voxel goes through all the surfels of its block.
inline void fuse_by_voxel(Executor& exec, SweepFusion fusion) {
  const Integrator<1> integrator(fusion.volume, fusion.update, fusion.colored);
  for_each(
      exec, fusion.update.count * kBlockVoxels, VX_KERNEL(Index i) {
        const Index block = i / kBlockVoxels;
        const int voxel = int(i % kBlockVoxels);
        const Vector own{float(voxel % kBlockSide), float(voxel / kBlockSide % kBlockSide),
                         float(voxel / kBlockSide / kBlockSide)};
        SurfelSums<1> sums;
        fusion.for_each_surfel(block, [&](const Surfel& surfel) {
          const Vector offset = minus(own, surfel.centre);
          sums.add(surfel, offset.x, offset.y, offset.z, fusion.volume.truncation, fusion.colored);
        });
        if (sums.weight.first() == 0) return;
        sums.commit(integrator, Index{fusion.update.rows[block]} * kBlockVoxels + voxel);
      });
}

// Each surfel adds to the rows of voxels in its box. The sums are the same, to the bit.
inline void fuse_by_surfel(Executor& exec, SweepFusion fusion) {
  using Sums = SurfelSums<kBlockSide>;
  const Integrator<kBlockSide> integrator(fusion.volume, fusion.update, fusion.colored);
  for_each_chunk(
      exec, fusion.update.count, 32, VX_KERNEL(Index begin, Index end) {
        const float truncation = fusion.volume.truncation;
        Sums rows[kBlockSide * kBlockSide];
        for (Index block = begin; block < end; ++block) {
          const Index start = Index{fusion.update.rows[block]} * kBlockVoxels;
          for (int i = 0; i < kBlockVoxels; i += 16) prefetch(fusion.volume.voxels + start + i);
          uint64_t used = 0;  // a bit for each row
          fusion.for_each_surfel(block, [&](const Surfel& surfel) {
            const Vector half = surfel.half_sides(truncation), centre = surfel.centre;
            const auto first = [](float low) { return greater(floor_to_int(low) + 1, 0); };
            const auto last = [](float high) { return lesser(floor_to_int(high), kBlockSide - 1); };
            const int first_y = first(centre.y - half.y), last_y = last(centre.y + half.y);
            const int first_z = first(centre.z - half.z), last_z = last(centre.z + half.z);
            const auto x = Sums::Real::counting() - centre.x;
            VX_KEEP_LOOP for (int z = first_z; z <= last_z; ++z) {
              VX_KEEP_LOOP for (int y = first_y; y <= last_y; ++y) {
                const int row = z * kBlockSide + y;
                rows[row].add(surfel, x, float(y) - centre.y, float(z) - centre.z, truncation,
                              fusion.colored);
                used |= uint64_t{1} << row;
              }
            }
          });
          for_each_bit(used, [&](int row) {
            rows[row].commit(integrator, start + row * kBlockSide);
            rows[row] = {};
          });
        }
      });
}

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

void make_surfels(Executor& exec, PooledSweep sweep, std::array<double, 3> sensor, void* surfels) {
  using namespace detail;
  const Vector eye = vector_of(sensor.data());
  const Points<float> centroids{sweep.centroids, 3}, normals{sweep.normals, 3};
  for_each_scalar(
      exec, sweep.count, VX_KERNEL(Index i) {
        const Vector centre = centroids[i], to_sensor = unit(minus(eye, centre));
        const Vector fitted = normals[sweep.normal_rows[i]];
        const float incidence = dot(fitted, to_sensor);  // NaN if no plane was fitted
        Vector normal = to_sensor.finite() ? to_sensor : Vector{0, 0, 1};
        if (magnitude(incidence) >= kLeastIncidence) {
          normal = scaled(fitted, incidence < 0 ? -1.f : 1.f);
        }
        int32_t color = 0;
        for (int c = 0; c < 3 && sweep.colors; ++c) {
          color |= int32_t(4 * sweep.colors[3 * i + c] + 0.5f) << 10 * c;
        }
        static_cast<Surfel*>(surfels)[i] = {centre, float(sweep.counts[i]), normal, color};
      });
}

Index count_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                          Index* starts) {
  const auto* const all = static_cast<const detail::Surfel*>(surfels);
  const float reach = float(truncation);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) { starts[i] = all[i].box(reach).count_blocks(); });
  return detail::total_of_counts(exec, starts, count);
}

void list_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                        BlockList list, Row* owners) {
  const auto* const all = static_cast<const detail::Surfel*>(surfels);
  const float reach = float(truncation);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const detail::Surfel surfel = all[i];
        Index at = list.starts[i];
        surfel.box(reach).list_blocks(list, at, [&](detail::Vector centre) {
          owners[at++] = Row(i);
          return surfel.reaches(centre, reach);
        });
      });
}

void fuse_surfels(Executor& exec, StoredVolume volume, Update update, SurfelsByBlock sweep,
                  bool colored) {
  const detail::SweepFusion fusion{detail::Volume(volume), update, sweep, colored};
  if (exec.cpu_schedule()) return detail::fuse_by_surfel(exec, fusion);
  detail::fuse_by_voxel(exec, fusion);
}

}  // namespace vx
