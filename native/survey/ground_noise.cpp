// Clumps of false echoes under the ground. They have to go before the opening, or all the ground
// between them would fall to their depth.
//
// The ground under a gap in a canopy is low and narrow too, but a canopy is rough. So a clump is
// noise only where most cells around it lie on one plane. A ditch is not, since it leads away.
#include "survey/ground_cells.hpp"

namespace vx {
namespace detail {

template <class F>
VX_DEVICE void for_each_around(const GroundGrid& grid, GridPoint from, int radius, F f) {
  for (int rows = -radius; rows <= radius; ++rows) {
    for (int columns = -radius; columns <= radius; ++columns) {
      if (grid.states[from.cell + rows * grid.columns + columns] == kBareCell)
        f(offset_to(grid, from, columns, rows));
    }
  }
}

// A first look, at 5 x 5 cells: whether most are over `depth` above their centre. A lower one is
// excused if the one opposite is higher by as much, as on a slope.
VX_FN bool is_sunken(const GroundGrid& grid, Index cell, int spacing, float depth) {
  const float* const at = grid.heights + cell;
  const float level = *at + depth;
  int high = 0, low = 0;
  VX_UNROLL for (int k = 0; k < 12; ++k) {
    const Index step = spacing * ((k / 5 - 2) * grid.columns + k % 5 - 2);
    const float a = at[step], b = at[-step];
    const int occupied = (a < kInfinity<float>)+(b < kInfinity<float>);
    const int below = ((occupied == 2) & (a + b >= 2 * level)) ? 0 : (a < level) + (b < level);
    high += occupied - below;
    low += below;
  }
  return (level < kInfinity<float>)&(high > 2 * low);
}

// A second look, at 8 x 8 cells: whether over 60% of the runs of three cells in a row or a column
// are bent, as in a canopy.
VX_FN bool is_rough(const GroundGrid& grid, Index cell, float bend) {
  int32_t balance[8] = {};
  for (int rows = -4; rows < 4; ++rows) {
    const float* const at = grid.heights + cell + rows * grid.columns - 4;
    const auto vote = [&](int k, Index step) {
      const float sum = at[k - step] + at[k + step];
      const int whole = sum + at[k]<kInfinity<float>, bent = magnitude(sum - 2 * at[k])> bend;
      return 5 * (whole & bent) - 3 * whole;
    };
    for (int k = 0; k < 8; ++k) balance[k] += vote(k, 1) + vote(k, grid.columns);
  }
  int32_t total = 0;
  for (int k = 0; k < 8; ++k) total += balance[k];
  return total > 0;
}

// Whether a chain of low cells, at most `stride` apart, leads from the centre to beyond `radius`.
template <class IsLow>
VX_DEVICE bool leads_away(int radius, int stride, IsLow is_low) {
  const int reach = radius + stride, side = 2 * reach + 1;
  uint64_t low[2 * kGridMargin], reached[2 * kGridMargin];  // a bit for each column
  for (int row = 0; row < side; ++row) {
    low[row] = reached[row] = 0;
    for (int column = 0; column < side; ++column) {
      low[row] |= uint64_t(is_low(column - reach, row - reach)) << column;
    }
  }
  reached[reach] = uint64_t{1} << reach;
  const uint64_t inside = ((uint64_t{1} << (2 * radius + 1)) - 1) << stride;
  for (bool grew = true; grew;) {
    grew = false;
    for (int row = 0; row < side; ++row) {
      uint64_t near = 0;
      for (int other = greater(row - stride, 0); other <= lesser(row + stride, side - 1); ++other)
        near |= reached[other];
      for (int step = 0; step < stride; ++step) near |= near << 1 | near >> 1;
      const uint64_t added = near & low[row] & ~reached[row];
      if (!added) continue;
      if (row < stride || row >= side - stride || (added & ~inside)) return true;
      reached[row] |= added;
      grew = true;
    }
  }
  return false;
}

VX_DEVICE bool is_low_noise(const GroundGrid& grid, Index cell, Rules rules, int radius,
                            float depth) {
  if (is_rough(grid, cell, 2 * rules.tolerance)) return false;
  const GridPoint own = lowest_point(grid, cell);
  const float spread = rules.tolerance / 2;

  // The first fit all but leaves out the clump's own level, and each later one what lay far off.
  Plane plane{};
  for (int round = 0; round < 5; ++round) {
    PlaneFit fit;
    for_each_around(grid, own, radius, [&](Offset p) {
      const float off = round > 0 ? plane.above(p) / spread : magnitude(p.z) < depth ? 10 : 0;
      fit.add(p, 1 / (1 + off * off));
    });
    plane = fit.plane(0.01f);
  }
  int occupied = 0, on_plane = 0;
  for_each_around(grid, own, radius, [&](Offset p) {
    ++occupied;
    on_plane += magnitude(plane.above(p)) <= spread;
  });
  if (!(plane.height > depth) || on_plane < 12 || 4 * on_plane < 3 * occupied) return false;

  // Where points are sparse, a ditch has empty cells.
  const int area = (2 * radius + 1) * (2 * radius + 1);
  const int stride = 10 * occupied >= 9 * area ? 1 : 2 * occupied >= area ? 2 : 3;
  return !leads_away(radius, stride, [&](int columns, int rows) {
    return grid.states[cell + rows * grid.columns + columns] == kBareCell &&
           plane.above(offset_to(grid, own, columns, rows)) < -greater(plane.height / 2, depth);
  });
}

VX_FN bool is_beside_noise(const GroundGrid& grid, Index cell) {
  int states = 0;
  VX_UNROLL for (int k = 0; k < 25; ++k) states |=
      grid.states[cell + (k / 5 - 2) * grid.columns + k % 5 - 2];
  return grid.states[cell] == kBareCell && (states & kNoiseCell);
}

}  // namespace detail

void mark_low_noise(Executor& exec, GroundGrid grid, GroundRules given) {
  const detail::Rules rules(given);
  const int radius = greater(int(4 * rules.metre + 0.5f), 3);
  const float depth = 1.25f * rules.tolerance;
  const detail::CellList suspects = detail::cells_where(
      exec, grid,
      VX_KERNEL(Index cell)->bool { return detail::is_sunken(grid, cell, radius / 2, depth); });
  const Scratch<uint8_t> memory(exec, suspects.count);
  uint8_t* const flags = memory.get();
  const Row* const cells = suspects.cells();
  // Of clumps that touch, only the middle is enclosed. Once that is noise, so are the ends.
  for (int round = 0; round < 3; ++round) {
    for_each_heavy<float>(
        exec, suspects.count, VX_KERNEL(Index i) {
          flags[i] = (round == 0 || detail::is_beside_noise(grid, cells[i])) &&
                     detail::is_low_noise(grid, cells[i], rules, radius, depth);
        });
    detail::relabel(exec, grid, suspects, flags, kNoiseCell);
  }
}

}  // namespace vx
