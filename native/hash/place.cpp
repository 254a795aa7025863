// Linking rows into the buckets. Their keys are known to be distinct and absent, so no keys are
// compared.
#include "hash/batches.hpp"
#include "hash/probe_budget.hpp"
#include "primitives/arrays.hpp"

namespace vx {
namespace detail {

struct PlacingTally {
  Index probes, reused_tombstones, new_slabs;
};

template <class KeyType>
Index fill_slots(Executor& exec, LinearTable<KeyType> table, Indices rows, Index count,
                 bool new_keys) {
  const Scratch<PlacingTally> tally_memory(exec, 1);
  PlacingTally* const tally = tally_memory.get();
  fill_bytes(exec, tally, 0, sizeof *tally);
  const ProbeBudget budget{&tally->probes, new_keys ? ProbeBudget::for_keys(count) : INT64_MAX};
  // For undoing: each row's slot, doubled, plus one if that held a tombstone; -1 for none.
  const Scratch<Index> taken_memory(exec, count);
  Index* const taken = taken_memory.get();

  for_each_key(
      exec, BucketsOnly<LinearTable<KeyType>>{table}, table.stored, rows, count,
      VX_KERNEL(Index i, const void* key, uint64_t hash) {
        const Slot mine = Slot::holding(table.keys.fingerprint(key, hash), rows[i]);
        taken[i] = -1;
        uint64_t at = table.home(hash);
        for (uint32_t probes = 1; budget.allows(probes); ++probes, at = table.next(at)) {
          const Slot slot{atomic_load(table.slots + at)};
          if (slot.occupied()) continue;
          if (atomic_replace(table.slots + at, slot.word, mine.word) != slot.word) continue;
          taken[i] = 2 * at + !slot.empty();
          if (!slot.empty()) atomic_add(&tally->reused_tombstones, 1);
          return;
        }
      });

  const PlacingTally result = exec.read(tally);
  if (result.probes <= budget.allowed) return result.reused_tombstones;
  uint64_t* const slots = table.slots;
  for_each(
      exec, count, VX_KERNEL(Index i) {
        if (taken[i] >= 0) slots[taken[i] / 2] = taken[i] % 2 ? Slot::kTombstone : Slot::kEmpty;
      });
  return kTooManyProbes;
}

struct ChainPlace {
  uint32_t bucket, position;
  uint8_t fingerprint;
};

// Each row draws a position in its chain from the chain's counter.
template <class KeyType>
void draw_places(Executor& exec, SlabTable<KeyType> table, Indices rows, Index count,
                 ChainPlace* places, PlacingTally* tally) {
  for_each_key(
      exec, BucketsOnly<SlabTable<KeyType>>{table}, table.stored, rows, count,
      VX_KERNEL(Index i, const void*, uint64_t hash) {
        const uint32_t bucket = table.home(hash);
        const uint32_t position = atomic_add(&table.slabs[bucket].chain_size, 1);
        places[i] = {bucket, position, table.fingerprint(hash)};
        if (position < kSlabEntries) {  // write it now, while the slab is in the cache
          table.slabs[bucket].fingerprints[position] = table.fingerprint(hash);
          table.slabs[bucket].rows[position] = static_cast<Row>(rows[i]);
          return;
        }
        if (position % kSlabEntries != 0) return;
        atomic_add(&tally->new_slabs, 1);
        // The slab's 24 entries will each walk position / 24 links.
        atomic_add(&tally->probes, position);
      });
}

}  // namespace detail

Index place_in_slots(Executor& exec, TableView table, Indices rows, Index count, bool new_keys) {
  return with_keys(table.format, [&]<class KeyType>(KeyType) {
    return detail::fill_slots(exec, LinearTable<KeyType>(table), rows, count, new_keys);
  });
}

// The cost and the slabs needed are known before any chain is lengthened, and no item waits for
// another to link a slab.
Index place_in_slabs(Executor& exec, TableView table, SpareSlabs spare, Indices rows, Index count,
                     bool new_keys) {
  const Scratch<detail::PlacingTally> tally_memory(exec, 1);
  const Scratch<detail::ChainPlace> place_memory(exec, count);
  detail::PlacingTally* const tally = tally_memory.get();
  detail::ChainPlace* const places = place_memory.get();
  Slab* const slabs = static_cast<Slab*>(table.buckets);
  fill_bytes(exec, tally, 0, sizeof *tally);
  detail::draw_places(exec, SlabTable<AnyKeys>(table), rows, count, places, tally);

  const detail::PlacingTally result = exec.read(tally);
  const bool too_slow = new_keys && result.probes > ProbeBudget::for_keys(count);
  if (too_slow || result.new_slabs > spare.count) {
    for_each(
        exec, count, VX_KERNEL(Index i) {
          const detail::ChainPlace place = places[i];
          atomic_add(&slabs[place.bucket].chain_size, UINT32_MAX);
          if (place.position < kSlabEntries) slabs[place.bucket].fingerprints[place.position] = 0;
        });
    return too_slow ? kTooManyProbes : result.new_slabs;
  }

  // The row that drew a chain's last position lengthens it.
  const Row* const fresh = spare.numbers + (spare.count - result.new_slabs);
  for_each_scalar(
      exec, result.new_slabs > 0 ? count : 0, VX_KERNEL(Index i) {
        const detail::ChainPlace place = places[i];
        if (place.position < kSlabEntries) return;
        Slab* slab = slabs + place.bucket;
        if (place.position + 1 != slab->chain_size) return;
        for (uint32_t links = place.position / kSlabEntries; links > 0; --links) {
          if (slab->next == 0) slab->next = fresh[atomic_add(&tally->new_slabs, -1) - 1];
          slab = slabs + slab->next;
        }
      });
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const detail::ChainPlace place = places[i];
        if (place.position < kSlabEntries) return;
        Slab* slab = slabs + place.bucket;
        for (uint32_t links = place.position / kSlabEntries; links > 0; --links) {
          slab = slabs + slab->next;
        }
        slab->fingerprints[place.position % kSlabEntries] = place.fingerprint;
        slab->rows[place.position % kSlabEntries] = static_cast<Row>(rows[i]);
      });
  return result.new_slabs;
}

}  // namespace vx
