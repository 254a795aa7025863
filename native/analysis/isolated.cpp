// Birds, false echoes and strays. docs/neighborhoods.md explains the rule and its constants.
#include "analysis/analysis.hpp"
#include "neighbors/list_results.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

template <class T, class List>
struct NthNeighbor {
  static constexpr bool kNarrows = true;
  static constexpr int kRegisters = List::kRegisters;
  T bound;
  int k;  // with the point itself
  T* distances;
  Row* rows;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    constexpr int kRoom = std::is_same_v<List, Heap<T>> ? kMostNeighbors : 1;
    T heap_distances[N][kRoom];
    Row heap_rows[N][kRoom];
    ListResults<T, N, List> results;
    results.by_index = false;
    for (int lane = 0; lane < N; ++lane)
      results.lists[lane].start(k, heap_distances[lane], heap_rows[lane]);
    if (!results.collect(walk, k)) return false;
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      const Row query = walk.queries[lane];
      if (query < 0) continue;
      const List& list = results.lists[lane];
      distances[query] = list.size == k ? square_root(list.distances[k - 1]) : kInfinity<T>;
      rows[query] = list.size == k ? list.indices[k - 1] : kNoRow;
    }
    return true;
  }
};

// Looks within each query's bound until it has seen enough points, enough that are no higher than
// its ceiling, and enough that are no lower than its floor.
template <class T, int N>
struct Company {
  using Real = Lanes<T, N>;
  using Whole = typename Real::Mask;

  Real bound, ceiling, floor;
  Whole missing, missing_low, missing_high;

  VX_DEVICE Whole is_lacking() const {
    return Whole(0) < lane_max(missing, lane_max(missing_low, missing_high));
  }
  VX_DEVICE T reach() const { return select(is_lacking(), bound, Real(-1)).max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Whole low = (Whole(0) < missing_low) & (Real(node.low[2][child]) <= ceiling);
    const Whole high = (Whole(0) < missing_high) & (floor <= Real(node.high[2][child]));
    const Whole near = packet.best_case(node, child).distance <= bound;
    return (near & ((Whole(0) < missing) | low | high)).any();
  }

  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  // A mask is -1 where it is true, so adding it counts down.
  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Whole near = packet.candidate(sites[i]).distance <= bound;
      missing = missing + near;
      missing_low = missing_low + (near & (Real(sites[i].z) <= ceiling));
      missing_high = missing_high + (near & (floor <= Real(sites[i].z)));
    }
  }
};

template <class T>
struct FlagIsolated {
  static constexpr bool kNarrows = false;
  static constexpr T kGrowth = 3;     // of the radius, in spacings
  static constexpr T kSparsest = 10;  // a point's spacing, in its neighbour's
  static constexpr T kBirdHeight =
      2.5;  // in radii: trees stand out, while nothing lies below ground
  static constexpr int kLevelPoints = 2;

  T bound, radius;
  int count;
  const T* spacings;
  const Row* neighbors;
  Isolation out;

  VX_FN bool asks(Row) const { return true; }

  // A stray's own spacing is as great as its distance from the scan, which is why that is limited.
  VX_DEVICE T grown_radius(Row query) const {
    const Row neighbor = neighbors[query];
    if (neighbor < 0) return radius;
    return radius + kGrowth * lesser(spacings[query], kSparsest * spacings[neighbor]);
  }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    using Real = Lanes<T, N>;
    T radii[N], bounds[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const bool takes_part = walk.bounds[lane] >= 0;
      radii[lane] = takes_part ? grown_radius(walk.queries[lane]) : 0;
      bounds[lane] = takes_part ? radii[lane] * radii[lane] : -1;
    }
    // Each point meets itself too.
    const Real z = walk.packet.at[2];
    const int level = lesser(count, int{kLevelPoints}) + 1;
    Company<T, N> company{Real::load(bounds),
                          z + Real(radius),
                          z - Real(kBirdHeight * radius),
                          count + 1,
                          level,
                          level};
    walk.visit(company);
    SignedLike<T> is_lacking[N];
    company.is_lacking().store(is_lacking);
    for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] >= 0) write(walk.queries[lane], is_lacking[lane] != 0, radii[lane]);
    }
    return true;
  }

  VX_DEVICE void write(Row query, bool is_isolated, T grown) const {
    out.flags[query] = is_isolated;
    if (!out.radii) return;
    const Row neighbor = neighbors[query];
    const T spacing_reach = spacings[query] + (neighbor < 0 ? T{0} : spacings[neighbor]);
    static_cast<T*>(out.radii)[query] = grown;
    static_cast<T*>(out.reaches)[query] = greater(grown, spacing_reach);
  }
};

}  // namespace detail

void nth_neighbors(Executor& exec, Forest forest, PointArray points, int n, void* distances,
                   Row* rows) {
  with_real(forest.type, [&]<class T>(T) {
    const int k = n + 1;
    with_list<T>(k, [&]<class List>(List) {
      const detail::NthNeighbor<T, List> job{kInfinity<T>, k, static_cast<T*>(distances), rows};
      for_each_packet<T>(exec, forest, {points, nullptr, true}, job, k);
    });
  });
}

void flag_isolated(Executor& exec, Forest forest, PointArray points, double radius, int count,
                   const void* spacings, const Row* neighbors, Isolation out) {
  with_real(forest.type, [&]<class T>(T) {
    const detail::FlagIsolated<T> job{
        kInfinity<T>, T(radius), count, static_cast<const T*>(spacings), neighbors, out};
    for_each_packet<T>(exec, forest, {points, nullptr, true}, job, count);
  });
}

}  // namespace vx
