// The two layouts, with what only our own kernels need: prefetching, and searching as a team.
#pragma once

#include "backend/launch.hpp"
#include "hash/table.hpp"

namespace vx {

// Calls f(keys), with the fastest Keys type for the format.
template <class F>
auto with_keys(KeyFormat format, F f) {
  if (format.hash == HashKind::kDefault) {
    if (format.width == 4 && format.columns == 1) return f(Keys<int32_t, 1>{format});
    if (format.width == 4 && format.columns == 3) return f(Keys<int32_t, 3>{format});
    if (format.width == 8 && format.columns == 1) return f(Keys<int64_t, 1>{format});
    if (format.width == 8 && format.columns == 3) return f(Keys<int64_t, 3>{format});
  }
  return f(AnyKeys{format});
}

// Prefetches both ends of a key, since it may straddle two cache lines.
template <class KeyType>
VX_FN void prefetch_stored(KeyType keys, const void* key) {
  prefetch(key);
  prefetch(static_cast<const char*>(key) + keys.bytes() - 1);
}

template <class KeyType>
struct LinearTable : LinearSearch<KeyType> {
  using Search = LinearSearch<KeyType>;
  using Search::home, Search::keys, Search::slots, Search::stored;

  // Whether the stored keys are so few that prefetching costs more than it saves. This is not a
  // bool, because icpx passes a kernel the wrong size for a base class that ends in padding.
  Index keys_are_cached = false;

  VX_FN explicit LinearTable(const TableView& table) : Search(table) {}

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
};

template <class KeyType>
struct SlabTable : SlabSearch<KeyType> {
  using Search = SlabSearch<KeyType>;
  using Search::candidates, Search::fingerprint, Search::home;
  using Search::keys, Search::slabs, Search::stored;

  static constexpr int kLanesPerKey = 8;  // six of them take four fingerprints each

  VX_FN explicit SlabTable(const TableView& table) : Search(table) {}

  VX_FN void prefetch_bucket(uint64_t hash) const {
    prefetch(slabs + home(hash));
    prefetch(slabs[home(hash)].rows + 8);
  }

  VX_DEVICE void prefetch_key(uint64_t hash) const {
    const Slab& slab = slabs[home(hash)];
    const uint32_t bits = candidates(slab, fingerprint(hash));
    const Row row = slab.rows[lowest_bit(bits | 1 << (kSlabEntries - 1))];
    prefetch_stored(keys, keys.at(stored, choose(bits != 0, row, 0)));
  }

  // The team searches as groups of kLanesPerKey lanes, each group for its own key (null for
  // none). Groups that are done wait for the rest, since a ballot needs every lane.
  VX_DEVICE Row find_together(Team team, const void* key, uint64_t hash) const {
    const int part = team.lane() % kLanesPerKey, leader = team.lane() - part;
    Index at = key ? static_cast<Index>(home(hash)) : -1;
    Row result = kNoRow;
    while (team.ballot(at >= 0)) {
      Row found = kNoRow, next = 0;
      if (at >= 0) {
        const Slab& slab = slabs[at];
        next = slab.next;
        uint32_t tops = 0;
        if (part < kSlabEntries / 4) {
          tops = bytes_equal(slab.fingerprints_by_4[part], fingerprint(hash));
        }
        for (; tops; tops &= tops - 1) {
          const Row row = slab.rows[4 * part + lowest_bit(tops) / 8];
          if (keys.equal(keys.at(stored, row), key)) found = row;
        }
      }
      const uint32_t finders = team.ballot(found != kNoRow) >> leader & ((1 << kLanesPerKey) - 1);
      found = team.shuffle(found, leader + (finders ? lowest_bit(finders) : 0));
      if (finders) result = found;
      at = finders || next == 0 ? -1 : next;
    }
    return result;
  }
};

}  // namespace vx
