// Normals, features and mean distances.
#include "analysis/moments.hpp"
#include "neighbors/list_results.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

// The k nearest are listed only in the kernel's own memory.
template <class T, class List>
struct DescribeNearest {
  static constexpr bool kNarrows = true;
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
      variety.add(p.x - own.x, p.y - own.y, p.z - own.z);
    }
    describer.write(query, cloud, moments, count, variety.spans_plane());
  }
};

template <class T, int N>
struct MomentSums {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Real bound;
  Variety<T>* varieties;
  uint32_t unsure;  // the lanes that have not yet seen three distinct points
  Moments<Real> moments{};
  Whole count = 0;

  VX_DEVICE T reach() const { return bound.max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return (packet.best_case(node, child).distance <= bound).any();
  }
  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    Whole inside[kFanOut], near(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      inside[i] = packet.candidate(sites[i]).distance <= bound;
      near = near | (inside[i] & (1 << i));
      count = count - inside[i];
    }
    for (uint32_t bits = near.all_bits(); bits; bits &= bits - 1) {
      const Site<T> site = sites[lowest_bit(bits)];
      const Whole own = N == 1 ? Whole(-1) : inside[lowest_bit(bits)];
      const Real x = select(own, Real(site.x) - packet.at[0], T{0});
      const Real y = select(own, Real(site.y) - packet.at[1], T{0});
      const Real z = select(own, Real(site.z) - packet.at[2], T{0});
      moments.add(x, y, z);
      if (unsure) note_variety(x, y, z);
    }
  }

  VX_DEVICE void note_variety(const Real& x, const Real& y, const Real& z) {
    T offsets[3][N];
    x.store(offsets[0]);
    y.store(offsets[1]);
    z.store(offsets[2]);
    for (uint32_t bits = unsure; bits; bits &= bits - 1) {
      const int lane = N == 1 ? 0 : lowest_bit(bits);
      varieties[lane].add(offsets[0][lane], offsets[1][lane], offsets[2][lane]);
      unsure &= ~(uint32_t{varieties[lane].spans_plane()} << lane);
    }
  }
};

template <class T>
struct DescribeWithin {
  static constexpr bool kNarrows = false;
  Describer<T> describer;
  T bound;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    Variety<T> varieties[N];
    MomentSums<T, N> visitor{Lanes<T, N>::load(walk.bounds), varieties, (1u << N) - 1};
    walk.visit(visitor);
    T sums[9][N];
    SignedLike<T> counts[N];
    VX_UNROLL for (int i = 0; i < 9; ++i) visitor.moments.sums[i].store(sums[i]);
    visitor.count.store(counts);
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      Moments<T> moments;
      VX_UNROLL for (int i = 0; i < 9; ++i) moments.sums[i] = sums[i][lane];
      describer.write(walk.queries[lane], walk.tree.cloud, moments, Row(counts[lane]),
                      varieties[lane].spans_plane());
    }
    return true;
  }
};

}  // namespace detail

void describe_nearest(Executor& exec, Forest forest, PointArray points, double bound, int k,
                      Viewpoints toward, Descriptions out) {
  with_real(forest.type, [&]<class T>(T) {
    const detail::Describer<T> describer{points.as<T>(), toward, out};
    const auto run = [&](auto job) {
      for_each_packet<T>(exec, forest, {points, nullptr, true}, job, k);
    };
    if (k > SortedList<T>::kMost)
      return run(detail::DescribeNearest<T, Heap<T>>{describer, T(bound), k});
    run(detail::DescribeNearest<T, SortedList<T>>{describer, T(bound), k});
  });
}

void describe_within(Executor& exec, Forest forest, PointArray points, double bound,
                     Viewpoints toward, Descriptions out) {
  with_real(forest.type, [&]<class T>(T) {
    const detail::DescribeWithin<T> job{{points.as<T>(), toward, out}, T(bound)};
    // A neighbourhood may be the whole cloud, and Ctrl-C has to be heard even then.
    for_each_packet<T>(exec, forest, {points, nullptr, true}, job,
                       greater(forest.batch.longest / 1024, 64));
  });
}

}  // namespace vx
