// The box of the points that one lane has seen, on its way into a SharedBox.
#pragma once

#include "primitives/loops.hpp"
#include "primitives/points.hpp"

namespace vx {

template <class T>
struct LaneBox {
  T low[3] = {kInfinity<T>, kInfinity<T>, kInfinity<T>};
  T high[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
  int32_t points = 0;

  VX_FN void add(Point<T> p) {
    const T at[3] = {p.x, p.y, p.z};
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      low[axis] = lesser(low[axis], at[axis]);
      high[axis] = greater(high[axis], at[axis]);
    }
    ++points;
  }

  // Every lane of the team calls this.
  template <class AnyTeam>
  VX_DEVICE void merge_into(AnyTeam team, SharedBox<T>& box) const {
    const int32_t total = team_sum(team, points);
    if (team.lane() == 0) atomic_add(&box.finite_points, total);
    // All teams queue for the box's cache line, so six lanes take a face each, in one request.
    typename SharedBox<T>::Word own = 0;
    VX_UNROLL for (int face = 0; face < 6; ++face) {
      const auto word = box.encode(team_max(team, face < 3 ? -low[face % 3] : high[face % 3]));
      if constexpr (AnyTeam::kSize == 1) widen(box.faces[face], word);
      if (team.lane() == face) own = word;
    }
    if (AnyTeam::kSize > 1 && team.lane() < 6) widen(box.faces[team.lane()], own);
  }

  template <class Word>
  VX_DEVICE static void widen(Word& face, Word word) {
    if (word > atomic_load(&face)) atomic_max(&face, word);
  }
};

}  // namespace vx
