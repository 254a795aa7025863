// Dealing a reduction's rows to the CPU threads that own their destinations, so that no thread has
// to read the whole index. Each hand is a stretch of the rows, sorted by owner and otherwise in
// order.
#pragma once

#include "primitives/loops.hpp"
#include "reduce/reduce.hpp"

namespace vx::detail {

// Ranges of 2^range_bits destinations go to the owners in turn.
struct Owners {
  static constexpr int kMost = 256;

  Index count;  // a power of two
  Index low;    // the first destination, from which places count
  int range_bits;

  // A negative place has no owner, and gives a negative number.
  VX_FN Index of(Index place) const { return place >> range_bits & (INT64_MIN | (count - 1)); }
};

struct Hands {
  Index in_part;   // how many hands each part of the source has
  Index capacity;  // of each hand, in rows
  Row* starts;     // for each hand, where each owner's rows start, and where the last one's end
  Row* places;
  // A narrow row is dealt whole, since fetching it later would fetch its neighbours too. A wide one
  // is dealt as its position.
  uint32_t* words;
  int row_words;
  bool holds_values;

  template <class Integer>
  VX_DEVICE void deal(Index hand, Owners owners, const Integer* index, const uint32_t* values,
                      Index begin, Index end) const {
    Row next[Owners::kMost + 1];  // the rows without an owner come last
    const auto pile_of = [&](Index place) { return place < 0 ? owners.count : owners.of(place); };
    for (int pile = 0; pile <= owners.count; ++pile) next[pile] = 0;
    for (Index i = begin; i < end; ++i) ++next[pile_of(index[i] - owners.low)];
    Row* const own_starts = starts + hand * (owners.count + 1);
    Row at = static_cast<Row>(hand * capacity);
    for (int pile = 0; pile <= owners.count; ++pile) {
      own_starts[pile] = at;
      at += next[pile];
      next[pile] = own_starts[pile];
    }
    const auto deal_with = [&](auto write_row) {
      for (Index i = begin; i < end; ++i) {
        const Index place = index[i] - owners.low, to = next[pile_of(place)]++;
        places[to] = static_cast<Row>(place);
        write_row(to, i);
      }
    };
    const auto copy_words = [&]<int kWords>() {
      deal_with([&](Index to, Index i) {
        __builtin_memcpy(words + to * kWords, values + i * kWords, kWords * sizeof(uint32_t));
      });
    };
    if (!holds_values) return deal_with([&](Index to, Index i) { words[to] = uint32_t(i); });
    if (row_words == 0) return deal_with([](Index, Index) {});
    if (row_words == 1) return copy_words.template operator()<1>();
    if (row_words == 2) return copy_words.template operator()<2>();
    if (row_words == 3) return copy_words.template operator()<3>();
    copy_words.template operator()<4>();
  }
};

// Deals the rows in rounds, which bounds its memory. A round has some hands from each of the parts
// that the source is cut into.
class Dealer {
 public:
  Dealer(Executor& exec, Indices index, Source source, Index parts, Owners owners)
      : exec_(exec), index_(index), source_(source), parts_(parts), owners_(owners) {
    rounds_ = ceil_div(source.count, kMostRowsInRound);
    hands_.in_part =
        ceil_div(source.count, parts * rounds_ * chunk_length(exec, source.count / rounds_));
    const Index hands = parts * hands_.in_part;
    const Index bytes = source.values.data ? source.columns * source.values.type.bytes : 0;
    hands_.capacity = ceil_div(source.count, hands * rounds_);
    hands_.holds_values = bytes <= 16 && !source.weights;
    hands_.row_words = hands_.holds_values ? int(bytes / sizeof(uint32_t)) : 1;
    const Index rows = hands * hands_.capacity;
    memory_ =
        exec.allocate((rows * (hands_.row_words + 1) + hands * (owners.count + 1)) * sizeof(Row));
    hands_.words = static_cast<uint32_t*>(memory_.data());
    hands_.places = static_cast<Row*>(memory_.data()) + rows * hands_.row_words;
    hands_.starts = hands_.places + rows;
  }

  Index rounds() const { return rounds_; }

  Hands deal(Index round) const {
    const Hands hands = hands_;
    const Owners owners = owners_;
    const Indices index = index_;
    const Index count = source_.count, rounds = rounds_, in_all = parts_ * rounds * hands.in_part;
    const auto* const values = static_cast<const uint32_t*>(source_.values.data);
    for_each_task(
        exec_, parts_ * hands.in_part, VX_KERNEL(Index hand) {
          const Index part = hand / hands.in_part;
          const Index number = (part * rounds + round) * hands.in_part + hand % hands.in_part;
          const Index begin = count * number / in_all, end = count * (number + 1) / in_all;
          if (index.wide) {
            hands.deal(hand, owners, static_cast<const int64_t*>(index.data), values, begin, end);
          } else {
            hands.deal(hand, owners, static_cast<const int32_t*>(index.data), values, begin, end);
          }
        });
    return hands;
  }

 private:
  static constexpr Index kMostRowsInRound = 1 << 22;

  Executor& exec_;
  Indices index_;
  Source source_;
  Index parts_, rounds_;
  Owners owners_;
  Hands hands_;
  Buffer memory_;
};

}  // namespace vx::detail
