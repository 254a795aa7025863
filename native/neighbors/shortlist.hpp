// The visitor that finds up to 32 nearest without a branch for each point.
//
// A candidate is one 32-bit key. The high bits are its truncated squared distance, and the low bits
// say where it was seen. So a leaf joins all the lanes' lists by a fixed network of minima and
// maxima.
//
// Why it is exact: truncation keeps the order of distances, but may make some equal. If the best
// key that did not fit has a greater distance than the last that did, the list holds exactly the k
// nearest, and they only have to be sorted. If not, the lane is unsettled, and has to search again.
#pragma once

#include "neighbors/traverse.hpp"

namespace vx {

inline constexpr int kShortlistLength = 32;

template <class T, int N, int kLength>
class Shortlist {
 public:
  // A single lane records only the leaves that matter to it, so it needs fewer places. The last
  // place means no point.
  static constexpr int32_t kPlaces = N == 1 ? 511 : 1023, kMostLeaves = kPlaces / kFanOut;

  // `leaves` has room for kMostLeaves. As a member, it would keep the keys out of registers.
  VX_DEVICE Shortlist(const Site<T>* sites, int k, const T* bounds, Row* leaves)
      : sites_(sites), k_(k), leaves_(leaves) {
    none_ = limit_ = runner_up_ = lane_max(float_bits(Lanes<T, N>::load(bounds)) | kPlaces, -1);
    VX_UNROLL for (int i = 0; i < kLength; ++i) best_[i] = i < kLength - k ? Keys(-1) : none_;
  }

  VX_DEVICE T reach() const { return distance_above(limit_.max()); }

  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return (float_bits(packet.best_case(node, child).distance) <= limit_).any();
  }

  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    Keys fresh[kFanOut], least(INT32_MAX);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      // Without its sign, a NaN comes after infinity.
      const Keys distance = float_bits(packet.candidate(sites[i]).distance) & (INT32_MAX - kPlaces);
      fresh[i] = distance | (leaves_seen_ * kFanOut + i);
      least = lane_min(least, fresh[i]);
    }
    if (!(least <= limit_).any()) return;
    if (leaves_seen_ == kMostLeaves) {
      overflowed_ = true;
      limit_ = -1;
      return;
    }
    leaves_[leaves_seen_++] = static_cast<Row>((sites - sites_) / kFanOut);
    sort_eight(fresh);
    merge(fresh);
    // Once a tie is known, more of the same change nothing. That keeps copies of a point cheap.
    const Keys last = best_[kLength - 1];
    limit_ = select(is_tied(), (last & ~kPlaces) - 1, last | kPlaces);
  }

  // Gives a settled lane's points within its bound to add(lane, distance, index), nearly in order,
  // and makes that bound negative. An unsettled lane's is narrowed.
  template <class Add>
  VX_DEVICE void settle(const Packet<T, N>& packet, T* bounds, Add add) const {
    int32_t keys[kLength][N], none[N], tied[N];
    T at[3][N];
    VX_UNROLL for (int i = 0; i < kLength; ++i) best_[i].store(keys[i]);
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) packet.at[axis].store(at[axis]);
    none_.store(none);
    is_tied().store(tied);
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (tied[lane] || overflowed_) {
        bounds[lane] = lesser(bounds[lane], distance_above(keys[kLength - 1][lane] | kPlaces));
        continue;
      }
      VX_KEEP_LOOP for (int i = kLength - k_; i < kLength && keys[i][lane] < none[lane]; ++i) {
        const uint32_t place = keys[i][lane] & kPlaces;
        const Site<T> site = sites_[Index{leaves_[place / kFanOut]} * kFanOut + place % kFanOut];
        const T distance =
            squared_length(at[0][lane] - site.x, at[1][lane] - site.y, at[2][lane] - site.z);
        if (distance <= bounds[lane]) add(lane, distance, static_cast<Row>(site.index));
      }
      bounds[lane] = -1;
    }
  }

 private:
  using Keys = Lanes<int32_t, N>;

  // No distance whose key is at most `key` is greater.
  VX_DEVICE static T distance_above(int32_t key) {
    constexpr int32_t kInfinite = 0x7f800000;
    return key < 0 ? T{-1} : static_cast<T>(bits_as<float>(lesser(key, kInfinite - 1) + 1));
  }

  VX_DEVICE Keys is_tied() const {
    return (runner_up_ < none_) & (runner_up_ <= (best_[kLength - 1] | kPlaces));
  }

  VX_DEVICE static void order(Keys& a, Keys& b) {
    const Keys low = lane_min(a, b);
    b = lane_max(a, b);
    a = low;
  }

  // Batcher's odd-even merge sort.
  VX_DEVICE static void sort_eight(Keys* k) {
    VX_UNROLL for (int i = 0; i < 8; i += 2) order(k[i], k[i + 1]);
    VX_UNROLL for (int i = 0; i < 8; i += 4) {
      order(k[i], k[i + 2]);
      order(k[i + 1], k[i + 3]);
      order(k[i + 1], k[i + 2]);
    }
    VX_UNROLL for (int i = 0; i < 4; ++i) order(k[i], k[i + 4]);
    VX_UNROLL for (int i = 2; i < 4; ++i) order(k[i], k[i + 2]);
    VX_UNROLL for (int i = 1; i < 7; i += 2) order(k[i], k[i + 1]);
  }

  // A bitonic merge, less the steps that would only compare sorted or unused entries.
  VX_DEVICE void merge(Keys* fresh) {
    static_assert(kLength == 16 || kLength == 32);
    Keys* const last = best_ + kLength - 8;
    VX_UNROLL for (int i = 0; i < 8; ++i) {
      order(last[i], fresh[7 - i]);
      runner_up_ = lane_min(runner_up_, fresh[7 - i]);
    }
    if constexpr (kLength == 32) {
      if (k_ > 16) {
        VX_UNROLL for (int i = 8; i < 16; ++i) order(best_[i], best_[i + 16]);
        if (k_ > 24) {
          VX_UNROLL for (int i = 0; i < 8; ++i) order(best_[i], best_[i + 8]);
          finish_eight(best_);
        }
        finish_eight(best_ + 8);
      }
    }
    if (k_ > 8) {
      VX_UNROLL for (int i = 0; i < 8; ++i) order(last[i - 8], last[i]);
      finish_eight(last - 8);
    }
    finish_eight(last);
  }

  VX_DEVICE static void finish_eight(Keys* k) {
    VX_UNROLL for (int step = 4; step > 0; step /= 2) {
      VX_UNROLL for (int i = 0; i < 8; ++i) {
        if ((i & step) == 0) order(k[i], k[i + step]);
      }
    }
  }

  Keys best_[kLength];  // ascending; the last k are used, so that the worst has a fixed place
  Keys runner_up_, none_;
  Keys limit_;  // greater keys change nothing
  const Site<T>* sites_;
  int k_, leaves_seen_ = 0;
  bool overflowed_ = false;
  Row* leaves_;
};

}  // namespace vx
