// A neighbour map in the other forms that a convolution and its gradients read.
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "voxel/convolution.hpp"
#include "voxel/keep_first.hpp"

namespace vx {
namespace detail {

// A thread reads its block once, row by row, and extends all the lists as it goes.
inline void list_by_blocks(Executor& exec, NeighborMap map, uint32_t inputs, PairLists lists) {
  for_each_chunk(
      exec, map.rows, lists.length, VX_KERNEL(Index begin, Index end) {
        const Index first_list = begin / lists.length * map.offsets;
        const Row gap = Row(map.offsets * lists.length);
        Row* const sources = lists.inputs + first_list * lists.length;
        Row* const targets = lists.outputs ? lists.outputs + first_list * lists.length : nullptr;
        constexpr int kAtOnce = 32;
        for (Index first = 0; first < map.offsets; first += kAtOnce) {
          const int count = int(lesser(map.offsets - first, kAtOnce));
          Row next[kAtOnce];
          for (int k = 0; k < count; ++k) next[k] = Row((first + k) * lists.length);
          for (Index row = begin; row < end; ++row) {
            for (int k = 0; k < count; ++k) {
              // Branch-free: a gap is overwritten by the next pair.
              const Row input = map.at(row, first + k), place = next[k];
              const bool paired = uint32_t(input) < inputs;
              sources[place] = input;
              if (targets) targets[place] = Row(row);
              if (lists.places) {
                lists.places[row * map.offsets + first + k] = choose(paired, place, gap);
              }
              next[k] = place + paired;
            }
          }
          for (int k = 0; k < count; ++k) {
            lists.counts[first_list + first + k] = next[k] - Row((first + k) * lists.length);
          }
        }
      });
}

// A team makes one list. It loads several entries a lane before it uses any, since so few teams
// cannot hide one another's waits for memory.
inline void list_by_teams(Executor& exec, NeighborMap map, uint32_t inputs, PairLists lists) {
  for_each_team(
      exec, ceil_div(map.rows, lists.length) * map.offsets, VX_KERNEL(Team team, Index list) {
        constexpr int kAhead = 16;
        const Index offset = list % map.offsets, begin = list / map.offsets * lists.length;
        const Index end = lesser(begin + lists.length, map.rows);
        const Row gap = Row(map.offsets * lists.length);
        Row count = 0;
        for (Index first = begin; first < end; first += kAhead * Team::kSize) {
          Row loaded[kAhead];
          VX_UNROLL for (int step = 0; step < kAhead; ++step) {
            const Index row = first + step * Team::kSize + team.lane();
            loaded[step] = row < end ? map.at(row, offset) : kNoRow;
          }
          VX_UNROLL for (int step = 0; step < kAhead; ++step) {
            const Index row = first + step * Team::kSize + team.lane();
            const bool paired = uint32_t(loaded[step]) < inputs;
            const uint32_t votes = team.ballot(paired);
            const Row rank = count + popcount(votes & ((1u << team.lane()) - 1));
            if (paired) lists.inputs[list * lists.length + rank] = loaded[step];
            if (paired && lists.outputs) lists.outputs[list * lists.length + rank] = Row(row);
            if (row < end && lists.places) {
              lists.places[row * map.offsets + offset] =
                  paired ? Row(offset * lists.length) + rank : gap;
            }
            count += popcount(votes);
          }
        }
        if (team.lane() == 0) lists.counts[list] = count;
      });
}

}  // namespace detail

bool reverse_map(Executor& exec, NeighborMap map, NeighborMap reverse) {
  const Scratch<Row> flag(exec, 1);
  Row* const repeated = flag.get();
  fill_bytes(exec, repeated, 0xff, sizeof(Row));
  fill_bytes(exec, reverse.entries, 0xff, reverse.rows * reverse.offsets * sizeof(Row));
  for_each_cell(
      exec, map.rows, map.offsets, VX_KERNEL(Index row, Index offset) {
        const Row input = map.at(row, offset);
        if (input < 0 || input >= reverse.rows) return;
        keep_first(reverse.at(input, map.offsets - 1 - offset), row, repeated);
      });
  return exec.read(repeated) != kNoRow;
}

void list_pairs(Executor& exec, NeighborMap map, Index inputs, PairLists lists) {
  if (exec.cpu_schedule()) {
    detail::list_by_blocks(exec, map, uint32_t(inputs), lists);
  } else {
    detail::list_by_teams(exec, map, uint32_t(inputs), lists);
  }
}

}  // namespace vx
