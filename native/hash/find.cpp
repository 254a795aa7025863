#include "hash/batches.hpp"

namespace vx {
namespace detail {

template <class Table>
void find_each(Executor& exec, Table table, const void* keys, Index count, Row* rows,
               uint8_t* found) {
  for_each_key(
      exec, table, keys, EveryRow{}, count, VX_KERNEL(Index i, const void* key, uint64_t hash) {
        const Row row = table.find(key, hash);
        rows[i] = row;
        found[i] = row != kNoRow;
      });
}

template <class KeyType>
void find_in_slabs(Executor& exec, SlabTable<KeyType> table, const void* keys, Index count,
                   Row* rows, uint8_t* found) {
  if (exec.cpu_schedule()) return find_each(exec, table, keys, count, rows, found);
  constexpr int kLanes = SlabTable<KeyType>::kLanesPerKey;
  for_each_team(
      exec, ceil_div(count * kLanes, Team::kSize), VX_KERNEL(Team team, Index number) {
        const Index i = (number * Team::kSize + team.lane()) / kLanes;
        const void* key = i < count ? table.keys.at(keys, i) : nullptr;
        const Row row = table.find_together(team, key, key ? table.keys.hash(key) : 0);
        if (!key || team.lane() % kLanes != 0) return;
        rows[i] = row;
        found[i] = row != kNoRow;
      });
}

}  // namespace detail

void find(Executor& exec, TableView table, Index size, const void* keys, Index count, Row* rows,
          uint8_t* found) {
  with_keys(table.format, [&]<class KeyType>(KeyType) {
    if (table.layout == Layout::kSlab) {
      detail::find_in_slabs(exec, SlabTable<KeyType>(table), keys, count, rows, found);
    } else {
      LinearTable<KeyType> linear(table);
      linear.keys_are_cached = size * linear.keys.bytes() <= 2 << 20;
      detail::find_each(exec, linear, keys, count, rows, found);
    }
  });
}

}  // namespace vx
