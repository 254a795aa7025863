// Reductions by index: source row i is combined into out[index[i]]. The caller has checked the
// indices. A row with a negative index is skipped.
#pragma once

#include "backend/executor.hpp"
#include "primitives/dtype.hpp"
#include "primitives/sort.hpp"

namespace vx {

// kSum accumulates float32 in twice its precision, and kMean does that for float64 too. So the
// order of the additions, which differs between schedules, does not move a centroid. Sums of
// integers are exact anyway.
enum class Reduction { kAdd, kSum, kMean, kMin, kMax, kMeanOfIntegers };

inline bool is_mean(Reduction reduction) {
  return reduction == Reduction::kMean || reduction == Reduction::kMeanOfIntegers;
}

// `count` rows of float32, float64, int32 or int64 (or, for kMin and kMax, uint64).
struct Source {
  Typed values;  // a null address reads as all ones
  Index count, columns;
  // With weights (for kAdd), row i is weights[i] times row i / fan of the values.
  Optional<const void*> weights;
  int fan;
};

struct Destination {
  void* values;
  Index size;
  bool replace;  // overwrite the values, not combine with them; empty groups keep theirs
  Optional<const Row*> counts;  // rows for each destination; a CPU needs them to replace
};

// The source rows sorted by destination, in their own order within each.
struct Groups {
  const Row* order;
  // The destination of each row in `order`. Null if all groups are small, and each destination has
  // the group of its own number.
  Optional<const Row*> destinations;
  const Row* starts;  // where each group starts, and where the last ends
  Index count;

  VX_FN Index destination(Index group, Row start) const {
    return destinations ? destinations[start] : group;
  }
};

// The CPU schedule. All indices lie in [low, high). Unless `in_order`, a long source is cut into
// parts, whose number depends on the shapes alone, and their results are combined. Negative
// indices need `in_order`.
void reduce_by_ranges(Executor& exec, Reduction reduction, Destination out, Indices index,
                      Index low, Index high, Source source, bool in_order);

// The GPU schedule. Sorts (destination, row) pairs. Returns the number of groups, and whether the
// pairs ended in `spare`. `starts` needs room for one more than the groups.
std::pair<Index, bool> group_by_index(Executor& exec, Indices index, Index count, Index size,
                                      Pairs pairs, Pairs spare, Row* starts);
// A counting sort, which is quicker where all groups are small. Returns false if they are not.
// `starts` needs room for `size` + 2.
bool group_by_counting(Executor& exec, Indices index, Index count, Index size, Row* order,
                       Row* starts);
void reduce_groups(Executor& exec, Reduction reduction, Destination out, Groups groups,
                   Source source);
void group_sizes(Executor& exec, Groups groups, Index size, Row* counts);

// The GPU schedule where order does not matter. Checks the indices too: where one is outside
// [0, out.size), nothing is added and the result is false.
bool add_atomically(Executor& exec, Destination out, Indices index, Source source);

// The GPU schedule for a small sum, in one launch. Like add_atomically, it adds nothing and returns
// false for a bad index. It also does so if the sum is too large for it.
bool add_few(Executor& exec, Destination out, Indices index, Source source);

// The same for float32, from bare addresses, which Python takes less time to pass than arrays. It
// also returns false if `out` overlaps the index or the source.
bool add_few_floats(Executor& exec, uint64_t out, Index size, uint64_t index, bool wide_index,
                    uint64_t source, Index count, Index columns);

// For one column, on any device: writes each destination's least or greatest value to `out`. An
// empty destination gets the low bytes of `fill`. Among floats, a NaN wins, and 0 is greater than
// -0.
void reduce_to_extremes(Executor& exec, bool greatest, void* out, Index size, Indices index,
                        Source source, uint64_t fill);

// Writes the commonest value in each group and column, of any numeric type. Ties go to the least.
void reduce_to_mode(Executor& exec, Destination out, Indices index, Source source);

// The quantile `share / whole` of float32 or float64 values, between the two nearest as in NumPy.
void reduce_to_quantile(Executor& exec, Destination out, Indices index, Source source, Index share,
                        Index whole);

// Writes for each cell of the source its row number if it equals its destination's `best`, and
// otherwise kLastRow.
void best_positions(Executor& exec, Indices index, Source source, const void* best, Row* positions);

// Writes a pair for each cell of the source: its difference from its destination's mean, and the
// square of that.
void deviations(Executor& exec, Indices index, Source source, const void* means, void* pairs);

// Computes standard deviations from the means of those pairs. The mean difference corrects for the
// rounding of the mean.
void spreads(Executor& exec, Typed pairs, Index count, const Row* counts, Index columns, void* out);

}  // namespace vx
