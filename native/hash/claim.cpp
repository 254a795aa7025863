// First-occurrence order without sorting.
//
// Equal keys meet in one slot, since all probe the same sequence and a claimed slot keeps its key.
// The slot keeps the least position, by atomic minimum. The later position is marked as a follower
// of the earlier one. It writes that mark itself, unless it held the slot first: then the position
// that takes the slot over writes it. So each position is marked at most once, always towards an
// earlier one. Those left unmarked are the first occurrences, whatever order the items ran in.
#include <bit>

#include "hash/batches.hpp"
#include "hash/probe_budget.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"

namespace vx {
namespace detail {

// Turns a position into its mark, which is below kNoRow. Applied to a mark, it gives the position.
VX_FN Row follower_mark(Index position) { return static_cast<Row>(-2 - position); }

struct BrickCodes : Keys<int32_t, 1> {
  VX_FN uint64_t hash(const void* key) const {
    const uint32_t code = *static_cast<const uint32_t*>(key), brick = code / 8;
    return default_hash(&brick) ^ code % 8;
  }
};

template <class KeyType>
struct ClaimingTable : LinearTable<KeyType> {
  uint32_t next_row;
  const void* batch;

  // Where two bricks collide, a search is shorter if it leaves the brick. An odd step still reaches
  // every slot.
  VX_FN uint64_t next(uint64_t at) const {
    return (at + (std::is_same_v<KeyType, BrickCodes> ? 9 : 1)) & this->mask;
  }

  VX_FN const void* key_of(uint32_t row) const {
    const bool claimed = row >= next_row;
    return this->keys.at(claimed ? batch : this->stored, claimed ? row - next_row : row);
  }

  VX_DEVICE void prefetch_key(uint64_t hash) const {
    if (this->keys.fingerprint_is_key()) return;
    const Slot slot{atomic_load(this->slots + this->home(hash))};
    prefetch_stored(this->keys, key_of(choose(slot.word >> 32 == this->keys.spread(hash),
                                              slot.row(), next_row)));
  }
};

template <class KeyType>
void claim_slots(Executor& exec, ClaimingTable<KeyType> table, Index count, Row* rows,
                 uint32_t* claimed, ProbeBudget budget) {
  // Threads that claim slots of a small table spend their time taking its lines from each other.
  constexpr Index kLeastShared = 1 << 15;
  for_each_key(
      exec, table, table.batch, EveryRow{}, count,
      VX_KERNEL(Index i, const void* key, uint64_t hash) {
        if (rows[i] != kNoRow) return;
        const uint32_t fingerprint = table.keys.fingerprint(key, hash);
        const Slot mine = Slot::holding(fingerprint, table.next_row + static_cast<uint32_t>(i));
        uint64_t at = table.home(hash);
        Slot slot;
        for (uint32_t probes = 1;; ++probes, at = table.next(at)) {
          slot = {atomic_load(table.slots + at)};
          if (slot.empty()) {
            slot = {atomic_replace(table.slots + at, Slot::kEmpty, mine.word)};
            if (slot.empty()) break;
          }
          if (slot.word >> 32 == fingerprint && (table.keys.fingerprint_is_key() ||
                                                 table.keys.equal(table.key_of(slot.row()), key))) {
            if (slot.word > mine.word) slot = {atomic_min(table.slots + at, mine.word)};
            if (slot.word > mine.word) {
              rows[slot.row() - table.next_row] = follower_mark(i);
              break;
            }
            rows[i] = slot.row() < table.next_row ? static_cast<Row>(slot.row())
                                                  : follower_mark(slot.row() - table.next_row);
            return;
          }
          if (!budget.allows(probes)) return;
        }
        if (claimed) claimed[i] = static_cast<uint32_t>(at);
      },
      kLeastShared);
}

}  // namespace detail

Index claim(Executor& exec, TableView table, Index next_row, const void* keys, Index count,
            Row* rows, uint32_t* claimed, Row* firsts) {
  const Scratch<Index> spent(exec, 1);
  fill_bytes(exec, spent.get(), 0, sizeof(Index));
  const ProbeBudget budget{spent.get(), ProbeBudget::for_keys(count)};
  const auto claim_as = [&]<class KeyType>(KeyType) {
    const detail::ClaimingTable<KeyType> claiming{LinearTable<KeyType>(table),
                                                  static_cast<uint32_t>(next_row), keys};
    detail::claim_slots(exec, claiming, count, rows, claimed, budget);
  };
  if (table.format.hash == kBrickHash) {
    claim_as(detail::BrickCodes{});
  } else {
    with_keys(table.format, claim_as);
  }
  const Compaction unmarked(exec, count, VX_KERNEL(Index i)->bool { return rows[i] == kNoRow; });
  // Each read waits for a GPU, so the budget and the count share one.
  const Buffer result = exec.allocate_result(sizeof(Index));
  Index* const outcome = static_cast<Index*>(result.data());
  const Index* const total = unmarked.total_on_device();
  for_each(
      exec, 1,
      VX_KERNEL(Index) { *outcome = *budget.spent > budget.allowed ? kTooManyProbes : *total; });
  const Index distinct = exec.read(outcome);
  if (distinct == kTooManyProbes) {
    withdraw_claims(exec, table, next_row);
  } else if (distinct < count) {
    unmarked.list(firsts);
  }
  return distinct;
}

Index claim_or_refuse(Executor& exec, TableView table, const void* keys, Index count, Row* rows,
                      Row* firsts) {
  const Index distinct = claim(exec, table, 0, keys, count, rows, nullptr, firsts);
  if (distinct == kTooManyProbes) {
    throw std::invalid_argument("these keys collide under hash 'default': over 1,000 probes each");
  }
  return distinct;
}

void withdraw_claims(Executor& exec, TableView table, Index next_row) {
  auto* const slots = static_cast<uint64_t*>(table.buckets);
  for_each(
      exec, table.bucket_count, VX_KERNEL(Index at) {
        if (Slot{slots[at]}.row() >= next_row) slots[at] = Slot::kEmpty;
      });
}

void commit(Executor& exec, TableView table, Index next_row, const Row* free_rows, Index free_count,
            const Row* firsts, Index new_count, const uint32_t* claimed, Row* rows, Index count,
            uint8_t* inserted) {
  const bool all_new = new_count == count;
  if (inserted) fill_bytes(exec, inserted, all_new, count);
  auto* const slot_halves = static_cast<uint32_t*>(table.buckets);
  if (all_new && free_count == 0) {
    // The slots already name the right rows.
    return for_each(exec, count, VX_KERNEL(Index i) { rows[i] = static_cast<Row>(next_row + i); });
  }
  for_each_scalar(
      exec, new_count, VX_KERNEL(Index rank) {
        const Index i = all_new ? rank : firsts[rank];
        const Row row = rank < free_count ? free_rows[rank] : Row(next_row + rank - free_count);
        rows[i] = row;
        if (inserted) inserted[i] = 1;
        if (claimed && row != next_row + i) slot_halves[2 * Index{claimed[i]}] = row;
      });
  if (all_new) return;
  // A mark may be replaced by its row while another item follows it: either leads to that row.
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        Row row = rows[i];
        row = atomic_load(rows + choose<Index>(row < kNoRow, detail::follower_mark(row), i));
        while (row < kNoRow) row = atomic_load(rows + detail::follower_mark(row));
        atomic_store(rows + i, row == kLastRow ? kNoRow : row);
      });
}

Index number_distinct(Executor& exec, KeyFormat format, const void* keys, Index count,
                      Index most_distinct, Row* numbers, Row* firsts) {
  const Index buckets = std::bit_ceil(static_cast<uint64_t>(most_distinct + most_distinct / 2 + 2));
  const Scratch<uint64_t> slots(exec, buckets);
  fill_bytes(exec, slots.get(), 0xff, buckets * sizeof(uint64_t));
  const TableView table{format, Layout::kLinear, slots.get(), buckets, nullptr};
  const Index distinct = claim_or_refuse(exec, table, keys, count, numbers, firsts);
  if (distinct == count) iota(exec, firsts, count);
  commit(exec, table, 0, nullptr, 0, firsts, distinct, nullptr, numbers, count, nullptr);
  return distinct;
}

}  // namespace vx
