// Roofs that are too wide for the opening. A wider one would also take terraces and the spurs of
// quarries. But a hall lies between walls, and no ramp or slope joins it to the land around.
//
// Walls are sought in the opened surface, which has no trees, no chimneys and no empty cells.
#include "primitives/disjoint_sets.hpp"
#include "survey/ground_links.hpp"

namespace vx {
namespace detail {

inline constexpr int kWallAxes = 4;         // rows, columns and both diagonals
inline constexpr float kLowestWall = 2.5f;  // metres
// A roof needs at least the votes of a few walled cells. Otherwise, in a very sparse scan, each
// point on a rise would be a roof.
inline constexpr int kLeastVotes = 28;

// 1 if a wall goes up between the cells before and after this one, -1 if down, and otherwise 0.
// The flank of a mesa may be as steep, but it goes on rising.
VX_FN int wall_at(const float* opened, Index cell, Index step, float height) {
  const float rise = opened[cell + step] - opened[cell - step];
  const float wider = opened[cell + 3 * step] - opened[cell - 3 * step];
  if (!(magnitude(rise) > height && magnitude(wider - rise) < 0.4f * magnitude(rise))) return 0;
  return rise > 0 ? 1 : -1;
}

// Gives each cell a bit for each axis along which it lies between walls. Returns whether any has
// them all but one.
inline bool find_walled_cells(Executor& exec, GroundGrid grid, const float* opened, float height,
                              int span, uint32_t* walled) {
  const Index first = 4 * grid.columns, end = grid.size() - first;
  const CellList steps = cells_where(
      exec, grid, VX_KERNEL(Index cell)->bool {
        const auto is_step = [&](Index step) {
          const float rise = magnitude(opened[cell + step] - opened[cell - step]);
          return (rise > height) & (rise < kInfinity<float>);
        };
        const Index row = grid.columns;
        return is_step(1) | is_step(row - 1) | is_step(row) | is_step(row + 1);
      });
  if (steps.count == 0) return false;
  const Row* const cells = steps.cells();
  const Scratch<uint32_t> found_memory(exec, 1);
  uint32_t* const found = found_memory.get();
  fill_bytes(exec, found, 0, sizeof *found);
  fill_bytes(exec, walled, 0, grid.size() * sizeof *walled);
  for (int axis = 0; axis < kWallAxes; ++axis) {
    const int columns = axis == 0 ? 1 : axis - 2, rows = axis > 0;
    const int most = columns && rows ? int(span / 1.414) : span;
    for_each_heavy<float>(
        exec, steps.count, VX_KERNEL(Index i) {
          // Go up the wall, and over any higher part, until a wall leads down.
          const int up = wall_at(opened, cells[i], rows * grid.columns + columns, height);
          if (up == 0) return;
          const Index step = up * (rows * grid.columns + columns), column = cells[i] % grid.columns;
          for (int length = 1; length <= most; ++length) {
            const Index cell = cells[i] + length * step, across = column + length * up * columns;
            if (cell < first || cell >= end || across < 0 || across >= grid.columns) return;
            if (wall_at(opened, cell, step, height) >= 0) continue;
            for (Index on = cells[i] + step; on != cell + step; on += step) {
              const uint32_t axes = atomic_load(walled + on) | 1u << axis;
              atomic_store(walled + on, axes);  // all threads that write it write the same value
              if (popcount(axes) >= kWallAxes - 1 && !atomic_load(found)) atomic_store(found, 1);
            }
            return;
          }
        });
  }
  return exec.read(found);
}

}  // namespace detail

void mark_halls(Executor& exec, GroundGrid grid, const float* opened, GroundRules given, int span) {
  const detail::Rules rules(given);
  const Scratch<uint32_t> walled_memory(exec, grid.size());
  uint32_t* const walled = walled_memory.get();
  const float height = greater(detail::kLowestWall * rules.metre, 1);
  if (!detail::find_walled_cells(exec, grid, opened, height, span, walled)) return;

  const detail::CellList members(exec, grid.size(), grid.states, detail::kMaybeGround);
  const Row* const cells = members.cells();
  const Scratch<Row> parents(exec, grid.size());
  iota(exec, parents.get(), grid.size());
  const DisjointSets surfaces{parents.get()};
  for_each_heavy<float>(
      exec, members.count, VX_KERNEL(Index i) {
        detail::Links links = detail::level_links(grid, cells[i], rules);
        if (links.count == 0) links = detail::sloping_links(grid, cells[i], rules);
        for (int k = 0; k < links.count; ++k) surfaces.unite(cells[i], links.cells[k]);
      });

  // A surface is a roof if its bare cells lie between walls along over 2.25 axes, on average.
  // Cells in a row are mostly of one surface, so a stretch of them votes together.
  const Scratch<int32_t> vote_memory(exec, grid.size());
  int32_t* const votes = vote_memory.get();
  fill_bytes(exec, votes, 0, grid.size() * sizeof *votes);
  const Index count = members.count, stretch = 64;
  for_each_heavy<float>(
      exec, ceil_div(count, stretch), VX_KERNEL(Index number) {
        Row root = cells[number * stretch];
        int32_t sum = 0;
        for (Index i = number * stretch; i < lesser(count, (number + 1) * stretch); ++i) {
          if (grid.states[cells[i]] != kBareCell) continue;
          if (const Row next = surfaces.root_of(cells[i]); next != root) {
            atomic_add(votes + root, sum);
            root = next;
            sum = 0;
          }
          sum += 4 * popcount(walled[cells[i]]) - 9;
        }
        atomic_add(votes + root, sum);
      });
  for_each(
      exec, count, VX_KERNEL(Index i) {
        if (votes[surfaces.root_of(cells[i])] > detail::kLeastVotes)
          grid.states[cells[i]] = kRoofCell;
      });
}

}  // namespace vx
