// The least or greatest value of each destination. The order of the rows cannot matter, so there is
// no sort and no count, and no memory but the result's.
#include <bit>

#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "reduce/reduce.hpp"

namespace vx {
namespace detail {

// Maps each value to an unsigned rank, so that the greatest rank wins. The rank 0 means that there
// is no value yet, and no float has it.
template <class Word>
struct Ranking {
  static constexpr Word kSign = Word{1} << (8 * sizeof(Word) - 1), kAll = ~Word{0};
  static constexpr Word kInfinityBits = sizeof(Word) == 4 ? 0x7f800000 : Word(0x7ffull << 52);

  bool is_float;
  Word sign_flip, reversal;

  Ranking(DType type, bool greatest)
      : is_float(type.is_float()),
        sign_flip(type.kind == 'u' ? 0 : kSign),
        reversal(greatest ? 0 : kAll) {}

  VX_FN Word rank(Word bits) const {
    const Word ordered = bits ^ sign_flip ^ choose(is_float & (bits >= kSign), ~kSign, 0);
    return choose(is_float & ((bits & ~kSign) > kInfinityBits), kAll, ordered ^ reversal);
  }

  VX_FN Word value(Word rank) const {
    const Word ordered = rank ^ reversal;
    const Word bits = ordered ^ sign_flip ^ choose(is_float & (ordered < kSign), ~kSign, 0);
    return choose(is_float & (rank == kAll), kInfinityBits | kInfinityBits >> 1, bits);
  }
};

template <class Word>
struct Contest {
  Ranking<Word> ranking;
  const Word* values;
  Indices index;
  Word* ranks;
  uint32_t* marks;  // one integer has the rank 0 too, so it sets its destination's bit

  VX_DEVICE void enter(Index row, Word rank) const {
    if (rank > atomic_load(ranks + row)) atomic_max(ranks + row, rank);
    if (rank == 0) mark(row);
  }

  VX_DEVICE void mark(Index row) const {
    const uint32_t bit = 1u << row % 32;
    for (uint32_t seen; !((seen = atomic_load(marks + row / 32)) & bit);) {
      atomic_replace(marks + row / 32, seen, seen | bit);
    }
  }
};

// This is for a CPU when many rows improve their destination, since an atomic costs several times a
// plain store. Ranges of destinations are dealt to the threads in turn. A first pass notes which
// threads each batch of rows has work for, so that rows in any spatial order are read about once.
template <class Word>
void compete_by_owners(Executor& exec, Contest<Word> contest, Index count, Index size) {
  constexpr int kBatch = 512;
  const int owners =
      std::bit_ceil(unsigned(lesser(lesser(exec.threads(), 32), ceil_div(count, 16384))));
  const int range_bits = greater(int(std::bit_width(uint64_t(size / (8 * owners)))), 5);
  const Index batches = ceil_div(count, kBatch);
  const Scratch<uint32_t> memory(exec, batches);
  uint32_t* const concerned = memory.get();
  for_each_chunk(
      exec, batches, chunk_length(exec, batches, 32), VX_KERNEL(Index first, Index last) {
        for (Index batch = first; batch < last; ++batch) {
          uint32_t bits = 0;
          for (Index i = batch * kBatch; i < lesser(count, (batch + 1) * kBatch); ++i) {
            bits |= 1u << (Row(contest.index[i]) >> range_bits & (owners - 1));
          }
          concerned[batch] = bits;
        }
      });
  for_each_task(
      exec, owners, VX_KERNEL(Index owner) {
        for (Index batch = 0; batch < batches; ++batch) {
          if (!(concerned[batch] >> owner & 1)) continue;
          Row rows[kBatch], sources[kBatch];
          int owned = 0;
          for (Index i = batch * kBatch; i < lesser(count, (batch + 1) * kBatch); ++i) {
            const Row row = rows[owned] = static_cast<Row>(contest.index[i]);
            sources[owned] = static_cast<Row>(i);
            owned += (row >> range_bits & (INT32_MIN | (owners - 1))) == owner;
          }
          for (int j = 0; j < owned; ++j) {
            prefetch(contest.ranks + rows[lesser(j + 24, owned - 1)]);
            const Word rank = contest.ranking.rank(contest.values[sources[j]]);
            contest.ranks[rows[j]] = greater(contest.ranks[rows[j]], rank);
            if (rank == 0) contest.mark(rows[j]);
          }
        }
      });
}

template <class Word>
void keep_extremes(Executor& exec, bool greatest, Word* out, Index size, Indices index,
                   Source source, Word fill) {
  if (size == 0) return;
  const Ranking<Word> ranking(source.values.type, greatest);
  const Index mark_words = ranking.is_float ? 0 : ceil_div(size, 32);
  const Scratch<uint32_t> marks(exec, mark_words);
  fill_bytes(exec, marks.get(), 0, mark_words * sizeof(uint32_t));
  fill_bytes(exec, out, 0, size * sizeof(Word));
  const Contest<Word> contest{ranking, source.values.as<Word>(), index, out, marks.get()};
  if (exec.cpu_schedule() && source.count > 0 && source.count < 32 * size) {
    compete_by_owners(exec, contest, source.count, size);
  } else {
    for_each_scalar(
        exec, source.count, VX_KERNEL(Index i) {
          if (index[i] >= 0) contest.enter(index[i], ranking.rank(contest.values[i]));
        });
  }
  if (ranking.is_float) {
    return for_each(
        exec, size,
        VX_KERNEL(Index row) { out[row] = choose(out[row] != 0, ranking.value(out[row]), fill); });
  }
  for_each_scalar(
      exec, size, VX_KERNEL(Index row) {
        const bool is_marked = contest.marks[row >> 5] >> (row & 31) & 1;
        out[row] = choose((out[row] != 0) | is_marked, ranking.value(out[row]), fill);
      });
}

}  // namespace detail

void reduce_to_extremes(Executor& exec, bool greatest, void* out, Index size, Indices index,
                        Source source, uint64_t fill) {
  if (source.values.type.bytes == 4) {
    detail::keep_extremes(exec, greatest, static_cast<uint32_t*>(out), size, index, source,
                          static_cast<uint32_t>(fill));
  } else {
    detail::keep_extremes(exec, greatest, static_cast<uint64_t*>(out), size, index, source, fill);
  }
}

}  // namespace vx
