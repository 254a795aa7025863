// An opening also cuts off crests, terraces and the top of a slope that the survey's edge ends.
// Those join the ground with no step, so they are won back from neighbour to neighbour.
#include "survey/ground_links.hpp"

namespace vx {
namespace detail {

// Level links spread less far than sloping ones, or they would cross a bridge from its ramps.
inline constexpr int kLevelRounds = 8, kSlopingRounds = 26;
inline constexpr int kSupport = 3;  // the bare neighbours that a cell must be linked to

// Whether a cell stands so far above two opposite neighbours that no plane holds all three.
VX_FN bool is_jagged(const GroundGrid& grid, Index cell, float by) {
  const float* const at = grid.heights + cell;
  float least = kInfinity<float>;
  VX_UNROLL for (int k = 0; k < 12; ++k) {
    const Index step = (k / 5 - 2) * grid.columns + k % 5 - 2;
    least = lesser(least, at[step] + at[-step]);
  }
  return *at - least / 2 > by;
}

}  // namespace detail

void grow_ground(Executor& exec, GroundGrid grid, GroundRules given) {
  const detail::Rules rules(given);
  const float jag = rules.tolerance + 0.5f;
  const detail::CellList asked = detail::cells_where(
      exec, grid, VX_KERNEL(Index cell)->bool {
        const int state = grid.states[cell];
        return ((state & (kDoubtfulCell | kPitCell)) != 0) |
               ((state == kObjectCell) & !detail::is_jagged(grid, cell, jag));
      });
  const Row* const cells = asked.cells();
  const Scratch<detail::Links> link_memory(exec, asked.count);
  const Scratch<uint8_t> round_memory(exec, asked.count), flag_memory(exec, asked.count);
  detail::Links* const links = link_memory.get();
  uint8_t *const rounds = round_memory.get(), *const joins = flag_memory.get();
  for_each_heavy<float>(
      exec, asked.count, VX_KERNEL(Index i) {
        const Row cell = cells[i];
        detail::Links found;
        int most = detail::kSlopingRounds;
        if (!detail::is_jagged(grid, cell, jag)) found = detail::sloping_links(grid, cell, rules);
        if (found.count == 0 && grid.states[cell] != kObjectCell) {
          found = detail::level_links(grid, cell, rules);
          most = detail::kLevelRounds;
        }
        links[i] = found;
        rounds[i] = uint8_t(found.count ? most : 0);
      });
  const detail::CellList linked(exec, asked.count, rounds, 0xff);
  const Row* const which = linked.cells();
  for (int round = 0; round < detail::kSlopingRounds; ++round) {
    for_each_scalar(
        exec, linked.count, VX_KERNEL(Index j) {
          const Row i = which[j];
          int support = 0;
          if (round < rounds[i]) {
            for (int k = 0; k < links[i].count; ++k)
              support += grid.states[links[i].cells[k]] == kBareCell;
          }
          joins[j] = support >= detail::kSupport;
        });
    for_each(
        exec, linked.count, VX_KERNEL(Index j) {
          if (!joins[j]) return;
          grid.states[cells[which[j]]] = kBareCell;
          rounds[which[j]] = 0;
        });
  }
}

}  // namespace vx
