// The table operations. Python owns the memory, which has one format on every device.
#pragma once

#include <utility>

#include "backend/executor.hpp"
#include "include/voxlens/lookup.hpp"
#include "primitives/dtype.hpp"

namespace vx {

using namespace voxlens::probing;
using voxlens::HashKind, voxlens::KeyFormat, voxlens::Layout, voxlens::TableView;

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

// Inserting takes three steps. `claim` settles which occurrence of each absent key is the first,
// in slots without tombstones that have room for every key. It lists those positions in `firsts`
// and returns how many there are. On entry rows[i] is kNoRow for each key to look at. A claimed
// slot holds `next_row` + position, and `claimed` says which slot that is.
Index claim(Executor& exec, TableView table, Index next_row, const void* keys, Index count,
            Row* rows, Optional<uint32_t*> claimed, Row* firsts);

// Undoes `claim`.
void withdraw_claims(Executor& exec, TableView table, Index next_row);

// `commit` gives the first occurrences their rows, the free ones and then those from `next_row`,
// and the other occurrences the same. With `claimed`, it puts the rows in the table's slots.
// `firsts` is not read when every key is new.
void commit(Executor& exec, TableView table, Index next_row, const Row* free_rows, Index free_count,
            const Row* firsts, Index new_count, Optional<const uint32_t*> claimed, Row* rows,
            Index count, Optional<uint8_t*> inserted);

// Numbers keys in order of first appearance, and returns how many differ. On entry numbers[i] is
// kNoRow, or kLastRow for a key to leave out, whose number becomes kNoRow.
Index number_distinct(Executor& exec, KeyFormat format, const void* keys, Index count,
                      Index most_distinct, Row* numbers, Row* firsts);

// Enters rows whose keys are stored, distinct and absent. Returns the tombstones reused. Only
// `new_keys` can be refused: a table must always be able to rebuild itself.
Index place_in_slots(Executor& exec, TableView table, Indices rows, Index count, bool new_keys);

// Returns the slabs needed. Where that is more than are spare, nothing has changed.
Index place_in_slabs(Executor& exec, TableView table, SpareSlabs spare, Indices rows, Index count,
                     bool new_keys);

// Removes distinct rows. Returns the slabs that this added to the spare ones.
Index remove_rows(Executor& exec, TableView table, SpareSlabs spare, const Row* rows, Index count);

// Clears mask[i] unless it is the first (or last) unmasked mention of rows[i], all below `bound`.
void keep_one_mention(Executor& exec, Indices rows, Index count, Index bound, bool last,
                      uint8_t* mask);

}  // namespace vx
