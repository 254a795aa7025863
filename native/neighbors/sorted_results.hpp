// Result sets for short neighbour lists.
#pragma once

#include "neighbors/traverse.hpp"

namespace vx {

template <class T>
struct ListJob {
  T bound;
  Neighbors out;

  VX_FN Index begin(Index query) const { return out.splits ? out.splits[query] : query * out.k; }
  VX_FN Index length(Index query) const {
    return out.splits ? out.splits[query + 1] - out.splits[query] : out.k;
  }
  VX_FN T* distances() const { return static_cast<T*>(out.distances); }

  VX_FN void write(Index at, T squared, Row index) const {
    const bool plain = out.listing == Listing::kDistances, found = index != kLastRow;
    distances()[at] = !found ? kInfinity<T> : plain ? square_root(squared) : squared;
    out.indices[at] = found ? index : plain ? kNoRow : 0;
  }
};

// Up to kMost results a lane, kept sorted; all lanes insert at once. With kMost = 3 they stay in
// registers, and a point is inserted without first asking whether it belongs: no branch to miss.
template <class T, int N, int kMost>
struct SortedResults {
  using Entry = Candidate<T, N>;
  static constexpr bool kInRegisters = kMost <= 3;

  // The last k are used, so that the worst is always in the same place.
  Entry best[kMost];
  int first;

  VX_DEVICE void start(const ListJob<T>& job, const Index*, const T* bounds) {
    first = kMost - static_cast<int>(job.out.k);
    const Entry none{Entry::Real::load(bounds), kLastRow};
    if constexpr (kInRegisters) {
      VX_UNROLL for (int i = 0; i < kMost; ++i) best[i] = i < first ? Entry{T{-1}, 0} : none;
    } else {
      for (int i = first; i < kMost; ++i) best[i] = none;
    }
  }

  VX_DEVICE T reach() const { return best[kMost - 1].distance.max(); }

  VX_DEVICE bool enters(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return packet.best_case(node, child).before(best[kMost - 1]).any();
  }

  // Entry i takes the candidate where that belongs there, and its predecessor's where it belongs
  // earlier. Returns the lanes where it does.
  VX_DEVICE auto shift_into(int i, const Entry& candidate, const typename Entry::Whole& here) {
    const auto earlier = candidate.before(best[i - 1]);
    best[i].index =
        select(earlier, best[i - 1].index, select(here, candidate.index, best[i].index));
    best[i].distance =
        lane_max(lane_min(candidate.distance, best[i].distance), best[i - 1].distance);
    return earlier;
  }

  VX_DEVICE void offer(const Entry& candidate) {
    if ((N == 1 || !kInRegisters) && !(candidate.distance <= best[kMost - 1].distance).any())
      return;
    auto here = candidate.before(best[kMost - 1]);
    int i = kMost - 1;
    if constexpr (kInRegisters) {
      VX_UNROLL for (; i > 0; --i) here = shift_into(i, candidate, here);
    } else {
      for (; i > first && (N > 1 || here.any()); --i) here = shift_into(i, candidate, here);
    }
    best[i].index = select(here, candidate.index, best[i].index);
    best[i].distance = lane_min(candidate.distance, best[i].distance);
  }

  VX_DEVICE void write_entry(const ListJob<T>& job, const Index* queries, int i) const {
    T distances[N];
    SignedLike<T> indices[N];
    best[i].distance.store(distances);
    best[i].index.store(indices);
    for (int lane = 0; lane < N; ++lane) {
      const Index query = queries[lane];
      if (query < 0 || i - first >= job.length(query)) continue;
      job.write(job.begin(query) + i - first, distances[lane], static_cast<Row>(indices[lane]));
    }
  }

  VX_DEVICE void finish(const ListJob<T>& job, const Index* queries) const {
    if constexpr (kInRegisters) {
      VX_UNROLL for (int i = 0; i < kMost; ++i) {
        if (i >= first) write_entry(job, queries, i);
      }
    } else {
      for (int i = first; i < kMost; ++i) write_entry(job, queries, i);
    }
  }
};

template <class T, int N>
using FewResults = SortedResults<T, N, 3>;

inline constexpr int kMostSortedResults = 32;
template <class T, int N>
using SeveralResults = SortedResults<T, N, kMostSortedResults>;

}  // namespace vx
