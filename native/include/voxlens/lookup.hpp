// Finding keys in a voxlens hash table, from a SYCL or CUDA kernel or from plain C++17. voxlens's
// own kernels search with this code.
//
//   voxlens::Lookup table(view);   // `view` is Python's table.device_view()
//   int32_t row = table.find(x, y, z);
//
// The table must not change while a kernel reads it.
#pragma once

#include <cstdint>

#if defined(__CUDACC__)
#define VOXLENS_FN __host__ __device__ __forceinline__
#elif defined(__clang__)
#define VOXLENS_FN [[gnu::always_inline]] inline
#else
#define VOXLENS_FN inline
#endif

namespace voxlens {

using std::int16_t, std::int32_t, std::int64_t, std::uint32_t, std::uint64_t, std::uint8_t;

inline constexpr int32_t kAbsent = -1;

// Saved tables hold these numbers, so entries may only be added at the end.
enum class HashKind { kDefault, kOpen3D, kSpatial };
enum class Layout { kLinear, kSlab };

struct KeyFormat {
  int columns, width;  // width: 2, 4 or 8 bytes a column
  HashKind hash;
};

struct TableView {
  KeyFormat format;
  Layout layout;
  void* buckets;         // slots, or slabs with the buckets' first ones in front
  int64_t bucket_count;  // a power of two
  const void* keys;      // by row
};

// How it works. None of this is promised to stay.
namespace probing {

using Index = int64_t;
using Row = int32_t;

enum class SlotState : uint8_t { kEmpty, kOccupied, kTombstone };

inline constexpr int kSlabBytes = 128;
inline constexpr int kSlabEntries = 24;

// Keys that are rows of an array. Common shapes are compiled in; kColumns = 0 serves the rest.
template <class Column, int kColumns>
struct Keys {
  KeyFormat format;

  VOXLENS_FN int columns() const { return kColumns > 0 ? kColumns : format.columns; }
  VOXLENS_FN int width() const { return kColumns > 0 ? sizeof(Column) : format.width; }

  VOXLENS_FN int bytes() const { return columns() * width(); }

  VOXLENS_FN const void* at(const void* array, Index i) const {
    return static_cast<const char*>(array) + i * bytes();
  }

  VOXLENS_FN int64_t column(const void* key, int c) const {
    if (width() == 2) return static_cast<const int16_t*>(key)[c];
    if (width() == 4) return static_cast<const int32_t*>(key)[c];
    return static_cast<const int64_t*>(key)[c];
  }

  VOXLENS_FN bool equal(const void* a, const void* b) const {
    int64_t difference = 0;
    for (int c = 0; c < columns(); ++c) difference |= column(a, c) ^ column(b, c);
    return difference == 0;
  }

  // Columns are added, not xor-ed as in FNV, where a sign change in one undoes that in the next.
  VOXLENS_FN uint64_t default_hash(const void* key) const {
    uint64_t hash = 0x2545f4914f6cdd1d;
    for (int c = 0; c < columns(); ++c) {
      hash = (hash + column(key, c)) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    hash *= 0xd6e8feb86659fd93;
    if (columns() == 1) hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
  }

  VOXLENS_FN uint64_t open3d_hash(const void* key) const {
    uint64_t hash = 0xcbf29ce484222325;
    for (int c = 0; c < columns(); ++c) hash = (hash ^ column(key, c)) * 0x100000001b3;
    hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccd;
    hash = (hash ^ hash >> 33) * 0xc4ceb9fe1a85ec53;
    return hash ^ hash >> 33;
  }

  VOXLENS_FN uint64_t spatial_hash(const void* key) const {
    uint32_t hash = static_cast<uint32_t>(column(key, 0)) * 73856093u;
    if (columns() > 1) hash ^= static_cast<uint32_t>(column(key, 1)) * 19349663u;
    if (columns() > 2) hash ^= static_cast<uint32_t>(column(key, 2)) * 83492791u;
    return hash;
  }

  // Of the values alone: an int32 key and the same key in int64 hash alike.
  VOXLENS_FN uint64_t hash(const void* key) const {
    if (kColumns > 0 || format.hash == HashKind::kDefault) return default_hash(key);
    return format.hash == HashKind::kOpen3D ? open3d_hash(key) : spatial_hash(key);
  }

  // A key of up to 32 bits is its own fingerprint, so a search need not read the stored key.
  VOXLENS_FN bool fingerprint_is_key() const { return bytes() <= 4; }

  VOXLENS_FN uint32_t fingerprint(const void* key, uint64_t hash) const {
    if (!fingerprint_is_key()) return spread(hash);
    if (columns() == 1) return static_cast<uint32_t>(column(key, 0));
    return static_cast<uint16_t>(column(key, 0)) | static_cast<uint32_t>(column(key, 1)) << 16;
  }

  // The spatial hash has no high half.
  VOXLENS_FN static uint32_t spread(uint64_t hash) {
    return static_cast<uint32_t>(hash >> 32 ^ hash);
  }
};

using AnyKeys = Keys<int64_t, 0>;

// What a search tells an inspector. Ordinary calls pass this one, which costs nothing.
struct Unobserved {
  VOXLENS_FN void operator()(Index /*place*/, SlotState, bool /*fingerprint*/, bool /*key*/) const {
  }
};

// The linear layout: open addressing, linear probing, tombstones.
//
// A slot is one word, so that one compare-and-swap claims it: a fingerprint above a row. The two
// greatest row numbers are the states empty and erased.
struct Slot {
  static constexpr uint64_t kEmpty = ~uint64_t{0}, kTombstone = kEmpty - 1;
  uint64_t word;

  VOXLENS_FN static Slot holding(uint32_t fingerprint, uint32_t row) {
    return {uint64_t{fingerprint} << 32 | row};
  }
  VOXLENS_FN uint32_t row() const { return static_cast<uint32_t>(word); }
  VOXLENS_FN bool empty() const { return word == kEmpty; }
  VOXLENS_FN bool occupied() const { return row() < static_cast<uint32_t>(kTombstone); }
  VOXLENS_FN bool matches(uint32_t fingerprint) const {
    return (word >> 32 == fingerprint) & occupied();
  }
};

VOXLENS_FN SlotState state_of(Slot slot) {
  return slot.occupied() ? SlotState::kOccupied
         : slot.empty()  ? SlotState::kEmpty
                         : SlotState::kTombstone;
}

template <class KeyType>
struct LinearSearch {
  KeyType keys;
  uint64_t* slots;
  uint64_t mask;
  const void* stored;

  VOXLENS_FN explicit LinearSearch(const TableView& table)
      : keys{table.format},
        slots(static_cast<uint64_t*>(table.buckets)),
        mask(table.bucket_count - 1),
        stored(table.keys) {}

  VOXLENS_FN uint64_t home(uint64_t hash) const { return hash & mask; }
  VOXLENS_FN uint64_t next(uint64_t at) const { return (at + 1) & mask; }

  // A tombstone cannot end the search: the key may have been placed beyond it before the erase.
  // One slot is always empty, so the loop ends.
  template <class Observer = Unobserved>
  VOXLENS_FN Row find(const void* key, uint64_t hash, Observer observe = {}) const {
    const uint32_t fingerprint = keys.fingerprint(key, hash);
    for (uint64_t at = home(hash);; at = next(at)) {
      const Slot slot{slots[at]};
      const bool likely = slot.matches(fingerprint);
      const bool same =
          likely && (keys.fingerprint_is_key() || keys.equal(keys.at(stored, slot.row()), key));
      observe(at, state_of(slot), likely, same);
      if (same) return static_cast<Row>(slot.row());
      if (slot.empty()) return kAbsent;
    }
  }
};

// The slab layout (Ashkiani, Farach-Colton and Owens, 2018): a bucket is a chain of slabs. Chains
// are kept packed, so there are no tombstones and an entry's place is one number.
//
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
VOXLENS_FN Word bytes_equal(Word word, uint8_t byte) {
  constexpr Word kOnes = ~Word{0} / 0xff, kLow = kOnes * 0x7f;
  const Word difference = word ^ kOnes * byte;
  return ~(((difference & kLow) + kLow) | difference | kLow);
}

VOXLENS_FN int first_entry(uint32_t bits) {
#if defined(__CUDA_ARCH__)
  return __ffs(bits) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

template <class KeyType>
struct SlabSearch {
  KeyType keys;
  Slab* slabs;
  uint64_t mask;
  const void* stored;

  VOXLENS_FN explicit SlabSearch(const TableView& table)
      : keys{table.format},
        slabs(static_cast<Slab*>(table.buckets)),
        mask(table.bucket_count - 1),
        stored(table.keys) {}

  VOXLENS_FN uint64_t home(uint64_t hash) const { return hash & mask; }

  VOXLENS_FN static uint8_t fingerprint(uint64_t hash) {
    const uint32_t top = KeyType::spread(hash) >> 24;
    return static_cast<uint8_t>(top < 1 ? 1 : top);
  }

  // Bit e is set where entry e has the fingerprint.
  VOXLENS_FN static uint32_t candidates(const Slab& slab, uint8_t fingerprint) {
    uint32_t bits = 0;
    for (int w = 0; w < kSlabEntries / 8; ++w) {
      const uint64_t tops = bytes_equal(slab.fingerprints_by_8[w], fingerprint);
      bits |= static_cast<uint32_t>(tops * 0x0002040810204081 >> 56) << 8 * w;
    }
    return bits;
  }

  template <class Observer = Unobserved>
  VOXLENS_FN Row find(const void* key, uint64_t hash, Observer observe = {}) const {
    for (Index at = home(hash);; at = slabs[at].next) {
      const Slab& slab = slabs[at];
      const uint32_t likely = candidates(slab, fingerprint(hash));
      Row found = kAbsent;
      for (uint32_t bits = likely; bits && found == kAbsent; bits &= bits - 1) {
        const Row row = slab.rows[first_entry(bits)];
        if (keys.equal(keys.at(stored, row), key)) found = row;
      }
      observe(at, slab.fingerprints[0] ? SlotState::kOccupied : SlotState::kEmpty, likely != 0,
              found != kAbsent);
      if (found != kAbsent || slab.next == 0) return found;
    }
  }
};

// The row of `key`, which is in the table's key format.
template <class KeyType = AnyKeys, class Observer = Unobserved>
VOXLENS_FN Row find_row(const TableView& table, const void* key, Observer observe = {}) {
  const uint64_t hash = KeyType{table.format}.hash(key);
  return table.layout == Layout::kSlab ? SlabSearch<KeyType>(table).find(key, hash, observe)
                                       : LinearSearch<KeyType>(table).find(key, hash, observe);
}

}  // namespace probing

// Small and trivially copyable: capture it in a kernel by value.
class Lookup {
 public:
  VOXLENS_FN explicit Lookup(const TableView& view) : view_(view) {}

  // The row of a key, or kAbsent. It has the table's number of columns, of any signed type.
  template <class Integer>
  VOXLENS_FN int32_t find(const Integer* key) const {
    if (view_.format.width == 2) return find_as<int16_t>(key);
    return view_.format.width == 4 ? find_as<int32_t>(key) : find_as<int64_t>(key);
  }

  // Likewise for three columns. No other table has such a key.
  VOXLENS_FN int32_t find(int64_t x, int64_t y, int64_t z) const {
    const int64_t key[kMostColumns] = {x, y, z};
    return view_.format.columns == 3 ? find(key) : kAbsent;
  }

 private:
  static constexpr int kMostColumns = 8;

  template <class Column, class Integer>
  VOXLENS_FN int32_t find_as(const Integer* key) const {
    Column narrowed[kMostColumns] = {};
    for (int c = 0; c < view_.format.columns; ++c) {
      narrowed[c] = static_cast<Column>(key[c]);
      if (narrowed[c] != key[c]) return kAbsent;
    }
    return probing::find_row(view_, narrowed);
  }

  TableView view_;
};

}  // namespace voxlens
