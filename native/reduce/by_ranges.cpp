// The CPU schedule. Each range of destinations has an owner, which takes that range's rows in
// order. So no two threads write one cell, and the order of additions does not depend on how many
// threads there are. One or two owners each read the whole index. More are dealt their rows first.
#include <bit>

#include "backend/lanes.hpp"
#include "primitives/loops.hpp"
#include "reduce/deal.hpp"
#include "reduce/operators.hpp"

namespace vx {
namespace detail {

template <class Op>
struct RangeSweep {
  using Value = typename Op::Value;
  using Total = typename Op::Total;
  static constexpr bool kPlainSum = std::is_same_v<Op, Sum<Value>>;
  static constexpr bool kFloatExtremum =
      std::is_same_v<Op, Extremum<Value>> && std::is_floating_point_v<Value>;
  static constexpr int kBatch = 512;

  Op op;
  Rows<Value> source;
  Indices index;
  Owners owners;
  Index count, span, parts, part_stride;
  Total* first_totals;  // of part 0, from the first owned destination on
  Total* other_totals;
  Hands hands;  // if the rows were dealt; `source` then has any values that they hold
  bool is_first_round, first_is_output;
  const Row* replaced;  // null, or the rows of each destination, whose output is to be replaced
  bool has_skipped;

  VX_DEVICE Total* totals_of(Index part) const {
    return part == 0 ? first_totals : other_totals + (part - 1) * part_stride;
  }

  VX_DEVICE void add_wide_row(Total* to, Index i) const {
    Index column = 0;
    if constexpr (kPlainSum) {
      using Vector = Lanes<Value, kCpuLanes>;
      const Value* from = source.row(i);
      const Vector weight(source.weights ? source.weights[i] : 1);
      for (; column + kCpuLanes <= source.columns; column += kCpuLanes) {
        (Vector::load(to + column) + weight * Vector::load(from + column)).store(to + column);
      }
    }
    if constexpr (kFloatExtremum) {
      using Vector = Lanes<Value, kCpuLanes>;
      for (; column + kCpuLanes <= source.columns; column += kCpuLanes) {
        const Vector old = Vector::load(to + column), next = Vector::load(source.row(i) + column);
        const Vector better = op.greatest ? lane_max(next, old) : lane_min(next, old);
        select(equal(next, next), better, next).store(to + column);
      }
    }
    for (; column < source.columns; ++column) {
      to[column] = op.join(to[column], op.of(source(i, column)));
    }
  }

  template <int kColumns, class Position, class Place>
  VX_DEVICE void add_narrow_rows(Total* totals, int n, Position position, Place place) const {
    for (int j = 0; j < n; ++j) {
      Total* const to = totals + place(j) * kColumns;
      const Value* const from = source.values + position(j) * kColumns;
      VX_UNROLL for (int c = 0; c < kColumns; ++c) to[c] = op.join(to[c], op.of(from[c]));
    }
  }

  // Adds source row position(j) to totals row place(j), for each j below n.
  template <class Position, class Place>
  VX_DEVICE void add_rows(Total* totals, int n, Position position, Place place) const {
    const Index columns = source.columns;
    if (!source.values) {
      for (int j = 0; j < n; ++j) totals[place(j)] = op.join(totals[place(j)], op.of(1));
    } else if (columns == 1 && !source.weights) {
      add_narrow_rows<1>(totals, n, position, place);
    } else if (columns == 3 && !source.weights) {
      add_narrow_rows<3>(totals, n, position, place);
    } else {
      constexpr int kAhead = 16, kPerLine = 64 / sizeof(Total);
      const Index wanted = lesser(columns, 4 * kPerLine);
      const auto fetch = [&](int j) {
        // The last column is prefetched too, since a row seldom starts where a cache line does.
        for (Index c = 0; c < wanted + kPerLine - 1; c += kPerLine) {
          prefetch_far(totals + place(j) * columns + lesser(c, wanted - 1));
          prefetch_far(source.row(position(j)) + lesser(c, wanted - 1));
        }
      };
      for (int j = 0; j < lesser(n, kAhead); ++j) fetch(j);
      for (int j = 0; j < n; ++j) {
        if (j + kAhead < n) fetch(j + kAhead);
        add_wide_row(totals + place(j) * columns, position(j));
      }
    }
  }

  template <class Integer>
  VX_DEVICE void add_stretch(Total* totals, const Integer* targets, Index low, Index begin,
                             int n) const {
    add_rows(
        totals, n, [&](int j) { return begin + j; },
        [&](int j) { return targets[begin + j] - low; });
  }

  // Lists an owner's rows without a branch, which could not be predicted on shuffled indices.
  template <class Integer>
  VX_DEVICE int pick(const Integer* targets, Index owner, Index begin, int n, Row* positions,
                     Row* places) const {
    int owned = 0;
    for (Index i = begin; i < begin + n; ++i) {
      const Index place = targets[i] - owners.low;
      positions[owned] = static_cast<Row>(i);
      places[owned] = static_cast<Row>(place);
      owned += owners.of(place) == owner;
    }
    return owned;
  }

  // Adds what an owner has among some rows of the index, or of the hands.
  VX_DEVICE void sweep(Total* totals, Index owner, Index begin, Index end) const {
    const bool dealt = hands.starts != nullptr, wide = index.wide && !dealt;
    const auto* const wide_targets = static_cast<const int64_t*>(index.data);
    const Row* const targets = dealt ? hands.places : static_cast<const Row*>(index.data);
    const bool takes_all = dealt ? hands.holds_values : owners.count == 1 && !has_skipped;
    for (; begin < end; begin += kBatch) {
      int n = lesser(end - begin, kBatch);
      if (takes_all && wide) {
        add_stretch(totals, wide_targets, owners.low, begin, n);
      } else if (takes_all) {
        add_stretch(totals, targets, dealt ? 0 : owners.low, begin, n);
      } else {
        Row picked_positions[kBatch], picked_places[kBatch];
        const Row *positions = picked_positions, *places = picked_places;
        if (dealt) {
          positions = reinterpret_cast<const Row*>(hands.words) + begin;
          places = hands.places + begin;
        } else if (wide) {
          n = pick(wide_targets, owner, begin, n, picked_positions, picked_places);
        } else {
          n = pick(targets, owner, begin, n, picked_positions, picked_places);
        }
        add_rows(
            totals, n, [&](int j) -> Index { return positions[j]; },
            [&](int j) -> Index { return places[j]; });
      }
    }
  }

  VX_DEVICE void clear_rows(Total* totals, Index begin, Index end) const {
    const Total empty = op.empty();
    Index i = begin * source.columns;
    const Index last = end * source.columns;
    if constexpr (std::is_floating_point_v<Total>) {
      for (; i + kCpuLanes <= last; i += kCpuLanes)
        Lanes<Total, kCpuLanes>(empty).store(totals + i);
    }
    for (; i < last; ++i) totals[i] = empty;
  }

  // In the output, a destination without rows keeps its value.
  VX_DEVICE void clear(Total* totals, Index owner, bool is_output) const {
    const Index length = Index{1} << owners.range_bits;
    for (Index first = owner * length; first < span; first += owners.count * length) {
      const Index last = lesser(first + length, span);
      for (Index begin = first, end; begin < last; begin = end + 1) {
        for (end = is_output ? begin : last; end < last && replaced[end] > 0;) ++end;
        clear_rows(totals, begin, end);
      }
    }
  }

  VX_DEVICE void operator()(Index task) const {
    const Index part = task / owners.count, owner = task % owners.count;
    Total* const totals = totals_of(part);
    const bool is_output = part == 0 && first_is_output;
    if (is_first_round && (!is_output || replaced)) clear(totals, owner, is_output);
    VX_KEEP_LOOP for (Index hand = 0; hand < (hands.starts ? hands.in_part : 1); ++hand) {
      Index begin = count * part / parts, end = count * (part + 1) / parts;
      if (hands.starts) {
        const Row* const starts = hands.starts + (part * hands.in_part + hand) * (owners.count + 1);
        begin = starts[owner], end = starts[owner + 1];
      }
      sweep(totals, owner, begin, end);
    }
  }
};

template <class Op>
void sweep_ranges(Executor& exec, Op op, bool mean, Destination out, Indices index, Index low,
                  Index high, Source source, bool in_order) {
  using Value = typename Op::Value;
  using Total = typename Op::Total;
  const Index columns = source.columns, span = high - low, work = source.count * columns;
  // Each part of the rows gets its own totals. That pays while the totals are few compared with the
  // rows, and stay in the cache.
  const Index affordable = lesser(source.count / (4 * span), work / 65536);
  const bool split = !in_order && span * columns * Index{sizeof(Total)} <= 16 << 20;
  const Index parts = split ? std::bit_floor(uint64_t(greater(lesser(affordable, 16), 1))) : 1;
  const Index threads = lesser(exec.threads(), ceil_div(work, 16384));
  const Index wanted = lesser(ceil_div(threads, parts), Owners::kMost);
  const Index owner_count = lesser(std::bit_ceil(uint64_t(wanted)), std::bit_floor(uint64_t(span)));
  // Each owner gets many short ranges, since a scan's first voxels get most of its points.
  const Owners owners{owner_count, low,
                      lesser(int(std::bit_width(uint64_t(span / owner_count))) - 1, 9)};

  Value* const values = static_cast<Value*>(out.values) + low * columns;
  const Row* const counts = out.replace ? out.counts + low : nullptr;
  const bool in_place = std::is_same_v<Value, Total> && !(counts && (mean || parts > 1));
  const Index stride = span * columns + 128 / sizeof(Total);  // no two parts share a cache line
  const Scratch<Total> totals(exec, (parts - in_place) * stride);
  RangeSweep<Op> sweep{.op = op,
                       .source = Rows<Value>(source),
                       .index = index,
                       .owners = owners,
                       .count = source.count,
                       .span = span,
                       .parts = parts,
                       .part_stride = stride,
                       .first_totals = in_place ? reinterpret_cast<Total*>(values) : totals.get(),
                       .other_totals = in_place ? totals.get() : totals.get() + stride,
                       .hands = {},
                       .is_first_round = true,
                       .first_is_output = in_place,
                       .replaced = counts,
                       .has_skipped = in_order};
  if (owners.count <= 2) {
    for_each_task(exec, parts * owners.count, sweep);
  } else {
    const Dealer dealer(exec, index, source, parts, owners);
    for (Index round = 0; round < dealer.rounds(); ++round) {
      sweep.hands = dealer.deal(round);
      sweep.is_first_round = round == 0;
      if (sweep.hands.holds_values && source.values.data) {
        sweep.source.values = reinterpret_cast<const Value*>(sweep.hands.words);
      }
      for_each_task(exec, parts * owners.count, sweep);
    }
  }
  if (in_place && parts == 1) return;

  const Index length = chunk_length(exec, span, ceil_div(16384, columns));
  for_each_chunk(
      exec, span, length, VX_KERNEL(Index begin, Index end) {
        Total* const first = sweep.first_totals;
        Value* const to = values;  // nvcc captures nothing that is first named in an if constexpr
        for (Index part = 1; part < parts; ++part) {
          const Total* const other = sweep.totals_of(part);
          for (Index i = begin * columns; i < end * columns; ++i)
            first[i] = op.join(first[i], other[i]);
        }
        for (Index row = begin; row < end && !in_place; ++row) {
          if (counts && counts[row] == 0) continue;
          Index i = row * columns;
          if constexpr (RangeSweep<Op>::kFloatExtremum) {
            for (; counts && i + kCpuLanes <= (row + 1) * columns; i += kCpuLanes) {
              Lanes<Value, kCpuLanes>::load(first + i).store(to + i);
            }
          }
          for (; i < (row + 1) * columns; ++i) {
            const Total total = counts ? first[i] : op.join(op.of(to[i]), first[i]);
            to[i] = op.value(total, mean ? counts[row] : 1);
          }
        }
      });
}

}  // namespace detail

void reduce_by_ranges(Executor& exec, Reduction reduction, Destination out, Indices index,
                      Index low, Index high, Source source, bool in_order) {
  if (high <= low || source.count * source.columns == 0) return;
  with_operator<Sum<float, double>>(reduction, source.values.type, [&](auto op) {
    const bool mean = is_mean(reduction);
    detail::sweep_ranges(exec, op, mean, out, index, low, high, source, in_order);
  });
}

}  // namespace vx
