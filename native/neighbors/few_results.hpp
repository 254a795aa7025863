// The visitor for the nearest three.
#pragma once

#include "neighbors/traverse.hpp"

namespace vx {

// Up to three results a query, in registers. All lanes insert a point at once, without a branch.
template <class T, int N>
struct FewResults {
  using Entry = Candidate<T, N>;
  static constexpr int kMost = 3;
  static constexpr bool kWantsNoEmptyChild = true;  // infinitely far and last, it beats no entry

  // The last k are used, so that the worst is always in the same place.
  Entry best[kMost];

  VX_DEVICE FewResults(int k, const T* bounds) {
    const Entry none{Entry::Real::load(bounds), kLastRow}, unbeatable{T{-1}, 0};
    VX_UNROLL for (int i = 0; i < kMost; ++i) best[i] = i < kMost - k ? unbeatable : none;
  }

  VX_DEVICE T reach() const { return best[kMost - 1].distance.max(); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return packet.best_case(node, child).before(best[kMost - 1]).any();
  }

  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void insert(const Entry& next) {
    auto here = next.before(best[kMost - 1]);
    VX_UNROLL for (int i = kMost - 1; i > 0; --i) {
      const auto earlier = next.before(best[i - 1]);
      best[i].index = select(earlier, best[i - 1].index, select(here, next.index, best[i].index));
      best[i].distance = lane_max(lane_min(next.distance, best[i].distance), best[i - 1].distance);
      here = earlier;
    }
    best[0].index = select(here, next.index, best[0].index);
    best[0].distance = lane_min(next.distance, best[0].distance);
  }

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    // All the reads are issued first, so that they overlap.
    typename Entry::Real distances[kFanOut];
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) distances[i] = packet.candidate(sites[i]).distance;
    if constexpr (N == 1) {
      VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
        if ((distances[i] <= best[kMost - 1].distance).any())
          insert({distances[i], sites[i].index});
      }
    } else {
      // One unpredictable branch for the leaf, rather than one for each point.
      typename Entry::Whole close(0);
      VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
        close = close | ((distances[i] <= best[kMost - 1].distance) & (1 << i));
      }
      for (uint32_t bits = close.all_bits(); bits; bits &= bits - 1) {
        insert({distances[lowest_bit(bits)], sites[lowest_bit(bits)].index});
      }
    }
  }

  // Calls f(lane, rank, squared distance, index) for each result. A missing one has the index
  // kLastRow.
  template <class F>
  VX_DEVICE void for_each_result(int k, F f) const {
    VX_UNROLL for (int i = 0; i < kMost; ++i) {
      const int rank = i - (kMost - k);
      T distances[N];
      SignedLike<T> indices[N];
      best[i].distance.store(distances);
      best[i].index.store(indices);
      for (int lane = 0; lane < N && rank >= 0; ++lane)
        f(lane, rank, distances[lane], Row(indices[lane]));
    }
  }
};

}  // namespace vx
