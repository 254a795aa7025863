// The slab layout (Ashkiani, Farach-Colton and Owens, 2018): a bucket is a chain of slabs.
// Chains are kept packed, so there are no tombstones and an entry's place is one number.
#pragma once

#include "hash/linear.hpp"

namespace vx {

// Zeroed memory is an empty slab.
struct alignas(kSlabBytes) Slab {
  union {
    uint8_t fingerprints[kSlabEntries];  // 0 where there is no entry
    uint32_t fingerprints_by_4[kSlabEntries / 4];
    uint64_t fingerprints_by_8[kSlabEntries / 8];
  };
  Row next;             // 0 at the end: that slab starts a chain, so nothing links to it
  uint32_t chain_size;  // kept in a chain's first slab
  Row rows[kSlabEntries];
};
static_assert(sizeof(Slab) == kSlabBytes);

// The top bit of each byte of `word` that equals `byte`: a vector comparison in a plain register.
template <class Word>
VX_FN Word bytes_equal(Word word, uint8_t byte) {
  constexpr Word kOnes = ~Word{0} / 0xff, kLow = kOnes * 0x7f;
  const Word difference = word ^ kOnes * byte;
  return ~(((difference & kLow) + kLow) | difference | kLow);
}

template <class KeyType>
struct SlabTable {
  static constexpr int kLanesPerKey = 8;  // six of them take four fingerprints each

  KeyType keys;
  Slab* slabs;
  uint64_t mask;
  const void* stored;

  VX_FN explicit SlabTable(const TableView& table)
      : keys{table.format},
        slabs(static_cast<Slab*>(table.buckets)),
        mask(table.bucket_count - 1),
        stored(table.keys) {}

  VX_FN uint64_t home(uint64_t hash) const { return hash & mask; }

  VX_FN static uint8_t fingerprint(uint64_t hash) {
    return static_cast<uint8_t>(greater(KeyType::spread(hash) >> 24, 1));
  }

  // Bit e is set where entry e has the fingerprint.
  VX_FN static uint32_t candidates(const Slab& slab, uint8_t fingerprint) {
    uint32_t bits = 0;
    VX_UNROLL for (int w = 0; w < kSlabEntries / 8; ++w) {
      const uint64_t tops = bytes_equal(slab.fingerprints_by_8[w], fingerprint);
      bits |= static_cast<uint32_t>(tops * 0x0002040810204081 >> 56) << 8 * w;
    }
    return bits;
  }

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

  template <class Observer = Unobserved>
  VX_DEVICE Row find(const void* key, uint64_t hash, Observer observe = {}) const {
    for (Index at = home(hash);; at = slabs[at].next) {
      const Slab& slab = slabs[at];
      const uint32_t likely = candidates(slab, fingerprint(hash));
      Row found = kNoRow;
      for (uint32_t bits = likely; bits && found == kNoRow; bits &= bits - 1) {
        const Row row = slab.rows[lowest_bit(bits)];
        if (keys.equal(keys.at(stored, row), key)) found = row;
      }
      observe(at, slab.fingerprints[0] ? SlotState::kOccupied : SlotState::kEmpty, likely != 0,
              found != kNoRow);
      if (found != kNoRow || slab.next == 0) return found;
    }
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
