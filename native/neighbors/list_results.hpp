// The visitor that keeps a list for each query. Distances are still computed for all at once.
#pragma once

#include "neighbors/shortlist.hpp"

namespace vx {

template <class T>
VX_FN bool is_before(T distance, Row index, T other_distance, Row other_index) {
  return (distance < other_distance) | ((distance == other_distance) & (index < other_index));
}

// A short list, kept sorted.
template <class T, int kLength = kShortlistLength>
struct SortedList {
  static constexpr int kMost = kLength;
  static constexpr int kRegisters = sizeof(T) == 8 ? 0 : kLength == 16 ? 72 : 96;

  T distances[kMost];
  Row indices[kMost];
  int size, capacity;

  VX_FN void start(Index length, T* = nullptr, Row* = nullptr) {
    size = 0;
    capacity = static_cast<int>(length);
  }
  VX_FN int worst() const { return capacity - 1; }

  // Once the list is full, call this only with an entry that is better than its worst.
  VX_FN void add(T distance, Row index) {
    size = lesser(size + 1, capacity);
    int at = size - 1;
    for (; at > 0 && distance <= distances[at - 1]; --at) {
      if (distance == distances[at - 1] && index > indices[at - 1]) break;
      distances[at] = distances[at - 1];
      indices[at] = indices[at - 1];
    }
    distances[at] = distance;
    indices[at] = index;
  }

  VX_FN void sort() const {}
};

// A long list, in memory that it is given: unordered until it is full, then a heap, worst on top.
template <class T>
struct Heap {
  static constexpr int kRegisters = 0;

  T* distances;
  Row* indices;
  Index size, capacity;

  VX_FN void start(Index length, T* out_distances, Row* out_indices) {
    *this = {out_distances, out_indices, 0, length};
  }
  VX_FN Index worst() const { return 0; }

  VX_FN void put(Index at, T distance, Row index) {
    distances[at] = distance;
    indices[at] = index;
  }

  VX_FN void sink(Index at, Index end, T distance, Row index) {
    for (Index child; (child = 2 * at + 1) < end; at = child) {
      const Index other = lesser(child + 1, end - 1);
      child += is_before(distances[child], indices[child], distances[other], indices[other]);
      if (!is_before(distance, index, distances[child], indices[child])) break;
      put(at, distances[child], indices[child]);
    }
    put(at, distance, index);
  }

  VX_FN void heapify() {
    for (Index at = size / 2; at-- > 0;) sink(at, size, distances[at], indices[at]);
  }

  // Once the list is full, call this only with an entry that is better than the heap's top.
  VX_FN void add(T distance, Row index) {
    if (size == capacity) return sink(0, size, distance, index);
    put(size++, distance, index);
    if (size == capacity) heapify();
  }

  VX_FN void sort() {
    if (size < capacity) heapify();
    for (Index end = size - 1; end > 0; --end) {
      const T distance = distances[end];
      const Row index = indices[end];
      put(end, distances[0], indices[0]);
      sink(0, end, distance, index);
    }
  }
};

// Calls f(List{}) with the quickest kind of list for k results. A half-length list saves a GPU's
// registers. Other builds have no limit on those to gain from, and spare themselves its kernels.
template <class T, class F>
void with_list(Index k, F f) {
  if constexpr (kLimitsRegisters && sizeof(T) == 4) {
    if (k <= kShortlistLength / 2) return f(SortedList<T, kShortlistLength / 2>{});
  }
  if (k <= kShortlistLength) return f(SortedList<T>{});
  f(Heap<T>{});
}

// With `by_index`, every distance within the bound counts as 0, so the lowest indices win.
template <class T, int N, class List>
struct ListResults {
  using Entry = Candidate<T, N>;
  using Real = typename Entry::Real;
  using Whole = typename Entry::Whole;

  List lists[N];
  T bound[N];  // the worst's distance once a list is full, unless by index
  SignedLike<T> worst_index[N];
  bool by_index;

  // Fills the lists, which have been started, and sorts them. None is longer than k.
  template <class AnyWalk>
  VX_DEVICE bool collect(const AnyWalk& walk, Index k) {
    for (int lane = 0; lane < N; ++lane) {
      bound[lane] = lists[lane].capacity > 0 ? walk.bounds[lane] : -1;
      worst_index[lane] = kLastRow;
    }
    if constexpr (!std::is_same_v<List, Heap<T>>) {
      if (!by_index && !start_from_shortlist(walk, static_cast<int>(k))) return false;
    }
    if (walk.crew.ballot(reach() >= 0) && !walk.visit(*this)) return false;
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) lists[lane].sort();
    return true;
  }

  // The shortlist nearly always settles a lane. Otherwise it at least narrows the lane's bound.
  template <class AnyWalk>
  VX_DEVICE bool start_from_shortlist(const AnyWalk& walk, int k) {
    Row leaves[Shortlist<T, N, List::kMost>::kMostLeaves];
    Shortlist<T, N, List::kMost> shortlist(walk.tree.sites, k, bound, leaves);
    if (!walk.visit(shortlist)) return false;
    shortlist.settle(walk.packet, bound,
                     [&](int lane, T distance, Row index) { lists[lane].add(distance, index); });
    return true;
  }

  VX_DEVICE T reach() const { return Real::load(bound).max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    const Entry best = packet.best_case(node, child),
                worst{Real::load(bound), Whole::load(worst_index)};
    if (!by_index) return best.before(worst).any();
    return ((best.distance <= worst.distance) & (best.index < worst.index)).any();
  }

  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void offer(int lane, T distance, Row index) {
    const Row worst = static_cast<Row>(worst_index[lane]);
    if (by_index ? index > worst : !is_before(distance, index, bound[lane], worst)) return;
    List& list = lists[lane];
    list.add(by_index ? 0 : distance, index);
    if (list.size < list.capacity) return;
    if (!by_index) bound[lane] = list.distances[list.worst()];
    worst_index[lane] = list.indices[list.worst()];
  }

  // Marks the pairs of point and query that are within the bounds, a bit each, and then takes
  // those in one loop, in which successive insertions go to different lists and can overlap.
  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    constexpr int kAtOnce = N * kFanOut > 32 ? 32 / N : kFanOut;
    SignedLike<T> lane_bits[N];
    for (int first = 0; first < kFanOut; first += kAtOnce) {
      T distances[kAtOnce * N];
      Whole close(0);
      VX_UNROLL for (int i = 0; i < kAtOnce; ++i) {
        VX_UNROLL for (int lane = 0; lane < N; ++lane) lane_bits[lane] = 1u << (i * N + lane);
        const Real distance = packet.candidate(sites[first + i]).distance;
        distance.store(distances + i * N);
        close = close | ((distance <= Real::load(bound)) & Whole::load(lane_bits));
      }
      for (uint32_t bits = close.all_bits(); bits; bits &= bits - 1) {
        const uint32_t pair = lowest_bit(bits);
        offer(pair % N, distances[pair], static_cast<Row>(sites[first + pair / N].index));
      }
    }
  }
};

}  // namespace vx
