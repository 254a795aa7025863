// The result set for long neighbour lists.
#pragma once

#include "neighbors/sorted_results.hpp"

namespace vx {

// One query's list, in the output arrays: unordered until it is full, then a heap, worst on top.
template <class T>
struct Heap {
  T* distances;
  Row* indices;
  Index size, capacity;

  VX_FN static bool before(T d, Row i, T other_d, Row other_i) {
    return (d < other_d) | ((d == other_d) & (i < other_i));
  }

  VX_FN void put(Index at, T distance, Row index) {
    distances[at] = distance;
    indices[at] = index;
  }

  VX_FN void sink(Index at, Index end, T distance, Row index) {
    for (Index child; (child = 2 * at + 1) < end; at = child) {
      const Index other = lesser(child + 1, end - 1);
      child += before(distances[child], indices[child], distances[other], indices[other]);
      if (!before(distance, index, distances[child], indices[child])) break;
      put(at, distances[child], indices[child]);
    }
    put(at, distance, index);
  }

  VX_FN void heapify() {
    for (Index at = size / 2; at-- > 0;) sink(at, size, distances[at], indices[at]);
  }

  // Once full, only for an entry that is before the top.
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

// Any number of results a lane. For Listing::kByIndex every distance within the bound counts as 0.
template <class T, int N>
struct ManyResults {
  using Entry = Candidate<T, N>;

  Heap<T> heaps[N];
  T bound[N], worst_distance[N];
  SignedLike<T> worst_index[N];
  bool by_index;

  VX_DEVICE void start(const ListJob<T>& job, const Index* queries, const T* bounds) {
    by_index = job.out.listing == Listing::kByIndex;
    for (int lane = 0; lane < N; ++lane) {
      const Index query = queries[lane], begin = query < 0 ? 0 : job.begin(query);
      const Index capacity = query < 0 ? 0 : job.length(query);
      heaps[lane] = {job.distances() + begin, job.out.indices + begin, 0, capacity};
      bound[lane] = worst_distance[lane] = capacity > 0 ? bounds[lane] : -1;
      if (by_index) worst_distance[lane] = 0;
      worst_index[lane] = kLastRow;
    }
  }

  VX_DEVICE T reach() const { return Entry::Real::load(by_index ? bound : worst_distance).max(); }

  VX_DEVICE auto wanted(const Entry& candidate) const {
    const Entry worst{Entry::Real::load(worst_distance), Entry::Whole::load(worst_index)};
    if (!by_index) return candidate.before(worst);
    return (candidate.distance <= Entry::Real::load(bound)) & (candidate.index < worst.index);
  }

  VX_DEVICE bool enters(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return wanted(packet.best_case(node, child)).any();
  }

  VX_DEVICE void offer(const Entry& candidate) {
    SignedLike<T> lane_bits[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) lane_bits[lane] = 1 << lane;
    uint32_t lanes = (wanted(candidate) & Entry::Whole::load(lane_bits)).all_bits();
    if (lanes == 0) return;
    T distances[N];
    candidate.distance.store(distances);
    const Row index = static_cast<Row>(candidate.index.first());
    for (; lanes; lanes &= lanes - 1) {
      const int lane = N == 1 ? 0 : lowest_bit(lanes);
      Heap<T>& heap = heaps[lane];
      heap.add(by_index ? 0 : distances[lane], index);
      if (heap.size < heap.capacity) continue;
      worst_distance[lane] = heap.distances[0];
      worst_index[lane] = heap.indices[0];
    }
  }

  VX_DEVICE void finish(const ListJob<T>& job, const Index* queries) {
    for (int lane = 0; lane < N; ++lane) {
      Heap<T>& heap = heaps[lane];
      heap.sort();
      for (Index i = 0; i < heap.capacity; ++i) {
        if (by_index) {
          if (i >= heap.size) heap.indices[i] = heap.size > 0 ? heap.indices[0] : 0;
        } else if (i < heap.size) {
          job.write(job.begin(queries[lane]) + i, heap.distances[i], heap.indices[i]);
        } else {
          job.write(job.begin(queries[lane]) + i, 0, kLastRow);
        }
      }
    }
  }
};

}  // namespace vx
