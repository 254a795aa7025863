// The Delaunay triangle around each query. Packets settle nearly all of them in float32, and the
// rest are found one by one, exactly. Either way the triangle and its weights are the same.
#include "neighbors/packets.hpp"
#include "neighbors/triangle_exact.hpp"
#include "neighbors/triangle_packet.hpp"
#include "primitives/arrays.hpp"

namespace vx {
namespace detail {

// A cloud's box. Points on a line lie along one of its two diagonals.
template <class T>
struct Extent {
  Planar<T> low, high;
  int32_t is_off_diagonal[2];

  VX_FN bool may_enclose(Planar<T> p) const {
    const bool has_area = is_off_diagonal[0] && is_off_diagonal[1];
    return has_area && low.x <= p.x && p.x <= high.x && low.y <= p.y && p.y <= high.y;
  }
};

// Whether p is off the line through a and b: by more than the rounding of the coordinates, or by a
// thousandth of the distance from a to b.
template <class T>
VX_DEVICE bool is_off_line(Planar<T> p, Planar<T> a, Planar<T> b) {
  const T length = greater(magnitude(b.x - a.x), magnitude(b.y - a.y));
  const Planar<T> along{(b.x - a.x) / length, (b.y - a.y) / length};
  const Planar<T> end = magnitude((p - a).x) <= magnitude((p - b).x) ? a : b, from = p - end;
  const Cross<T> gap(from, along);
  const T rounding = magnitude(along.y) * greater(magnitude(p.x), magnitude(end.x)) +
                     magnitude(along.x) * greater(magnitude(p.y), magnitude(end.y)) + gap.size;
  return !(magnitude(gap.value) <= lesser(4 * kEpsilon<T> * rounding, length / 1000));
}

template <class T>
void measure_extents(Executor& exec, Trees<T> trees, Extent<T>* extents) {
  for_each_scalar(
      exec, trees.batch.clouds, VX_KERNEL(Index cloud) {
        const Tree<T> tree(trees, cloud);
        const Node<T>& root = tree.node(tree.top, 0);
        Extent<T> box{{kInfinity<T>, kInfinity<T>}, {-kInfinity<T>, -kInfinity<T>}, {0, 0}};
        for (int i = 0; i < kFanOut; ++i) {
          box.low = {lesser(box.low.x, root.low[0][i]), lesser(box.low.y, root.low[1][i])};
          box.high = {greater(box.high.x, root.high[0][i]), greater(box.high.y, root.high[1][i])};
        }
        extents[cloud] = box;
      });
  for_each_scalar(
      exec, trees.site_count() / kFanOut, VX_KERNEL(Index leaf) {
        Extent<T>& box = extents[trees.batch.cloud_of_piece(leaf, kFanOutBits)];
        for (int diagonal = 0; diagonal < 2; ++diagonal) {
          int32_t* const is_off = box.is_off_diagonal + diagonal;
          const Planar<T> a{box.low.x, diagonal ? box.high.y : box.low.y};
          const Planar<T> b{box.high.x, diagonal ? box.low.y : box.high.y};
          for (int i = 0; i < kFanOut && !atomic_load(is_off); ++i) {
            const Site<T> site = trees.sites[leaf * kFanOut + i];
            if (site.finite() && is_off_line({site.x, site.y}, a, b)) atomic_store(is_off, 1);
          }
        }
      });
}

// Each corner's weight is the area that the query makes with the other two.
template <class T>
struct Areas {
  T of[3];
  bool all_positive, are_accurate;

  VX_FN Areas(const Corner<T>* corners, Planar<T> query) {
    const Planar<T> a = corners[0].at - query, b = corners[1].at - query, c = corners[2].at - query;
    const Cross<T> crosses[3] = {{b, c}, {c, a}, {a, b}};
    T least = kInfinity<T>, error = 0, largest = 0;
    VX_UNROLL for (int i = 0; i < 3; ++i) {
      of[i] = greater(crosses[i].value, 0);
      least = lesser(least, of[i]);
      largest = greater(largest, of[i]);
      error = greater(error, crosses[i].error());
    }
    all_positive = least > error;
    are_accurate = error < largest * T(sizeof(T) == 4 ? 0x1p-16f : 0x1p-36f) && is_finite(total());
  }

  // The least goes in first, so that the sum does not depend on which corner is the first.
  VX_FN T total() const {
    const T low = lesser(of[0], of[1]), high = greater(of[0], of[1]);
    return (low + lesser(high, of[2])) + greater(high, of[2]);
  }
};

template <class T>
struct TriangleJob {
  static constexpr bool kNarrows = true;

  Points<T> queries;
  const Extent<T>* extents;
  T bound;
  T* weights;
  Row* indices;  // of a query that is still open, they hold the places of its corners so far
  Row* open_queries;
  int32_t* open_count;

  VX_FN bool asks(Row) const { return true; }

  VX_FN Planar<T> place_of(Row query) const { return {queries[query].x, queries[query].y}; }

  // Writes a query's triangle, starting from the corner that is first by x and then y.
  VX_FN void write(Row query, const Corner<T>* corners, const Areas<T>& areas) const {
    const auto precedes = [&](int i, int j) {
      const Planar<T> a = corners[i].at, b = corners[j].at;
      return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y));
    };
    const int first = (precedes(1, 0) & precedes(1, 2)) + 2 * (precedes(2, 0) & precedes(2, 1));
    const T total = areas.total();
    VX_UNROLL for (int i = 0; i < 3; ++i) {
      const Index at = 3 * Index{query} + (i - first + 3 * (i < first));
      weights[at] = areas.of[i] / total;
      indices[at] = corners[i].index;
    }
  }

  VX_FN void write_none(Row query) const {
    for (Index at = 3 * Index{query}; at < 3 * Index{query} + 3; ++at) {
      weights[at] = kNaN<T>;
      indices[at] = kNoRow;
    }
  }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    T x[N], y[N];
    walk.packet.at[0].store(x);
    walk.packet.at[1].store(y);
    float bounds[N];  // a little wide, since they are compared with rounded distances
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const bool may =
          walk.bounds[lane] >= 0 && extents[walk.tree.cloud].may_enclose({x[lane], y[lane]});
      bounds[lane] = may ? float(bound) * 1.001f + kTiny<float> : -1;
    }
    PacketTriangles<T, N, Crew> found(walk, Lanes<float, N>::load(bounds));
    if (!found.search()) return false;
    int32_t places[3][N], certain[N];
    VX_UNROLL for (int i = 0; i < 3; ++i) found.places[i].store(places[i]);
    found.certain().store(certain);
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      const Row query = walk.queries[lane];
      const Row own[3] = {places[0][lane], places[1][lane], places[2][lane]};
      if (query < 0) continue;
      if (bounds[lane] < 0) {
        write_none(query);
      } else if (!certain[lane] || !settle(query, {x[lane], y[lane]}, walk.tree, own)) {
        VX_UNROLL for (int i = 0; i < 3; ++i) indices[3 * Index{query} + i] = own[i];
        open_queries[atomic_add(open_count, 1)] = query;
      }
    }
    return true;
  }

  // Tries to finish a query from a triangle whose circumcircle is known to be empty.
  VX_DEVICE bool settle(Row query, Planar<T> at, const Tree<T>& tree, const Row* places) const {
    if ((places[0] | places[1] | places[2]) < 0) return false;
    Corner<T> corners[3];
    bool are_near = true;
    VX_UNROLL for (int i = 0; i < 3; ++i) {
      corners[i] = Corner<T>::of(tree.sites[places[i]]);
      are_near &= (corners[i].at - at).squared() <= bound;
    }
    const Areas<T> areas(corners, at);
    if (!(are_near & areas.all_positive & areas.are_accurate)) return false;
    write(query, corners, areas);
    return true;
  }

  VX_DEVICE void answer_exactly(Row query, const Tree<T>& tree) const {
    const Planar<T> at = place_of(query);
    ExactTriangle<T> triangle(at, bound);
    if (!triangle.find(tree, indices + 3 * Index{query})) return write_none(query);
    const Corner<T>* const corners = triangle.corners;
    Areas<T> areas(corners, at);
    if (!areas.are_accurate) {
      const IntegerOffsets offsets(corners[0].at, corners[1].at, corners[2].at, at);
      VX_KEEP_LOOP for (int i = 0; i < 3; ++i) {
        const auto area = offsets.cross((i + 1) % 3, (i + 2) % 3);
        areas.of[i] = area.is_negative() ? 0 : area.rounded<T>();
      }
      if (areas.total() == 0) return write_none(query);
    }
    write(query, corners, areas);
  }
};

template <class T>
void find_triangles(Executor& exec, Forest forest, Queries queries, T bound, T* weights,
                    Row* indices) {
  const Trees<T> trees(forest);
  const Splits batch = queries.points.batch;
  const Scratch<Extent<T>> extents(exec, batch.clouds);
  const Scratch<Row> open(exec, batch.rows);
  const Scratch<int32_t> open_count(exec, 1);
  measure_extents(exec, trees, extents.get());
  fill_bytes(exec, open_count.get(), 0, sizeof(int32_t));
  const TriangleJob<T> job{
      queries.points.as<T>(), extents.get(), bound, weights, indices, open.get(), open_count.get()};
  for_each_packet<T>(exec, forest, queries, job, 16);
  for_each_heavy<T>(
      exec, exec.read(open_count.get()), VX_KERNEL(Index i) {
        const Row query = job.open_queries[i];
        job.answer_exactly(query, Tree<T>(trees, batch.cloud_of(query)));
      });
}

}  // namespace detail

void triangles(Executor& exec, Forest forest, Queries queries, double bound, void* weights,
               Row* indices) {
  if (queries.points.batch.rows == 0) return;
  with_real(forest.type, [&]<class T>(T) {
    detail::find_triangles(exec, forest, queries, T(bound), static_cast<T*>(weights), indices);
  });
}

}  // namespace vx
