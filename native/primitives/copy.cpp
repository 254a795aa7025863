#include <algorithm>
#include <cstring>

#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

// Below this a launch costs more than the work.
constexpr Index kLeastParallelBytes = 256 << 10;
constexpr int kMostAxes = 32;  // of two or more elements each

struct alignas(16) Word16 {
  uint64_t low, high;
};

// f(Word{}), with the widest word that divides every address and size in `multiples`.
template <class F>
void with_word(uintptr_t multiples, F f) {
  if (multiples % 16 == 0) return f(Word16{});
  if (multiples % 8 == 0) return f(uint64_t{});
  if (multiples % 4 == 0) return f(uint32_t{});
  f(uint8_t{});
}

template <class Word>
void copy_words(Executor& exec, Word* to, Indices to_rows, const Word* from, Indices from_rows,
                Index count, Index words, const Word* fallback) {
  for_each_cell(
      exec, count, words, VX_KERNEL(Index i, Index word) {
        const Index target = to_rows[i], source = from_rows[i];
        if (target < 0) return;
        to[target * words + word] = from && source >= 0 ? from[source * words + word]
                                    : fallback          ? fallback[word]
                                                        : Word{};
      });
}

struct Axes {
  int count = 0;
  Index length[kMostAxes], to[kMostAxes], from[kMostAxes];  // innermost first
};

template <class Word>
void copy_axes(Executor& exec, char* to, const char* from, Axes axes) {
  Index rows = 1;
  for (int axis = 1; axis < axes.count; ++axis) rows *= axes.length[axis];
  for_each_cell(
      exec, rows, axes.length[0], VX_KERNEL(Index row, Index column) {
        Index target = column * axes.to[0], source = column * axes.from[0];
        for (int axis = 1; axis < axes.count; ++axis) {
          const Index outer = axis + 1 < axes.count ? row / axes.length[axis] : 0;
          const Index at = row - outer * axes.length[axis];
          target += at * axes.to[axis];
          source += at * axes.from[axis];
          row = outer;
        }
        *reinterpret_cast<Word*>(to + target) = *reinterpret_cast<const Word*>(from + source);
      });
}

}  // namespace detail

void fill_bytes(Executor& exec, void* to, uint8_t byte, Index bytes) {
  if (bytes == 0) return;
  if (!exec.cpu_schedule()) return driver::fill(exec.queue(), to, byte, bytes);
  const bool parallel = bytes >= detail::kLeastParallelBytes && uintptr_t(to) % 8 == 0;
  const Index words = parallel ? bytes / 8 : 0;
  auto* const target = static_cast<uint64_t*>(to);
  const uint64_t word = byte * uint64_t{0x0101010101010101};
  for_each(exec, words, VX_KERNEL(Index i) { target[i] = word; });
  std::memset(static_cast<char*>(to) + 8 * words, byte, bytes - 8 * words);
}

void fill(Executor& exec, Typed to, uint64_t bits, Index count) {
  if (bits == 0) return fill_bytes(exec, to.data, 0, count * to.type.bytes);
  for_each(exec, count, VX_KERNEL(Index i) { store_bits(to, i, bits); });
}

void iota(Executor& exec, Row* to, Index count) {
  for_each(exec, count, VX_KERNEL(Index i) { to[i] = static_cast<Row>(i); });
}

void transfer(Executor& exec, void* to, const void* from, Index bytes) {
  exec.require_results();
  bytes > 0 ? driver::transfer(exec.queue(), to, from, bytes) : driver::wait(exec.queue());
}

void copy_bytes(Executor& exec, void* to, const void* from, Index bytes) {
  if (bytes == 0) return;
  if (!exec.cpu_schedule()) return driver::copy(exec.queue(), to, from, bytes);
  const bool aligned = (uintptr_t(to) | uintptr_t(from)) % 4 == 0;
  const Index words = aligned && bytes >= detail::kLeastParallelBytes ? bytes / 4 : 0;
  auto* const target = static_cast<uint32_t*>(to);
  auto* const source = static_cast<const uint32_t*>(from);
  for_each(exec, words, VX_KERNEL(Index i) { target[i] = source[i]; });
  std::memcpy(static_cast<char*>(to) + 4 * words, static_cast<const char*>(from) + 4 * words,
              bytes - 4 * words);
}

void copy_rows(Executor& exec, void* to, Indices to_rows, const void* from, Indices from_rows,
               Index count, Index row_bytes, const void* fallback) {
  if (from && !to_rows.data && !from_rows.data)
    return copy_bytes(exec, to, from, count * row_bytes);
  const uintptr_t multiples = uintptr_t(to) | uintptr_t(from) | uintptr_t(fallback) | row_bytes;
  detail::with_word(multiples, [&]<class Word>(Word) {
    detail::copy_words(exec, static_cast<Word*>(to), to_rows, static_cast<const Word*>(from),
                       from_rows, count, row_bytes / sizeof(Word),
                       static_cast<const Word*>(fallback));
  });
}

void copy_strided(Executor& exec, void* to, std::vector<Index> to_strides, const void* from,
                  std::vector<Index> from_strides, std::vector<Index> shape, int item_bytes) {
  if (std::ranges::count(shape, 0) > 0) return;
  uintptr_t multiples = uintptr_t(to) | uintptr_t(from) | item_bytes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) multiples |= to_strides[axis] | from_strides[axis];
  }
  detail::with_word(multiples, [&]<class Word>(Word) {
    constexpr Index kWord = sizeof(Word);
    detail::Axes axes{1, {item_bytes / kWord}, {kWord}, {kWord}};
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      int last = axes.count - 1;
      const Index length = axes.length[last];
      if (to_strides[axis] == axes.to[last] * length &&
          from_strides[axis] == axes.from[last] * length) {
        axes.length[last] *= shape[axis];
        continue;
      }
      if (length > 1) last = axes.count++;
      if (last == detail::kMostAxes) {
        throw std::invalid_argument("an array has over 32 strided axes; make it contiguous first");
      }
      axes.length[last] = shape[axis];
      axes.to[last] = to_strides[axis];
      axes.from[last] = from_strides[axis];
    }
    detail::copy_axes<Word>(exec, static_cast<char*>(to), static_cast<const char*>(from), axes);
  });
}

}  // namespace vx
