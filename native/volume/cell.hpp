// Interpolating between the eight voxels around each of N places.
#pragma once

#include "volume/block_finder.hpp"

namespace vx::detail {

// Bits 0, 1 and 2 of a corner's number say whether it is the upper one in x, y and z.
template <int N>
struct Cell {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;

  Word places[8], voxels[8];
  Point<Real> fraction;  // from corner 0

  Real distance;
  Point<Real> gradient;
  // Whether two neighbouring corners are known along each axis. If not, the field is taken to be
  // constant along that axis.
  Word has_gradient;

  // Lanes that are not `wanted` get any values.
  VX_DEVICE void sample(BlockFinder<N>& finder, const Point<Real>& at, const Word& wanted) {
    const Point<Real> shifted{at.x - 0.5f, at.y - 0.5f, at.z - 0.5f};
    const Point<Word> base{floor_to_int(shifted.x), floor_to_int(shifted.y),
                           floor_to_int(shifted.z)};
    fraction = minus(shifted, Point<Real>{converted<float>(base.x), converted<float>(base.y),
                                          converted<float>(base.z)});
    load(finder, base, wanted);
    Real values[8];
    Word known[8], all_known = -1, has_inside = 0, has_outside = 0;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      values[c] = finder.volume.distance_of(voxels[c]);
      known[c] = ~equal(voxels[c], 0);
      has_inside = has_inside | (known[c] & (values[c] < 0.f));
      has_outside = has_outside | (Real(0) < values[c]);
    }
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      known[c] = known[c] & ~(has_inside & has_outside & finder.volume.is_far(voxels[c]));
      all_known = all_known & known[c];
    }
    has_gradient = (wanted & ~all_known).any() ? fill_unknown(known, values) : Word(-1);
    interpolate(values);
  }

  VX_FN ColorBlend<N> color(const Volume& volume) const {
    ColorBlend<N> blend;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      const auto along = [&](int bit, const Real& upper) {
        return c & bit ? upper : Real(1) - upper;
      };
      const Real share = along(1, fraction.x) * (along(2, fraction.y) * along(4, fraction.z));
      blend.add(Word::gather(volume.colors, places[c]) & ~equal(voxels[c], 0), share);
    }
    return blend;
  }

 private:
  VX_FN static Point<Word> corner(int c) { return {c & 1, c >> 1 & 1, c >> 2}; }

  VX_DEVICE void load(BlockFinder<N>& finder, const Point<Word>& base, const Word& wanted) {
    const auto is_last = [](const Word& x) { return equal(within_block(x), kBlockSide - 1); };
    const Word crossing = (is_last(base.x) & 1) | (is_last(base.y) & 2) | (is_last(base.z) & 4);
    // Corners that differ only along axes on which no lane leaves its block have the same rows.
    const int crossed = (crossing & wanted).all_bits();
    Word rows[8];
    VX_KEEP_LOOP for (int c = crossed;; c = (c - 1) & crossed) {
      rows[c] = finder.rows_of(blocks_of(plus(base, corner(c))), wanted);
      if (c == 0) break;
    }
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      places[c] = place_of(rows[c & crossed], plus(base, corner(c)));
      voxels[c] = voxels_at(finder.volume, rows[c & crossed], places[c]);
    }
  }

  // Gives the corners that are not known the values of a linear fit to the others, which is exact
  // for a plane. Returns `has_gradient`.
  VX_FN static Word fill_unknown(const Word* known, Real* values) {
    Word has_all = -1;
    const auto mean = [](const Real& sum, const Word& count) {
      return sum / converted<float>(lane_max(count, 1));
    };
    Real rises[8] = {0};  // from corner 0
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const int bit = 1 << axis;
      Real sum = 0;
      Word edges = 0;
      VX_UNROLL for (int c = 0; c < 8; ++c) {
        if (c & bit) continue;
        sum = sum + select(known[c] & known[c | bit], values[c | bit] - values[c], 0.f);
        edges = edges - (known[c] & known[c | bit]);
      }
      has_all = has_all & (Word(0) < edges);
      VX_UNROLL for (int c = 0; c < bit; ++c) rises[c | bit] = rises[c] + mean(sum, edges);
    }
    Real sum = 0;
    Word corners = 0;
    VX_UNROLL for (int c = 0; c < 8; ++c) {
      sum = sum + select(known[c], values[c] - rises[c], 0.f);
      corners = corners - known[c];
    }
    const Real first = mean(sum, corners);
    VX_UNROLL for (int c = 0; c < 8; ++c) values[c] = select(known[c], values[c], first + rises[c]);
    return has_all;
  }

  VX_FN void interpolate(const Real* values) {
    const auto mix = [](const Real& a, const Real& b, const Real& share) {
      return a + (b - a) * share;
    };
    Real along_x[4], rises[4];
    VX_UNROLL for (int i = 0; i < 4; ++i) {
      rises[i] = values[2 * i + 1] - values[2 * i];
      along_x[i] = values[2 * i] + rises[i] * fraction.x;
    }
    const Real below = mix(along_x[0], along_x[1], fraction.y);
    const Real above = mix(along_x[2], along_x[3], fraction.y);
    distance = mix(below, above, fraction.z);
    gradient = {
        mix(mix(rises[0], rises[1], fraction.y), mix(rises[2], rises[3], fraction.y), fraction.z),
        mix(along_x[1] - along_x[0], along_x[3] - along_x[2], fraction.z), above - below};
  }
};

}  // namespace vx::detail
