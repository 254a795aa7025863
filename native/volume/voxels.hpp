// What a voxel holds, how an observation changes it, and how blocks are found.
//
// A voxel is one word, and its colour another. Zeros are a voxel that was never seen.
//
//   voxel   bits 0-13: the distance, in even steps from -truncation to +truncation
//           bits 14-15: the rank of the observations whose mean that is
//           bits 16-23: how many those are
//           bits 24-31: its weight, which counts all observations
//   colour  bits 0-29: 10 each of red, green and blue, in quarters of a byte's levels
//           bit 30: set
#pragma once

#include "analysis/eigen.hpp"
#include "backend/lanes.hpp"
#include "volume/volume.hpp"

namespace vx::detail {

using Vector = Point<float>;
using Triple = Point<int>;

constexpr int kEmptyStep = 16383;  // of a voxel that is at least the truncation from any surface
// Zero lies between two steps, so that every voxel has a sign and no two vertices coincide.
constexpr int kFirstPositiveStep = 8192;
constexpr float kZeroStep = 8191.5f;
constexpr int kHasColor = 1 << 30;
constexpr uint8_t kUncoloredLevel = 128;

// How much an observation tells. A voxel holds the mean of its observations of the highest rank.
//
// A ray that passes on its way to something far off says that a voxel is empty, but not how near a
// surface is: averaged in, it would shrink objects. A ray that grazes a surface measures it far to
// the side of the voxel: it would swell them.
enum Rank { kPassing, kGrazing, kDirect };

// These take a word or lanes of them.
// clang-format off
template <class Word> VX_FN Word step_of(const Word& voxel) { return voxel & kEmptyStep; }
template <class Word> VX_FN Word rank_of(const Word& voxel) { return voxel >> 14 & 3; }
template <class Word> VX_FN Word samples_of(const Word& voxel) { return voxel >> 16 & 0xff; }
template <class Word> VX_FN Word weight_of(const Word& voxel) { return voxel >> 24 & 0xff; }
template <class Word> VX_FN Word channel_of(const Word& color, int c) { return color >> 10 * c & 0x3ff; }
// clang-format on

VX_FN int32_t color_word(const uint8_t* rgb) { return rgb[0] << 2 | rgb[1] << 12 | rgb[2] << 22; }

VX_FN int voxel_index(int x, int y, int z) { return (z * kBlockSide + y) * kBlockSide + x; }
VX_FN int block_of(int voxel) { return voxel >> 3; }
VX_FN int within_block(int voxel) { return voxel & (kBlockSide - 1); }
VX_DEVICE int floor_to_int(float x) { return static_cast<int>(round_down(x)); }

inline Vector vector_of(const double* at) { return {float(at[0]), float(at[1]), float(at[2])}; }

struct Volume {
  LinearSearch<Keys<int64_t, 3>> table;
  int32_t *voxels, *colors;
  int64_t anchor[3];
  float truncation, voxels_per_step;

  explicit Volume(const StoredVolume& stored)
      : table(stored.table),
        voxels(stored.voxels),
        colors(stored.colors),
        anchor{stored.anchor[0], stored.anchor[1], stored.anchor[2]},
        truncation(float(stored.truncation)),
        voxels_per_step(truncation / kZeroStep) {}

  VX_FN const int64_t* key_of(Index row) const {
    return static_cast<const int64_t*>(table.stored) + 3 * row;
  }

  // The row of the block that lies `offset` blocks from `key`.
  VX_FN Row find(const int64_t* key, Triple offset) const {
    const int64_t wanted[3] = {key[0] + offset.x, key[1] + offset.y, key[2] + offset.z};
    return table.find(wanted, table.keys.hash(wanted));
  }

  // The local coordinates of a block's lowest corner.
  VX_FN Vector corner_of(const int64_t* key) const {
    return {float((key[0] - anchor[0]) * kBlockSide), float((key[1] - anchor[1]) * kBlockSide),
            float((key[2] - anchor[2]) * kBlockSide)};
  }

  VX_FN float distance_of(int32_t voxel) const {
    return (float(step_of(voxel)) - kZeroStep) * voxels_per_step;
  }
};

// A weighted mean of the colours of some voxels. Those that have none take no part.
struct ColorBlend {
  float sums[3] = {}, total = 0;

  VX_FN void add(int32_t color, float share) {
    share = color ? share : 0;
    VX_UNROLL for (int c = 0; c < 3; ++c) sums[c] += share * float(channel_of(color, c));
    total += share;
  }

  VX_FN void write(uint8_t* rgb) const {
    const float scale = 0.25f / total;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      rgb[c] = total > 0 ? uint8_t(int(sums[c] * scale + 0.5f)) : kUncoloredLevel;
    }
  }
};

// Adds one frame's or one sweep's observations to the voxels, N at a time.
template <int N>
struct Integrator {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;

  int32_t *voxels, *colors;
  float steps_per_voxel;
  // Added to a mean before it is rounded down. With a fixed 0.5, a voxel of great weight would
  // ignore small differences for ever. So it goes through 128 values from frame to frame.
  float dither;

  Integrator(const Volume& volume, const Update& update, bool colored)
      : voxels(volume.voxels),
        colors(colored ? volume.colors : nullptr),
        steps_per_voxel(kZeroStep / volume.truncation),
        dither((float((64 + 79 * (update.number % 128)) % 128) + 0.5f) / 128) {}

  // `distance` is in voxels, and `color` is a colour word. Only the lanes of `seen` change.
  VX_FN void observe(Index at, const Word& seen, const Real& distance, const Word& grazes,
                     const Word& color) const {
    const Word voxel = Word::load(voxels + at), old = step_of(voxel), old_rank = rank_of(voxel);
    const Real steps = distance * steps_per_voxel + float(kFirstPositiveStep);
    const Word step = converted<int32_t>(lane_min(lane_max(steps, 0.f), float(kEmptyStep)));
    const Word is_near = step < kEmptyStep,
               rank = is_near & select(grazes, Word(kGrazing), kDirect);

    // Where one says inside and the other is far from agreeing, ranks do not count. That is a vote,
    // which removes stray readings.
    const Word lower = lane_min(old, step), gap = lane_max(old, step) - lower;
    const Word is_vote = (lower < kFirstPositiveStep) & (Word(kFirstPositiveStep / 2) < gap);
    const Word counts = seen & (is_vote | (old_rank <= rank));
    const Word samples = select(is_vote, weight_of(voxel), (rank <= old_rank) & samples_of(voxel));
    const Real share = Real(1) / converted<float>(samples + 1);
    const Word merged =
        mean(old, step, share) | lane_max(old_rank, rank) << 14 | incremented(samples) << 16;
    const Word weight = incremented(weight_of(voxel)) << 24;
    select(seen, select(counts, merged, voxel & 0xffffff) | weight, voxel).store(voxels + at);

    if (!colors || !(seen & is_near).any()) return;
    const Word stored = Word::load(colors + at), is_first = equal(stored, 0);
    const Real color_share = select(is_first, Real(1), share);
    Word blended = kHasColor;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      blended = blended | mean(channel_of(stored, c), channel_of(color, c), color_share) << 10 * c;
    }
    select(seen & is_near & (counts | is_first), blended, stored).store(colors + at);
  }

 private:
  VX_FN static Word incremented(const Word& count) { return lane_min(count + 1, kMostWeight); }
  VX_FN Word mean(const Word& old, const Word& added, const Real& share) const {
    return converted<int32_t>(converted<float>(old) + converted<float>(added - old) * share +
                              dither);
  }
};

}  // namespace vx::detail
