// Normals, features and mean distances.
#include "analysis/ball.hpp"
#include "neighbors/list_results.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

// The k nearest are listed only in the kernel's own memory.
template <class T, class List>
struct DescribeNearest {
  static constexpr bool kNarrows = true;
  static constexpr int kRegisters = List::kRegisters;
  Describer<T> describer;
  T bound;
  int k;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    constexpr int kRoom = std::is_same_v<List, Heap<T>> ? kMostNeighbors : 1;
    T distances[N][kRoom];
    Row indices[N][kRoom];
    ListResults<T, N, List> results;
    results.by_index = false;
    for (int lane = 0; lane < N; ++lane)
      results.lists[lane].start(k, distances[lane], indices[lane]);
    if (!results.collect(walk, k)) return false;
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] >= 0) write(walk.queries[lane], walk.tree.cloud, results.lists[lane]);
    }
    return true;
  }

  VX_DEVICE void write(Row query, Row cloud, const List& list) const {
    const int count = static_cast<int>(list.size);
    if (describer.out.mean_distance) {
      T total = 0;
      for (int i = 1; i < count; ++i) total += square_root(list.distances[i]);
      return describer.put(describer.out.mean_distance, query,
                           count ? total / greater(count - 1, 1) : kNaN<T>);
    }
    const Point<T> own = describer.points[query];
    Moments<T> moments;
    Variety<T> variety;
    for (int i = 0; i < count; ++i) {
      const Point<T> p = describer.points[list.indices[i]];
      moments.add(p.x - own.x, p.y - own.y, p.z - own.z);
      variety.add(p);
    }
    describer.write(query, cloud, {moments, count, variety.spans_plane()});
  }
};

template <class T>
struct DescribeWithin {
  static constexpr bool kNarrows = false;
  Describer<T> describer;
  Subtrees<T> subtrees;
  T bound;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    for_each_ball(walk, subtrees, [&](int lane, const Neighborhood<T>& ball) {
      describer.write(walk.queries[lane], walk.tree.cloud, ball);
    });
    return true;
  }
};

}  // namespace detail

void describe_nearest(Executor& exec, Forest forest, PointArray points, double bound, int k,
                      Viewpoints toward, Descriptions out) {
  with_real(forest.type, [&]<class T>(T) {
    const detail::Describer<T> describer{points.as<T>(), toward, out};
    with_list<T>(k, [&]<class List>(List) {
      const detail::DescribeNearest<T, List> job{describer, T(bound), k};
      for_each_packet<T>(exec, forest, {points, nullptr, true}, job, k);
    });
  });
}

void describe_within(Executor& exec, Forest forest, PointArray points, double bound,
                     Viewpoints toward, Descriptions out) {
  with_real(forest.type, [&]<class T>(T) {
    const auto table = detail::summarise_subtrees<T>(exec, forest);
    const detail::DescribeWithin<T> job{{points.as<T>(), toward, out}, table.subtrees, T(bound)};
    // A neighbourhood may be the whole cloud, and Ctrl-C has to be heard even then.
    for_each_packet<T>(exec, forest, {points, nullptr, true}, job,
                       greater(forest.batch.longest / 1024, 64));
  });
}

}  // namespace vx
