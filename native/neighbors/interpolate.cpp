#include "neighbors/neighbors.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

template <class T, class V>
void weigh(Executor& exec, const T* all_distances, const Row* all_indices, Index count, int k,
           T exponent, V* all_weights) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index query) {
        const T* const distances = all_distances + query * k;
        const Row* const indices = all_indices + query * k;
        V* const weights = all_weights + query * k;
        constexpr T kSoftening = static_cast<T>(1e-8);
        const auto raised = [&](T d) {
          return exponent == 1 ? d : exponent == 2 ? d * d : power(d, exponent);
        };
        // Weights are relative to the nearest neighbour's, so that no power of a distance
        // overflows.
        const T nearest = distances[0];
        T total = 0;
        for (int j = 0; j < k; ++j) {
          const T d = distances[j];
          const T weight = indices[j] < 0 ? 0
                           : d == nearest ? 1
                           : nearest == 0 ? 0
                                          : raised((nearest + kSoftening) / (d + kSoftening));
          weights[j] = static_cast<V>(weight);
          total += weight;
        }
        for (int j = 0; j < k && total > 0; ++j) weights[j] = static_cast<V>(weights[j] / total);
      });
}

template <class V>
void blend_by_rows(Executor& exec, const V* values, Index columns, const Row* indices,
                   const V* weights, Index count, int k, V* out) {
  for_each_cell(
      exec, count, columns, VX_KERNEL(Index query, Index column) {
        V total = indices[query * k] < 0 ? kNaN<V> : -V{0};
        for (Index j = query * k; j < (query + 1) * k; ++j) {
          // A neighbour without weight is ignored, even if its value is NaN. The corners of a
          // missing triangle have weights of NaN.
          if (weights[j] != 0 && indices[j] >= 0)
            total += weights[j] * values[indices[j] * columns + column];
        }
        out[query * columns + column] = total;
      });
}

// An item reads one query's neighbours and uses them for several channels.
template <class V>
void blend_by_channels(Executor& exec, const V* features, Index batches, Index channels,
                       Index length, Indices indices, const V* weights, Index count, V* out) {
  constexpr Index kChannels = 8;
  const Index bands = ceil_div(channels, kChannels);
  for_each_cell(
      exec, batches * bands, count, VX_KERNEL(Index band, Index query) {
        const Index batch = uint32_t(band) / uint32_t(bands),
                    first = (band - batch * bands) * kChannels;
        const Index at = 3 * (batch * count + query);
        const Index a = indices[at], b = indices[at + 1], c = indices[at + 2];
        const V weight_a = weights[at], weight_b = weights[at + 1], weight_c = weights[at + 2];
        const bool skips = (a | b | c) < 0;
        VX_UNROLL for (Index step = 0; step < kChannels; ++step) {
          if (first + step >= channels) break;
          const Index row = batch * channels + first + step;
          const V* const from = features + row * length;
          const auto share = [&](Index i, V weight) {
            return skips && i < 0 ? 0 : from[i] * weight;
          };
          out[row * count + query] = (share(a, weight_a) + share(b, weight_b)) + share(c, weight_c);
        }
      });
}

}  // namespace detail

void interpolation_weights(Executor& exec, Typed distances, const Row* indices, Index count, int k,
                           double exponent, Typed weights) {
  with_real(distances.type, [&]<class T>(T) {
    with_real(weights.type, [&]<class V>(V) {
      detail::weigh(exec, distances.as<T>(), indices, count, k, T(exponent), weights.as<V>());
    });
  });
}

void blend_rows(Executor& exec, Typed values, Index columns, const Row* indices,
                const void* weights, Index count, int k, void* out) {
  with_real(values.type, [&]<class V>(V) {
    detail::blend_by_rows(exec, values.as<V>(), columns, indices, static_cast<const V*>(weights),
                          count, k, static_cast<V*>(out));
  });
}

void blend_channels(Executor& exec, Typed features, Index batches, Index channels, Index length,
                    Indices indices, const void* weights, Index count, void* out) {
  with_real(features.type, [&]<class V>(V) {
    detail::blend_by_channels(exec, features.as<V>(), batches, channels, length, indices,
                              static_cast<const V*>(weights), count, static_cast<V*>(out));
  });
}

void flatten_indices(Executor& exec, Indices indices, Index batches, Index per_batch, Index length,
                     Row* out) {
  for_each_cell(
      exec, batches, per_batch, VX_KERNEL(Index batch, Index i) {
        const Index index = indices[batch * per_batch + i];
        out[batch * per_batch + i] = index < 0 ? kNoRow : static_cast<Row>(batch * length + index);
      });
}

}  // namespace vx
