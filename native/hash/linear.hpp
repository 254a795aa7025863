// The linear layout: open addressing, linear probing, tombstones.
#pragma once

#include "backend/launch.hpp"
#include "hash/keys.hpp"

namespace vx {

// One word, so that one compare-and-swap claims it: a fingerprint above a row. The two greatest
// row numbers are the states empty and erased.
struct Slot {
  static constexpr uint64_t kEmpty = ~uint64_t{0}, kTombstone = kEmpty - 1;
  uint64_t word;

  VX_FN static Slot holding(uint32_t fingerprint, uint32_t row) {
    return {uint64_t{fingerprint} << 32 | row};
  }
  VX_FN uint32_t row() const { return static_cast<uint32_t>(word); }
  VX_FN bool empty() const { return word == kEmpty; }
  VX_FN bool occupied() const { return row() < static_cast<uint32_t>(kTombstone); }
  VX_FN bool matches(uint32_t fingerprint) const {
    return (word >> 32 == fingerprint) & occupied();
  }
};

// Both ends, since a key may straddle two cache lines.
template <class KeyType>
VX_FN void prefetch_stored(KeyType keys, const void* key) {
  prefetch(key);
  prefetch(static_cast<const char*>(key) + keys.bytes() - 1);
}

// What a search tells an inspector. Ordinary calls pass this one, which costs nothing.
struct Unobserved {
  VX_FN void operator()(Index /*place*/, SlotState, bool /*fingerprint*/, bool /*key*/) const {}
};

VX_FN SlotState state_of(Slot slot) {
  return slot.occupied() ? SlotState::kOccupied
         : slot.empty()  ? SlotState::kEmpty
                         : SlotState::kTombstone;
}

template <class KeyType>
struct LinearTable {
  KeyType keys;
  // Whether they are so few that prefetching costs more than it saves. Not the last member: icpx
  // passes a kernel the wrong size for a base class that ends in padding.
  bool keys_are_cached = false;
  uint64_t* slots;
  uint64_t mask;
  const void* stored;

  VX_FN explicit LinearTable(const TableView& table)
      : keys{table.format},
        slots(static_cast<uint64_t*>(table.buckets)),
        mask(table.bucket_count - 1),
        stored(table.keys) {}

  VX_FN uint64_t home(uint64_t hash) const { return hash & mask; }
  VX_FN uint64_t next(uint64_t at) const { return (at + 1) & mask; }

  // Nearly all searches end within this many slots, which may reach into the next cache line.
  static constexpr int kNear = 4;

  VX_FN void prefetch_bucket(uint64_t hash) const {
    prefetch(slots + home(hash));
    if (!keys_are_cached) prefetch(slots + home(hash + kNear - 1));
  }

  VX_FN void prefetch_key(uint64_t hash) const {
    if (keys.fingerprint_is_key() || keys_are_cached) return;
    uint32_t row = 0;
    VX_UNROLL for (int step = 0; step < kNear; ++step) {
      const Slot slot{slots[home(hash + step)]};
      row |= choose(slot.word >> 32 == keys.spread(hash), slot.row(), 0);
    }
    prefetch_stored(keys, keys.at(stored, row));
  }

  // A tombstone cannot end the search: the key may have been placed beyond it before the erase.
  // One slot is always empty, so the loop ends.
  template <class Observer = Unobserved>
  VX_FN Row find(const void* key, uint64_t hash, Observer observe = {}) const {
    const uint32_t fingerprint = keys.fingerprint(key, hash);
    for (uint64_t at = home(hash);; at = next(at)) {
      const Slot slot{slots[at]};
      const bool likely = slot.matches(fingerprint);
      const bool same =
          likely && (keys.fingerprint_is_key() || keys.equal(keys.at(stored, slot.row()), key));
      observe(at, state_of(slot), likely, same);
      if (same) return static_cast<Row>(slot.row());
      if (slot.empty()) return kNoRow;
    }
  }
};

}  // namespace vx
