// What a voxel holds, and how blocks are found.
//
// A voxel is one word, and its colour another. Zeros are a voxel that was never seen.
//
//   voxel   bits 0-13: the distance, in even steps from -truncation to +truncation
//           bits 14-15: the rank of the observations whose mean that is
//           bits 16-23: how many those are
//           bits 24-31: its weight, which counts all observations
//   colour  bits 0-26: 9 each of red, green and blue, in halves of a byte's levels
//           bits 27-31: how many observations had a colour, up to 31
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
constexpr int kChannelBits = 9, kMostColorCount = 31;
constexpr int kGrey = 0x808080;  // for a surface that was only seen without colours

// How much an observation tells. A voxel holds the mean of its observations of the highest rank.
//
// A vague one says on which side of a surface a voxel is, but not how near: a ray passed it on its
// way to something far off, or it lies so deep behind a surfel that the object may have ended.
// Averaged in, those would shrink objects, or swell thin ones. A rough one measures a surface far
// to the side of the voxel, as when a ray grazes it, and would swell what is round.
enum Rank { kVague, kRough, kDirect };

// These take a word or lanes of them.
// clang-format off
template <class Word> VX_FN Word step_of(const Word& voxel) { return voxel & kEmptyStep; }
template <class Word> VX_FN Word rank_of(const Word& voxel) { return voxel >> 14 & 3; }
template <class Word> VX_FN Word samples_of(const Word& voxel) { return voxel >> 16 & 0xff; }
template <class Word> VX_FN Word weight_of(const Word& voxel) { return voxel >> 24 & 0xff; }
template <class Word> VX_FN Word channel_of(const Word& color, int c) { return color >> kChannelBits * c & 0x1ff; }
template <class Word> VX_FN Word color_count_of(const Word& color) { return color >> 27 & kMostColorCount; }

template <class Word> VX_FN Word block_of(const Word& x) { return x >> 3; }
template <class Word> VX_FN Word middle_of(const Word& block) { return (block << 3) + kBlockSide / 2; }
template <class Word> VX_FN Word within_block(const Word& x) { return x & (kBlockSide - 1); }
template <class Word> VX_FN Word voxel_index(const Word& x, const Word& y, const Word& z) { return x | y << 3 | z << 6; }
// clang-format on

VX_DEVICE int floor_to_int(float x) { return static_cast<int>(round_down(x)); }

// The inverse of voxel_index.
VX_FN Vector coordinates_of(int index) {
  return {float(within_block(index)), float(within_block(index >> 3)), float(index >> 6)};
}

// The same vector in all lanes.
template <int N>
VX_FN Point<Lanes<float, N>> in_lanes(Vector v) {
  return {v.x, v.y, v.z};
}

inline Vector vector_of(const double* at) { return {float(at[0]), float(at[1]), float(at[2])}; }

// In voxels. Noise can put a voxel that is next to a surface at a distance of two or so. If the
// truncation is less than that, no voxel counts as far.
constexpr float kFarDistance = 4, kLeastFarDistance = 2.5f;

struct Volume {
  LinearSearch<Keys<int64_t, 3>> table;
  int32_t *voxels, *colors;
  int64_t anchor[3];
  float truncation, voxels_per_step;
  int first_far_step;

  explicit Volume(const StoredVolume& stored)
      : table(stored.table),
        voxels(stored.voxels),
        colors(stored.colors),
        anchor{stored.anchor[0], stored.anchor[1], stored.anchor[2]},
        truncation(float(stored.truncation)),
        voxels_per_step(truncation / kZeroStep),
        first_far_step(truncation < kLeastFarDistance
                           ? kEmptyStep + 1
                           : lesser(int(kZeroStep + kFarDistance / voxels_per_step), kEmptyStep)) {}

  // For a word or lanes of them. Next to a voxel of the other sign, such a voxel marks the edge of
  // a shadow and not a surface: a sensor passed it, or measured something else.
  template <class Word>
  VX_FN auto is_far(const Word& voxel) const {
    const Word step = step_of(voxel), first = first_far_step, last = kEmptyStep - first_far_step;
    return (first <= step) | (step < last);
  }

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

  template <int N>
  VX_FN Lanes<float, N> distance_of(const Lanes<int32_t, N>& voxel) const {
    return (converted<float>(step_of(voxel)) - kZeroStep) * voxels_per_step;
  }
};

// A weighted mean of the colours of some voxels. Those that have none take no part.
template <int N>
struct ColorBlend {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;
  Real sums[3] = {0, 0, 0}, total = 0;

  VX_FN void add(const Word& color, const Real& share) {
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      sums[c] = sums[c] + share * converted<float>(channel_of(color, c));
    }
    total = total + select(equal(color, 0), Real(0), share);
  }

  // Red, green and blue, from the lowest byte up.
  VX_FN Word bytes() const {
    const Word has_color = Real(1e-30f) < total;
    const Real scale = Real(0.5f) / select(has_color, total, 1.f);
    Word rgb = 0;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      rgb = rgb | converted<int32_t>(sums[c] * scale + 0.5f) << 8 * c;
    }
    return select(has_color, rgb, kGrey);
  }
};

VX_FN void write_rgb(int32_t bytes, uint8_t* rgb) {
  VX_UNROLL for (int c = 0; c < 3; ++c) rgb[c] = uint8_t(bytes >> 8 * c);
}

}  // namespace vx::detail
