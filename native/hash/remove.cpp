#include "hash/batches.hpp"
#include "primitives/arrays.hpp"

namespace vx {
namespace detail {

inline void bury_in_slots(Executor& exec, LinearTable<AnyKeys> table, const Row* rows,
                          Index count) {
  for_each_key(
      exec, BucketsOnly<LinearTable<AnyKeys>>{table}, table.stored, rows, count,
      VX_KERNEL(Index i, const void*, uint64_t hash) {
        uint64_t at = table.home(hash);
        while (Slot{atomic_load(table.slots + at)}.row() != uint32_t(rows[i])) {
          at = table.next(at);
        }
        atomic_store(table.slots + at, Slot::kTombstone);
      });
}

// Closes the holes in a chain, and hands each slab that this empties to `release`.
template <class Release>
VX_DEVICE void pack_chain(Slab* slabs, Index bucket, Release release) {
  Slab* to = slabs + bucket;
  uint32_t kept = 0;
  for (Slab* from = to;; from = slabs + from->next) {
    for (int entry = 0; entry < kSlabEntries; ++entry) {
      const uint8_t fingerprint = from->fingerprints[entry];
      if (fingerprint == 0) continue;
      from->fingerprints[entry] = 0;
      if (kept > 0 && kept % kSlabEntries == 0) to = slabs + to->next;
      to->fingerprints[kept % kSlabEntries] = fingerprint;
      to->rows[kept % kSlabEntries] = from->rows[entry];
      ++kept;
    }
    if (from->next == 0) break;
  }
  slabs[bucket].chain_size = kept;
  while (const Row emptied = to->next) {
    to->next = 0;
    to = slabs + emptied;
    release(emptied);
  }
}

inline Index remove_from_slabs(Executor& exec, SlabTable<AnyKeys> table, SpareSlabs spare,
                               const Row* rows, Index count) {
  const Scratch<Index> released_memory(exec, 1), packer_memory(exec, count);
  Index* const released = released_memory.get();
  Index* const to_pack = packer_memory.get();
  fill_bytes(exec, released, 0, sizeof(Index));

  for_each_key(
      exec, BucketsOnly<SlabTable<AnyKeys>>{table}, table.stored, rows, count,
      VX_KERNEL(Index i, const void*, uint64_t hash) {
        const Index bucket = table.home(hash);
        Slab* slab = table.slabs + bucket;
        // Of the rows that leave a chain, the first to overwrite its size is chosen to compact it.
        to_pack[i] = atomic_max(&slab->chain_size, UINT32_MAX) != UINT32_MAX ? bucket : -1;
        // Take the first entry that has this row. Any later one is a leftover past the chain's end.
        for (;; slab = table.slabs + slab->next) {
          for (int entry = 0; entry < kSlabEntries; ++entry) {
            if (slab->rows[entry] != rows[i]) continue;
            slab->fingerprints[entry] = 0;
            return;
          }
        }
      });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        if (to_pack[i] < 0) return;
        pack_chain(table.slabs, to_pack[i],
                   [&](Row slab) { spare.numbers[spare.count + atomic_add(released, 1)] = slab; });
      });
  return exec.read(released);
}

}  // namespace detail

Index remove_rows(Executor& exec, TableView table, SpareSlabs spare, const Row* rows, Index count) {
  if (table.layout == Layout::kSlab) {
    return detail::remove_from_slabs(exec, SlabTable<AnyKeys>(table), spare, rows, count);
  }
  detail::bury_in_slots(exec, LinearTable<AnyKeys>(table), rows, count);
  return 0;
}

// Only the cells of rows that are mentioned are touched, so the time follows the batch.
void keep_one_mention(Executor& exec, Indices rows, Index count, Index bound, bool last,
                      uint8_t* mask) {
  const Scratch<Row> memory(exec, bound);
  Row* const chosen = memory.get();
  const Row sign = last ? -1 : 1;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        if (mask[i]) atomic_store(chosen + rows[i], kLastRow);
      });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        if (mask[i]) atomic_min(chosen + rows[i], sign * static_cast<Row>(i));
      });
  for_each_scalar(
      exec, count,
      VX_KERNEL(Index i) { mask[i] = mask[i] && chosen[rows[i]] == sign * static_cast<Row>(i); });
}

}  // namespace vx
