#include "mapping/map.hpp"

#include "analysis/moments.hpp"
#include "mapping/surfaces.hpp"
#include "primitives/crews.hpp"
#include "primitives/scan.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

constexpr Index kLeastVoxels = 64;  // that are worth a CPU thread

template <class T>
VX_FN T squared_distance(Point<T> a, Point<T> b) {
  return squared_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

template <class T>
struct Map {
  using Real = Lanes<T, kMapLanes>;

  LinearSearch<Keys<int64_t, 3>> table;
  T* coordinates;
  const Row* counts;
  Index most_points, stride;
  Cells<T> cells;

  explicit Map(const StoredMap& map)
      : table(map.table),
        coordinates(map.points.as<T>()),
        counts(map.counts),
        most_points(map.most_points),
        stride(ceil_div(most_points, kMapLanes) * kMapLanes),
        cells(map.lattice) {}

  VX_FN T* axis_of(Row row, int axis) const {
    return coordinates + (3 * Index{row} + axis) * stride;
  }
  VX_FN Point<T> point(Row row, int i) const {
    return {axis_of(row, 0)[i], axis_of(row, 1)[i], axis_of(row, 2)[i]};
  }

  // Calls f(offsets from p, which of them exist) for a voxel's first `count` points, a few at once.
  template <class F>
  VX_FN void for_each_offset(Row row, Row count, Point<T> p, F f) const {
    using Whole = typename Real::Mask;
    const SignedLike<T> lanes[kMapLanes] = {0, 1, 2, 3};
    VX_KEEP_LOOP for (int i = 0; i < count; i += kMapLanes) {
      const auto along = [&](int axis, T x) {
        return Real::load(axis_of(row, axis) + i) - Real(x);
      };
      f(Point<Real>{along(0, p.x), along(1, p.y), along(2, p.z)},
        Whole::load(lanes) < Whole(count - i));
    }
  }

  VX_FN T least_squared_distance(Row row, Row count, Point<T> p) const {
    Real least(kInfinity<T>);
    for_each_offset(row, count, p, [&](const Point<Real>& d, const typename Real::Mask& exists) {
      least = select(exists, lane_min(squared_length(d.x, d.y, d.z), least), least);
    });
    return least.min();
  }

  // Appends p, unless a point lies within the squared distance `bound`. The voxel must have room.
  VX_FN void offer(Row row, Row& count, Point<T> p, T bound) const {
    if (count > 0 && least_squared_distance(row, count, p) <= bound) return;
    axis_of(row, 0)[count] = p.x;
    axis_of(row, 1)[count] = p.y;
    axis_of(row, 2)[count++] = p.z;
  }

  // Calls f(row) for the voxels up to `rings` steps from `query`'s own, which comes first. Skips
  // those that lie wholly beyond the squared distance `bound`, which f may lower as it goes.
  template <class F>
  VX_DEVICE void for_each_near(Point<T> query, const T& bound, int rings, F f) const {
    const T at[3] = {query.x, query.y, query.z};
    T below[3], above[3];  // for each axis, the distances to the next voxels
    uint64_t own[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const T cell = cells.along(axis, at[axis]), size = cells.size[axis];
      if (!cells.fits_key(cell)) return;
      own[axis] = static_cast<int64_t>(cell);
      // Rounding may put a point of the next voxel just this side of the border.
      const T slack = 4 * std::numeric_limits<T>::epsilon() * (greater(at[axis], -at[axis]) + size);
      const T within = at[axis] - cell * size;
      below[axis] = greater(within - slack, 0);
      above[axis] = greater(size - within - slack, 0);
    }
    // Calls g(key, squared gap so far) for the steps 0, -1, 1, -2, 2 and so on along an axis.
    const auto along = [&](int axis, T so_far, auto g) {
      T passed = 0;
      VX_KEEP_LOOP for (int side = 0; side <= 2 * rings; ++side) {
        const int ring = (side + 1) / 2;
        if (side % 2 && ring > 1) {
          passed += cells.size[axis];
          if (so_far + passed * passed > bound) return;
        }
        const T gap = side == 0 ? 0 : passed + (side % 2 ? below[axis] : above[axis]);
        if (so_far + gap * gap > bound) continue;
        g(int64_t(own[axis] + uint64_t(side % 2 ? -ring : ring)), so_far + gap * gap);
      }
    };
    along(0, T{0}, [&](int64_t x, T gap_x) {
      along(1, gap_x, [&](int64_t y, T gap_xy) {
        along(2, gap_xy, [&](int64_t z, T) {
          const int64_t key[3] = {x, y, z};
          const Row row = table.find(key, table.keys.hash(key));
          if (row != kNoRow) f(row);
        });
      });
    });
  }
};

template <class T>
void join_voxels(Executor& exec, Map<T> map, Arrivals arrivals, T bound, Row* new_counts) {
  const Points<T> points = arrivals.points.as<T>();
  const Index count = arrivals.points.batch.rows, voxels = arrivals.voxels;
  if (!exec.cpu_schedule()) {
    return for_each_on_gpu(
        exec, voxels, VX_KERNEL(Index voxel) {
          const Row row = arrivals.rows[voxel], end = arrivals.starts[voxel + 1];
          Row held = map.counts[row];
          for (Row i = arrivals.starts[voxel]; i < end && held < map.most_points; ++i) {
            map.offer(row, held, points[arrivals.order[i]], bound);
          }
          new_counts[voxel] = held;
        });
  }
  // Each thread owns a range of voxels, and scans all the points for its own. That avoids a sort.
  constexpr Index kBlock = 1 << 20;  // points in one launch, so that Ctrl-C is noticed soon
  const Index length = greater(ceil_div(voxels, 2 * exec.threads()), kLeastVoxels);
  for (Index first = 0; first < count; first += kBlock) {
    for_each_chunk(
        exec, voxels, length, VX_KERNEL(Index low, Index high) {
          for (Index voxel = low; voxel < high && first == 0; ++voxel) {
            new_counts[voxel] = map.counts[arrivals.rows[voxel]];
          }
          for (Index i = first; i < lesser(first + kBlock, count); ++i) {
            const Row voxel = arrivals.inverse[i];
            if (uint64_t(voxel - low) >= uint64_t(high - low) ||
                new_counts[voxel] == map.most_points)
              continue;
            map.offer(arrivals.rows[voxel], new_counts[voxel], points[i], bound);
          }
        });
  }
}

template <class T>
void flag_far(Executor& exec, Map<T> map, const Row* rows, Index count, Point<T> origin, T least,
              uint8_t* flags) {
  for_each_scalar(
      exec, count,
      VX_KERNEL(Index i) { flags[i] = squared_distance(map.point(rows[i], 0), origin) >= least; });
}

template <class T>
void list_points(Executor& exec, Map<T> map, const Row* rows, Index count, const Index* starts,
                 Point<T>* points) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        for (int j = 0; j < map.counts[rows[i]]; ++j) points[starts[i] + j] = map.point(rows[i], j);
      });
}

template <class T>
void find_nearest(Executor& exec, Map<T> map, Points<T> queries, Index count, T bound, int rings,
                  Point<T>* points, Index* ids, T* distances) {
  for_each_heavy<T>(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> query = queries[i];
        T best = bound;
        Row found = kNoRow, at = 0;
        map.for_each_near(query, best, rings, [&](Row row) {
          const T distance = map.least_squared_distance(row, map.counts[row], query);
          found = choose(distance <= best, row, found);
          best = lesser(best, distance);
        });
        const bool none = found == kNoRow;
        while (!none && squared_distance(map.point(found, at), query) > best) ++at;
        points[i] = none ? Point<T>{kNaN<T>, kNaN<T>, kNaN<T>} : map.point(found, at);
        ids[i] = none ? -1 : found * map.stride + at;
        if (distances) distances[i] = none ? kInfinity<T> : square_root(best);
      });
}

template <class T>
void fit_normals(Executor& exec, Map<T> map, Points<T> points, const Index* ids, Index count,
                 MapNormals out) {
  using Real = typename Map<T>::Real;
  Point<T>* const normals = static_cast<Point<T>*>(out.vectors);
  const Point<T>* const plane_normal = static_cast<const Point<T>*>(out.plane_normal);
  for_each_heavy<T>(
      exec, count, VX_KERNEL(Index i) {
        if (ids[i] < 0 || ids[i] == out.known[i]) return;
        out.known[i] = ids[i];
        const Point<T> own = points[i];
        const T bound = map.cells.size[0] * map.cells.size[0];
        Moments<Real> by_lane{};
        typename Real::Mask counts = 0;
        const auto add = [&](const Point<Real>& d, const typename Real::Mask& exists) {
          const auto inside = exists & (dot(d, d) <= Real(bound));
          const auto counted = [&](const Real& x) { return select(inside, x, Real(0)); };
          by_lane.add(counted(d.x), counted(d.y), counted(d.z));
          counts = counts - inside;
        };
        map.for_each_near(own, bound, 1,
                          [&](Row row) { map.for_each_offset(row, map.counts[row], own, add); });
        Moments<T> moments;
        VX_UNROLL for (int j = 0; j < 9; ++j) moments.sums[j] = crew_sum(Solo{}, by_lane.sums[j]);
        const Row near = Row(crew_sum(Solo{}, counts));
        const Eigen<T> eigen = eigen_of(extruded(moments.covariance(near), plane_normal));
        const bool enough = near >= (plane_normal ? 2 : 3);
        normals[i] = enough ? eigen.vector : Point<T>{kNaN<T>, kNaN<T>, kNaN<T>};
        out.shapes[i] =
            shape_of(eigen.greatest, eigen.middle, eigen.least, plane_normal != nullptr);
      });
}

}  // namespace detail

void join_voxels(Executor& exec, StoredMap map, Arrivals arrivals, double bound, Row* new_counts) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::join_voxels(exec, detail::Map<T>(map), arrivals, T(bound), new_counts);
  });
}

void flag_far_voxels(Executor& exec, StoredMap map, const Row* rows, Index count,
                     std::array<double, 3> origin, double least, uint8_t* flags) {
  with_real(map.points.type, [&]<class T>(T) {
    const Point<T> from{T(origin[0]), T(origin[1]), T(origin[2])};
    detail::flag_far(exec, detail::Map<T>(map), rows, count, from, T(least), flags);
  });
}

Index count_map_points(Executor& exec, StoredMap map, const Row* rows, Index count, Index* starts) {
  const Row* const counts = map.counts;
  for_each_scalar(exec, count, VX_KERNEL(Index i) { starts[i] = counts[rows[i]]; });
  exclusive_scan(exec, starts, count + 1);
  return exec.read(starts + count);
}

void list_map_points(Executor& exec, StoredMap map, const Row* rows, Index count,
                     const Index* starts, void* points) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::list_points(exec, detail::Map<T>(map), rows, count, starts,
                        static_cast<Point<T>*>(points));
  });
}

void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, int rings,
                    void* points, Index* ids, void* distances) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::find_nearest(exec, detail::Map<T>(map), queries.as<T>(), queries.batch.rows, T(bound),
                         rings, static_cast<Point<T>*>(points), ids, static_cast<T*>(distances));
  });
}

void normals_in_map(Executor& exec, StoredMap map, PointArray points, const Index* ids,
                    MapNormals out) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::fit_normals(exec, detail::Map<T>(map), points.as<T>(), ids, points.batch.rows, out);
  });
}

}  // namespace vx
