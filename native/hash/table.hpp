// The table operations. Python owns the memory, which has one format on every device.
#pragma once

#include <utility>

#include "backend/executor.hpp"
#include "include/voxlens/lookup.hpp"
#include "primitives/dtype.hpp"

namespace vx {

using namespace voxlens::probing;
using voxlens::HashKind, voxlens::KeyFormat, voxlens::Layout, voxlens::TableView;

// Only for `number_distinct` of 32-bit codes. Those that differ only in their last three bits go to
// one cache line of the table.
inline constexpr HashKind kBrickHash{-1};

// The numbers of the slabs that no chain uses.
struct SpareSlabs {
  Optional<Row*> numbers;
  Index count;
};

// What an operation returns instead of a count when it gave up, and left the table as it was.
inline constexpr Index kTooManyProbes = -1;
inline constexpr Index kMostMeanProbes = 1000;

// The table's `size` only tunes the search.
void find(Executor& exec, TableView table, Index size, const void* keys, Index count, Row* rows,
          uint8_t* found);

// The first step of an insertion: finds the first occurrence of each absent key. Lists their
// positions in `firsts`, and returns how many there are. The slots must have no tombstones, and
// room for every key. Only the keys whose rows[i] is kNoRow on entry are looked at. A first
// occurrence i claims a slot by storing `next_row` + i in it, and claimed[i] is that slot.
Index claim(Executor& exec, TableView table, Index next_row, const void* keys, Index count,
            Row* rows, Optional<uint32_t*> claimed, Row* firsts);

// `claim` in an empty table that a call makes for itself. Too many probes are an error.
Index claim_or_refuse(Executor& exec, TableView table, const void* keys, Index count, Row* rows,
                      Row* firsts);

// Undoes `claim`.
void withdraw_claims(Executor& exec, TableView table, Index next_row);

// The second step: gives each first occurrence a row, using the free rows and then those from
// `next_row` on. Later occurrences get the row of the first. If `claimed` is given, the rows are
// also stored in the claimed slots. `firsts` is not read when every key is new.
void commit(Executor& exec, TableView table, Index next_row, const Row* free_rows, Index free_count,
            const Row* firsts, Index new_count, Optional<const uint32_t*> claimed, Row* rows,
            Index count, Optional<uint8_t*> inserted);

// Numbers keys in order of first appearance, and returns how many differ. On entry numbers[i] is
// kNoRow, or kLastRow for a key to leave out, whose number becomes kNoRow.
Index number_distinct(Executor& exec, KeyFormat format, const void* keys, Index count,
                      Index most_distinct, Row* numbers, Row* firsts);

// Links rows into the slots. Their keys must be stored already, distinct, and not linked yet.
// Returns the number of tombstones reused. A batch is refused for taking too many probes only if it
// has `new_keys`, because a table must always be able to rebuild itself.
Index place_in_slots(Executor& exec, TableView table, Indices rows, Index count, bool new_keys);

// The same for the slab layout. Returns the number of slabs needed. If that is more than there are
// spare, the table is unchanged.
Index place_in_slabs(Executor& exec, TableView table, SpareSlabs spare, Indices rows, Index count,
                     bool new_keys);

// Removes distinct rows. Returns the number of slabs that became spare.
Index remove_rows(Executor& exec, TableView table, SpareSlabs spare, const Row* rows, Index count);

// Among the positions whose mask is set, keeps only the first (or `last`) one for each row, and
// clears the mask of the others. Every row must be below `bound`.
void keep_one_mention(Executor& exec, Indices rows, Index count, Index bound, bool last,
                      uint8_t* mask);

}  // namespace vx
