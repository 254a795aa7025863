// A convolution's products on a CPU, read straight from the rows where they lie.
#include "backend/lanes.hpp"
#include "primitives/loops.hpp"
#include "voxel/convolution.hpp"

namespace vx {
namespace detail {

// Four rows of sums take half of AVX2's registers, and keep its adders busy.
constexpr int kRowsAtOnce = 4;
using Strip = Lanes<float, kProductColumns>;

VX_DEVICE void prefetch_row(const float* row, int columns) {
  for (int c = 0; c < columns; c += 16) prefetch(row + c);
}

// Adds features[inputs[p]] @ matrix to out[outputs[p]], for `count` pairs. `inputs` can be read
// for 2 * kRowsAtOnce entries more.
VX_DEVICE void add_products(FloatRows features, const float* matrix, const Row* inputs,
                            const Row* outputs, int count, FloatRows out) {
  for (int first = 0; first < count; first += kRowsAtOnce) {
    const float* rows[kRowsAtOnce];
    VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) {
      rows[r] = features.row(inputs[first + r]);
      prefetch_row(features.row(inputs[first + kRowsAtOnce + r]), features.columns);
    }
    for (int column = 0; column < out.columns; column += kProductColumns) {
      Strip sums[kRowsAtOnce];
      VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) sums[r] = 0.0f;
      const float* weights = matrix + column;
      for (Index c = 0; c < features.columns; ++c, weights += out.columns) {
        const Strip weight = Strip::load(weights);
        VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) {
          sums[r] = sums[r] + Strip(rows[r][c]) * weight;
        }
      }
      VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) {
        if (first + r >= count) continue;
        float* const total = out.row(outputs[first + r]) + column;
        (Strip::load(total) + sums[r]).store(total);
      }
    }
  }
}

// Adds the outer product of features[inputs[p]] and grad[outputs[p]] to `matrix`, for `count`
// pairs.
VX_DEVICE void add_outer_products(FloatRows features, FloatRows grad, const Row* inputs,
                                  const Row* outputs, int count, FloatRows matrix) {
  for (int channel = 0; channel < features.columns; channel += kRowsAtOnce) {
    for (int column = 0; column < grad.columns; column += kProductColumns) {
      Strip sums[kRowsAtOnce];
      VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) sums[r] = 0.0f;
      for (int p = 0; p < count; ++p) {
        const float* const values = features.row(inputs[p]) + channel;
        const Strip grads = Strip::load(grad.row(outputs[p]) + column);
        VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) {
          sums[r] = sums[r] + Strip(values[r]) * grads;
        }
      }
      VX_UNROLL for (int r = 0; r < kRowsAtOnce; ++r) {
        float* const total = matrix.row(channel + r) + column;
        (Strip::load(total) + sums[r]).store(total);
      }
    }
  }
}

}  // namespace detail

void convolve_rows(Executor& exec, FloatRows features, const float* weight,
                   Optional<const float*> bias, NeighborMap map, FloatRows out) {
  // So few rows that their sums stay in the cache from one offset to the next.
  constexpr int kRows = 192, kSpare = 2 * detail::kRowsAtOnce;
  for_each_chunk(
      exec, map.rows, kRows, VX_KERNEL(Index begin, Index end) {
        for (Index row = begin; row < end; ++row) {
          for (int c = 0; c < out.columns; c += kProductColumns) {
            (bias ? detail::Strip::load(bias + c) : detail::Strip(0.0f)).store(out.row(row) + c);
          }
        }
        Row inputs[kRows + kSpare], outputs[kRows];
        for (Index offset = 0; offset < map.offsets; ++offset) {
          int count = 0;
          for (Index row = begin; row < end; ++row) {
            const Row input = map.at(row, offset);
            inputs[count] = input;
            outputs[count] = Row(row);
            count += uint32_t(input) < features.rows;
          }
          if (count == 0) continue;
          for (int spare = 0; spare < kSpare; ++spare) inputs[count + spare] = inputs[count - 1];
          const float* const matrix = weight + offset * features.columns * out.columns;
          detail::add_products(features, matrix, inputs, outputs, count, out);
        }
      });
}

void sum_outer_products(Executor& exec, FloatRows features, FloatRows grad, PairLists lists,
                        Index list_count, float* sums) {
  constexpr int kPairs = 32;  // whose rows fit the first cache
  for_each_task(
      exec, list_count, VX_KERNEL(Index list) {
        const Index entries = Index{features.columns} * grad.columns;
        const FloatRows matrix{sums + list * entries, features.columns, grad.columns};
        for (Index i = 0; i < entries; i += kProductColumns) {
          detail::Strip(0.0f).store(matrix.data + i);
        }
        const Row* const inputs = lists.inputs + list * lists.length;
        const Row* const outputs = lists.outputs + list * lists.length;
        const int count = lists.counts[list];
        for (int first = 0; first < count; first += kPairs) {
          for (int p = first + kPairs; p < lesser(count, first + 2 * kPairs); ++p) {
            detail::prefetch_row(features.row(inputs[p]), features.columns);
            detail::prefetch_row(grad.row(outputs[p]), grad.columns);
          }
          detail::add_outer_products(features, grad, inputs + first, outputs + first,
                                     lesser(count - first, kPairs), matrix);
        }
      });
}

}  // namespace vx
