// How what a frame or a sweep observes changes the voxels.
#pragma once

#include "volume/voxels.hpp"

namespace vx::detail {

constexpr int kBlockRows = kBlockSide * kBlockSide;

// How one kind of sensor's observations count against those of a higher rank.
struct Precedence {
  // All bits set, or none. Only a camera has truly looked through the voxels that it calls outside,
  // so only it may outvote a higher rank. A surfel infers that, and near an edge it is wrong.
  int32_t votes;
  // 2^shift observations of this rank do weigh as much as one of the next.
  int32_t lesser_rank, shift;
};

// One frame with a poor pose must not undo a long sequence of a floor.
constexpr Precedence kOfCamera{-1, kRough, 4};
// One surfel that faces the wrong way must not hollow an object.
constexpr Precedence kOfLidar{0, kVague, 2};

// Of N voxels in a row. Only the lanes of `seen` count.
template <int N>
struct Observation {
  Lanes<int32_t, N> seen, rank;
  Lanes<float, N> distance;  // in voxels
  Lanes<int32_t, N> color;
};

template <int N>
struct Integrator {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;

  static constexpr int kHalfTruncation = kFirstPositiveStep / 2;  // in steps

  int32_t *voxels, *colors;
  float steps_per_voxel;
  // Added to a mean before it is rounded down. With a fixed 0.5, a voxel of great weight would
  // ignore small differences for ever. So it goes through 128 values from frame to frame.
  float dither;

  Precedence precedence;

  // Which colours are to take up an observation's, and by what share.
  struct Tint {
    Word is_near;
    Real share;
  };

  Integrator(const Volume& volume, const Update& update, bool colored, Precedence of_sensor)
      : voxels(volume.voxels),
        colors(colored ? volume.colors : nullptr),
        steps_per_voxel(kZeroStep / volume.truncation),
        dither((float((64 + 79 * (update.number % 128)) % 128) + 0.5f) / 128),
        precedence(of_sensor) {}

  VX_FN void prefetch_row(Index at) const {
    prefetch_to_write(voxels + at);
    if (colors) prefetch_to_write(colors + at);
  }

  VX_FN void add(Index at, const Observation<N>& observed) const {
    const Tint tint = add_distance(at, observed);
    if (colors && tint.is_near.any()) add_color(at, observed.color, tint);
  }

  VX_FN Tint add_distance(Index at, const Observation<N>& observed) const {
    const Word voxel = Word::load(voxels + at), old = step_of(voxel), old_rank = rank_of(voxel);
    const Real steps = observed.distance * steps_per_voxel + float(kFirstPositiveStep);
    const Word step = converted<int32_t>(lane_min(lane_max(steps, 0.f), float(kEmptyStep)));
    const Word is_near = step < kEmptyStep;
    const Word rank = is_near & observed.rank;

    const auto [votes, lesser_rank, shift] = precedence;

    // Where one says inside and the other differs by half the truncation, ranks do not count. All
    // the observations so far then vote, which removes stray readings.
    const Word lower = lane_min(old, step), gap = lane_max(old, step) - lower;
    const Word is_vote = (lower < kFirstPositiveStep) & (Word(kHalfTruncation) < gap) & votes;
    const Word is_outranked = ~is_vote & (rank < old_rank);
    const Word both_count = equal(lane_min(rank, old_rank), lesser_rank) &
                            equal(lane_max(rank, old_rank), lesser_rank + 1);
    const Word held = samples_of(voxel), outranking = both_count & held >> shift;
    const Word samples =
        select(is_vote, weight_of(voxel), select(old_rank < rank, outranking, held));
    const Word earlier = select(is_outranked, samples << shift, samples);
    const Real share =
        select(is_outranked & ~both_count, Real(0), Real(1) / converted<float>(earlier + 1));

    const Word counted = select(is_outranked, samples, incremented(samples));
    const Word merged = mean(old, step, share) | lane_max(old_rank, rank) << 14 | counted << 16 |
                        incremented(weight_of(voxel)) << 24;
    select(observed.seen, merged, voxel).store(voxels + at);
    return {observed.seen & is_near, select(is_outranked, Real(0), share)};
  }

  VX_FN void add_color(Index at, const Word& color, const Tint& tint) const {
    // The distance's share is too small for a voxel that was seen without colours before.
    const Word stored = Word::load(colors + at), count = color_count_of(stored);
    const Word is_young = (count < kMostColorCount) & ((Real(0) < tint.share) | equal(count, 0));
    const Real own_share = Real(1) / converted<float>(count + 1);
    const Real share = select(is_young, lane_max(own_share, tint.share), tint.share);
    Word blended = (count - is_young) << 3 * kChannelBits;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      const Word channel = mean(channel_of(stored, c), channel_of(color, c), share);
      blended = blended | channel << kChannelBits * c;
    }
    select(tint.is_near, blended, stored).store(colors + at);
  }

 private:
  VX_FN static Word incremented(const Word& count) { return lane_min(count + 1, kMostWeight); }

  VX_FN Word mean(const Word& old, const Word& added, const Real& share) const {
    return converted<int32_t>(converted<float>(old) + converted<float>(added - old) * share +
                              dither);
  }
};

// For a CPU: the rows of a block in which anything was seen. Listing them takes the place of a
// branch that would be a coin toss.
class BlockObservations {
 public:
  VX_FN void offer(int row, const Observation<kBlockSide>& observed) {
    observed_[row] = observed;
    rows_[count_] = row;
    count_ += observed.seen.any();
  }

  // `start` is the place of the block's first voxel. Leaves the list empty.
  VX_FN void add_to(const Integrator<kBlockSide>& integrator, Index start) {
    Integrator<kBlockSide>::Tint tints[kBlockRows];
    int tinted = 0;
    VX_KEEP_LOOP for (int i = 0; i < count_; ++i) {
      const int row = rows_[i];
      tints[row] = integrator.add_distance(start + row * kBlockSide, observed_[row]);
      rows_[tinted] = row;
      tinted += integrator.colors && tints[row].is_near.any();
    }
    VX_KEEP_LOOP for (int i = 0; i < tinted; ++i) {
      const int row = rows_[i];
      integrator.add_color(start + row * kBlockSide, observed_[row].color, tints[row]);
    }
    count_ = 0;
  }

 private:
  Observation<kBlockSide> observed_[kBlockRows];
  int rows_[kBlockRows];
  int count_ = 0;
};

}  // namespace vx::detail
