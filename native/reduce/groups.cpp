// Bringing each destination's rows together, in their own order.
#include <bit>

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "reduce/reduce.hpp"

namespace vx {

// Skipped rows come last, with the destination `size`.
std::pair<Index, bool> group_by_index(Executor& exec, Indices index, Index count, Index size,
                                      Pairs pairs, Pairs spare, Row* starts) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        pairs.keys[i] = static_cast<uint32_t>(index[i] < 0 ? size : index[i]);
        pairs.values[i] = static_cast<Row>(i);
      });
  const bool moved = sort_pairs(exec, count, std::bit_width(uint64_t(size)), pairs, spare);
  const uint32_t* const destinations = moved ? spare.keys : pairs.keys;
  if (size <= count || exec.capturing()) {
    // A group for each destination, empty or not: their number is known without asking the device.
    for_each(
        exec, size + 1, VX_KERNEL(Index row) {
          starts[row] = partition_point(0, count, [&](Index i) { return destinations[i] < row; });
        });
    return {size, moved};
  }
  const Index ends = compact(
      exec, count + 1, starts, VX_KERNEL(Index i)->bool {
        return i == 0 || i == count || destinations[i] != destinations[i - 1];
      });
  return {ends - 1, moved};
}

// Atomics place a group's rows in any order. Each then moves to its rank within the group.
bool group_by_counting(Executor& exec, Indices index, Index count, Index size, Row* order,
                       Row* starts) {
  constexpr Row kLargestGroup = 64;
  const Scratch<Row> unordered_memory(exec, count), flag_memory(exec, 1);
  const Scratch<uint8_t> arrival_memory(exec, count);
  Row *const unordered = unordered_memory.get(), *const too_large = flag_memory.get();
  uint8_t* const arrivals = arrival_memory.get();
  fill_bytes(exec, starts, 0, (size + 2) * sizeof(Row));
  fill_bytes(exec, too_large, 0, sizeof(Row));
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const Index row = index[i] < 0 ? size : index[i];
        if (atomic_load(too_large)) return;  // or every item might queue for one counter
        const Row earlier = atomic_add(starts + row, 1);
        arrivals[i] = static_cast<uint8_t>(earlier);
        if (earlier == kLargestGroup) atomic_store(too_large, 1);
      });
  const auto find_starts = [&] { exclusive_scan(exec, starts, size + 2); };
  if (exec.read(too_large, find_starts)) return false;
  for_each(
      exec, count, VX_KERNEL(Index i) {
        unordered[starts[index[i] < 0 ? size : index[i]] + arrivals[i]] = static_cast<Row>(i);
      });
  for_each(
      exec, size + 1, VX_KERNEL(Index row) {
        const Row begin = starts[row], end = starts[row + 1];
        // Four rows at a time, so that the group is read less often.
        for (Index first = begin; first < end; first += 4) {
          Row own[4], rank[4] = {};
          VX_UNROLL for (int j = 0; j < 4; ++j) own[j] =
              unordered[first + lesser(end - first - 1, j)];
          for (Row at = begin; at < end; ++at) {
            VX_UNROLL for (int j = 0; j < 4; ++j) rank[j] += unordered[at] < own[j];
          }
          VX_UNROLL for (int j = 0; j < 4; ++j) {
            if (j < end - first) order[begin + rank[j]] = own[j];
          }
        }
      });
  return true;
}

void group_sizes(Executor& exec, Groups groups, Index size, Row* counts) {
  fill_bytes(exec, counts, 0, size * sizeof(Row));
  for_each(
      exec, groups.count, VX_KERNEL(Index group) {
        const Row begin = groups.starts[group], end = groups.starts[group + 1];
        if (begin < end && groups.destination(group, begin) < size) {
          counts[groups.destination(group, begin)] = end - begin;
        }
      });
}

}  // namespace vx
