#include "hash/inspect.hpp"

#include "hash/batches.hpp"

namespace vx {

void hash_keys(Executor& exec, KeyFormat format, const void* keys, Index count, uint64_t mask,
               uint64_t* hashes) {
  const AnyKeys any{format};
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) { hashes[i] = any.hash(any.at(keys, i)) & mask; });
}

void probe_lengths(Executor& exec, TableView table, const void* keys, Index count, Row* lengths) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        Row probes = 0;
        find_row(table, AnyKeys{table.format}.at(keys, i),
                 [&](Index, SlotState, bool, bool) { ++probes; });
        lengths[i] = probes;
      });
}

void trace(Executor& exec, TableView table, const void* key, Index* steps) {
  for_each(
      exec, 1, VX_KERNEL(Index) {
        Index* step = steps;
        find_row(table, key,
                 [&](Index place, SlotState state, bool fingerprint_matched, bool key_matched) {
                   *step++ = place;
                   *step++ = static_cast<Index>(state);
                   *step++ = fingerprint_matched;
                   *step++ = key_matched;
                 });
      });
}

void miss_lengths(Executor& exec, TableView table, Row* lengths) {
  const Index buckets = table.bucket_count;
  if (table.layout == Layout::kSlab) {
    const Slab* const slabs = static_cast<const Slab*>(table.buckets);
    return for_each_scalar(
        exec, buckets, VX_KERNEL(Index bucket) {
          Row probes = 1;
          for (Row at = slabs[bucket].next; at != 0; at = slabs[at].next) ++probes;
          lengths[bucket] = probes;
        });
  }
  // Each empty slot walks back over the cluster that it ends. Searching forward from every bucket
  // would be quadratic in a long cluster, which is just what people come to look at.
  const LinearTable<AnyKeys> linear(table);
  for_each_scalar(
      exec, buckets, VX_KERNEL(Index end) {
        if (!Slot{linear.slots[end]}.empty()) return;
        Row probes = 0;
        uint64_t at = end;
        do {
          lengths[at] = ++probes;
          at = (at - 1) & linear.mask;
        } while (!Slot{linear.slots[at]}.empty());
      });
}

void slot_states(Executor& exec, TableView table, Index slots, SlotState* states) {
  for_each(
      exec, slots, VX_KERNEL(Index at) {
        if (table.layout == Layout::kSlab) {
          const Slab& slab = static_cast<const Slab*>(table.buckets)[at / kSlabEntries];
          states[at] =
              slab.fingerprints[at % kSlabEntries] ? SlotState::kOccupied : SlotState::kEmpty;
        } else {
          states[at] = state_of(Slot{static_cast<const uint64_t*>(table.buckets)[at]});
        }
      });
}

}  // namespace vx
