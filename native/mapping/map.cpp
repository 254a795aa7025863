#include "analysis/moments.hpp"
#include "mapping/mapping.hpp"
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "primitives/scan.hpp"
#include "voxel/cells.hpp"

namespace vx {
namespace detail {

constexpr Index kLeastVoxels = 64;  // for a CPU thread

template <class T>
VX_FN T squared_distance(Point<T> a, Point<T> b) {
  return squared_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

template <class T>
struct Map {
  LinearSearch<Keys<int64_t, 3>> table;
  Point<T>* points;
  const Row* counts;
  Index most_points;
  Cells<T> cells;

  explicit Map(const StoredMap& map)
      : table(map.table),
        points(map.points.as<Point<T>>()),
        counts(map.counts),
        most_points(map.most_points),
        cells(map.lattice) {}

  // To a voxel that is not full. From the newest, which a scanner's next point is most likely near.
  VX_FN void offer(Row row, Row& count, Point<T> p, T bound) const {
    Point<T>* const held = points + row * most_points;
    Row apart = count;
    while (apart > 0 && squared_distance(held[apart - 1], p) > bound) --apart;
    if (apart == 0) held[count++] = p;
  }

  // f(place, point) in the 27 voxels around `query`, its own first, but for those that lie wholly
  // beyond the squared distance `bound`, which f may lower.
  template <class F>
  VX_DEVICE void for_each_near(Point<T> query, const T& bound, F f) const {
    const T at[3] = {query.x, query.y, query.z};
    T gaps[3][3];
    uint64_t own[3];
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const T cell = cells.along(axis, at[axis]), size = cells.size[axis];
      if (!cells.fits_key(cell)) return;
      own[axis] = static_cast<int64_t>(cell);
      // Rounding may put a point of the next voxel just this side of the border.
      const T slack = 4 * std::numeric_limits<T>::epsilon() * (greater(at[axis], -at[axis]) + size);
      const T below = at[axis] - cell * size;
      gaps[axis][0] = 0;
      gaps[axis][1] = greater(below - slack, 0);
      gaps[axis][2] = greater(size - below - slack, 0);
    }
    const auto step = [](int side) { return uint64_t(side == 2) - uint64_t(side == 1); };
    VX_KEEP_LOOP for (int x = 0; x < 3; ++x) {
      VX_KEEP_LOOP for (int y = 0; y < 3; ++y) {
        if (squared_length(gaps[0][x], gaps[1][y], T{0}) > bound) continue;
        VX_KEEP_LOOP for (int z = 0; z < 3; ++z) {
          if (squared_length(gaps[0][x], gaps[1][y], gaps[2][z]) > bound) continue;
          const int64_t key[3] = {int64_t(own[0] + step(x)), int64_t(own[1] + step(y)),
                                  int64_t(own[2] + step(z))};
          const Row row = table.find(key, table.keys.hash(key));
          if (row == kNoRow) continue;
          const Index first = row * most_points, end = first + counts[row];
          for (Index place = first; place < end; ++place) f(place, points[place]);
        }
      }
    }
  }
};

template <class T>
void join_voxels(Executor& exec, Map<T> map, Arrivals arrivals, T bound, Row* new_counts) {
  const Points<T> points = arrivals.points.as<T>();
  const Index count = arrivals.points.batch.rows, voxels = arrivals.voxels;
  if (!exec.cpu_schedule()) {
    return for_each(
        exec, voxels, VX_KERNEL(Index voxel) {
          const Row row = arrivals.rows[voxel], end = arrivals.starts[voxel + 1];
          Row held = map.counts[row];
          for (Row i = arrivals.starts[voxel]; i < end && held < map.most_points; ++i) {
            map.offer(row, held, points[arrivals.order[i]], bound);
          }
          new_counts[voxel] = held;
        });
  }
  // Each thread owns a range of voxels, and picks their points out of all. That spares a sort.
  copy_rows(exec, new_counts, {}, map.counts, {arrivals.rows, false}, voxels, sizeof(Row), nullptr);
  constexpr Index kBlock = 1 << 20;  // for Ctrl-C
  const Index length = greater(ceil_div(voxels, 2 * exec.threads()), kLeastVoxels);
  for (Index first = 0; first < count; first += kBlock) {
    for_each_chunk(
        exec, voxels, length, VX_KERNEL(Index low, Index high) {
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
      exec, count, VX_KERNEL(Index i) {
        flags[i] = squared_distance(map.points[rows[i] * map.most_points], origin) >= least;
      });
}

template <class T>
void find_nearest(Executor& exec, Map<T> map, Points<T> queries, Index count, T bound,
                  Index* places, T* distances) {
  for_each_heavy(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> query = queries[i];
        T best = bound;
        Index found = -1;
        map.for_each_near(query, best, [&](Index place, Point<T> p) {
          const T distance = squared_distance(p, query);
          found = choose(distance <= best, place, found);
          best = lesser(best, distance);
        });
        places[i] = found;
        if (distances) distances[i] = found < 0 ? kInfinity<T> : square_root(best);
      });
}

template <class T>
void fit_normals(Executor& exec, Map<T> map, const Index* places, Index count, Index* known,
                 Point<T>* normals) {
  for_each_heavy(
      exec, count, VX_KERNEL(Index i) {
        if (places[i] < 0 || places[i] == known[i]) return;
        known[i] = places[i];
        const Point<T> own = map.points[places[i]];
        const T bound = map.cells.size[0] * map.cells.size[0];
        Moments<T> moments;
        Row near = 0;
        map.for_each_near(own, bound, [&](Index, Point<T> p) {
          const bool inside = squared_distance(p, own) <= bound;
          const T weight = inside;
          moments.add((p.x - own.x) * weight, (p.y - own.y) * weight, (p.z - own.z) * weight);
          near += inside;
        });
        normals[i] = near < 3 ? Point<T>{kNaN<T>, kNaN<T>, kNaN<T>}
                              : eigen_of(moments.covariance(near)).vector;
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
  const Index words = 3 * map.points.type.bytes / 4, most = map.most_points;
  const uint32_t* const from = map.points.as<uint32_t>();
  uint32_t* const to = static_cast<uint32_t*>(points);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const uint32_t* const held = from + rows[i] * most * words;
        const Index first = starts[i] * words, length = starts[i + 1] * words - first;
        for (Index word = 0; word < length; ++word) to[first + word] = held[word];
      });
}

void nearest_in_map(Executor& exec, StoredMap map, PointArray queries, double bound, Index* places,
                    void* distances) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::find_nearest(exec, detail::Map<T>(map), queries.as<T>(), queries.batch.rows, T(bound),
                         places, static_cast<T*>(distances));
  });
}

void normals_in_map(Executor& exec, StoredMap map, const Index* places, Index count, Index* known,
                    void* normals) {
  with_real(map.points.type, [&]<class T>(T) {
    detail::fit_normals(exec, detail::Map<T>(map), places, count, known,
                        static_cast<Point<T>*>(normals));
  });
}

}  // namespace vx
