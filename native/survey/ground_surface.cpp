// The surface through the bare cells: what sticks out of it, and which points lie on it.
// survey/_judgement.py repeats the last step for one point, so change the two together.
#include "survey/ground_cells.hpp"

namespace vx {
namespace detail {

inline constexpr int kSpikeNeighbors = 8, kPlanePoints = 6, kCeilingRadius = 4;

// Whether fewer than two bare cells nearby are as high as this one, and some are lower.
VX_FN bool may_be_spike(const GroundGrid& grid, Index cell, float tolerance) {
  const float level = grid.heights[cell] - tolerance;
  int beside = 0, around = 0, lower = 0;
  VX_UNROLL for (int k = 0; k < 25; ++k) {
    const int rows = k / 5 - 2, columns = k % 5 - 2;
    const Index other = cell + rows * grid.columns + columns;
    const int bare = grid.states[other] & kBareCell, high = bare & (grid.heights[other] >= level);
    if (rows * rows + columns * columns <= 2) beside += high;
    around += high;
    lower += bare - high;
  }
  return (grid.states[cell] == kBareCell) & (beside < 3) & ((around < 3) | (lower > 0));
}

// A shrub is above nearly all its neighbours; the brink of a cliff is level with some.
VX_DEVICE bool is_spike(const GroundGrid& grid, Index cell, Rules rules) {
  const NearestCells<kSpikeNeighbors> near(grid, lowest_point(grid, cell), kBareCell, rules.link,
                                           false);
  int below = 0;
  for (int k = 0; k < near.count; ++k) below += near[k].z < -rules.tolerance;
  return below >= kSpikeNeighbors - 1;
}

// On a slope, a small error in x and y is a large one in z, so the limit grows with it.
VX_DEVICE bool is_on_plane(const GroundGrid& grid, GridPoint own, Rules rules) {
  const NearestCells<kPlanePoints> near(grid, own, kBareCell,
                                        lesser(2 * rules.link, kGridMargin - 1), true);
  if (near.count == 0) return false;
  PlaneFit fit;
  for (int k = 0; k < near.count; ++k) {
    const float run = near[k].run() + 0.5f;
    fit.add(near[k], 1 / (run * run));
  }
  const Plane plane = fit.plane(0.1f);
  return magnitude(plane.height) <= rules.tolerance + 1.25f * rules.metre * plane.slope();
}

// The highest bare point within `kCeilingRadius` rows and columns of each cell inside the margin.
inline void find_ceiling(Executor& exec, GroundGrid grid, float* ceiling) {
  const Scratch<float> memory(exec, grid.size());
  float* const in_row = memory.get();
  const Index skipped = kGridMargin / 4 * grid.columns;
  for_each(
      exec, grid.size() - 2 * skipped, VX_KERNEL(Index i) {
        float top = -kInfinity<float>;
        VX_UNROLL for (int k = -kCeilingRadius; k <= kCeilingRadius; ++k) {
          const float height = grid.heights[skipped + i + k];
          top =
              greater(top, grid.states[skipped + i + k] == kBareCell ? height : -kInfinity<float>);
        }
        in_row[skipped + i] = top;
      });
  for_each(
      exec, grid.size() - 4 * skipped, VX_KERNEL(Index i) {
        float top = -kInfinity<float>;
        VX_UNROLL for (int k = -kCeilingRadius; k <= kCeilingRadius; ++k) {
          top = greater(top, in_row[2 * skipped + i + k * grid.columns]);
        }
        ceiling[2 * skipped + i] = top;
      });
}

}  // namespace detail

void remove_spikes(Executor& exec, GroundGrid grid, GroundRules given) {
  const detail::Rules rules(given);
  const detail::CellList suspects = detail::cells_where(
      exec, grid,
      VX_KERNEL(Index cell)->bool { return detail::may_be_spike(grid, cell, rules.tolerance); });
  const Row* const cells = suspects.cells();
  const Scratch<uint8_t> memory(exec, suspects.count);
  uint8_t* const flags = memory.get();
  for_each_heavy<float>(
      exec, suspects.count,
      VX_KERNEL(Index i) { flags[i] = detail::is_spike(grid, cells[i], rules); });
  detail::relabel(exec, grid, suspects, flags, kObjectCell);
}

void judge_points(Executor& exec, GroundGrid grid, GroundRules given, const GridPoint* located,
                  const Row* rows, Index count, uint8_t* mask) {
  const detail::Rules rules(given);
  // Most of a forest is far above any ground near it, and needs no search.
  const Scratch<float> memory(exec, grid.size());
  float* const ceiling = memory.get();
  detail::find_ceiling(exec, grid, ceiling);
  const float headroom = rules.tolerance + 2 * greater(rules.metre, 1);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const GridPoint own = located[i];
        if (own.cell == kNoRow) return;
        const bool is_bare = grid.states[own.cell] == kBareCell &&
                             own.height - grid.heights[own.cell] <= rules.tolerance / 2;
        const bool is_low = own.height <= ceiling[own.cell] + headroom;
        mask[rows ? rows[i] : i] = is_bare || (is_low && detail::is_on_plane(grid, own, rules));
      });
}

}  // namespace vx
