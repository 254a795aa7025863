// The least or greatest value of each destination, by atomics: their order cannot matter. So there
// is no sort and no count, and one kernel serves both schedules.
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "reduce/reduce.hpp"

namespace vx {
namespace detail {

// Values as unsigned words, of which the greatest wins. 0 stands for none, and no float has it.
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
void keep_extremes(Executor& exec, bool greatest, Word* out, Index size, Indices index,
                   Source source, Word fill) {
  const Ranking<Word> ranking(source.values.type, greatest);
  const Word* const values = source.values.as<Word>();
  // One integer has the rank 0 too, so it leaves a mark.
  const Scratch<uint32_t> mark_memory(exec, ranking.is_float ? 0 : ceil_div(size, 32));
  uint32_t* const marks = mark_memory.get();
  if (marks) fill_bytes(exec, marks, 0, ceil_div(size, 32) * sizeof(uint32_t));
  fill_bytes(exec, out, 0, size * sizeof(Word));
  for_each_scalar(
      exec, source.count, VX_KERNEL(Index i) {
        const Index row = index[i];
        if (row < 0) return;
        const Word rank = ranking.rank(values[i]);
        Word seen = atomic_load(out + row);
        if (rank > seen) atomic_max(out + row, rank);
        if (rank != 0) return;
        const uint32_t bit = 1u << row % 32;
        for (uint32_t* const at = marks + row / 32; !((seen = atomic_load(at)) & bit);) {
          atomic_replace(at, uint32_t(seen), uint32_t(seen) | bit);
        }
      });
  for_each(
      exec, size, VX_KERNEL(Index row) {
        const Word rank = out[row];
        const bool is_marked = marks && marks[row / 32] >> row % 32 & 1;
        out[row] = choose((rank != 0) | is_marked, ranking.value(rank), fill);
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
