// Records of four floats, to and from lanes. A CPU moves eight records by whole loads and a few
// shuffles, which takes less time than one of its gather instructions.
#pragma once

#include "backend/lanes.hpp"

namespace vx {

struct alignas(16) Quad {
  float fields[4];
};

template <int N>
struct QuadLanes {
  using Real = Lanes<float, N>;
  Real fields[4];

  // Lane i gets quads[index[i]].
  VX_FN static QuadLanes gather(const Quad* quads, const Lanes<int32_t, N>& index) {
    int32_t at[N];
    index.store(at);
    QuadLanes result;
    if constexpr (Real::kPerPart == 8) {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      using Half = typename Register<float, N / 2>::type;
      VX_UNROLL for (int i = 0; i < 4; ++i) {
        const Half low = *reinterpret_cast<const Half*>(quads + uint32_t(at[i]));
        const Half high = *reinterpret_cast<const Half*>(quads + uint32_t(at[i + 4]));
        result.fields[i].parts[0] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
      }
      result = result.transposed();
#endif
    } else {
      float values[4][N];
      VX_UNROLL for (int lane = 0; lane < N; ++lane) {
        const Quad quad = quads[at[lane]];
        VX_UNROLL for (int i = 0; i < 4; ++i) values[i][lane] = quad.fields[i];
      }
      VX_UNROLL for (int i = 0; i < 4; ++i) result.fields[i] = Real::load(values[i]);
    }
    return result;
  }

  // quads[i] gets lane i.
  VX_FN void store(Quad* quads) const {
    if constexpr (Real::kPerPart == 8) {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      using Half = typename Register<float, N / 2>::type;
      const QuadLanes pairs = transposed();
      VX_UNROLL for (int i = 0; i < 4; ++i) {
        const auto pair = pairs.fields[i].parts[0];
        *reinterpret_cast<Half*>(quads + i) = __builtin_shufflevector(pair, pair, 0, 1, 2, 3);
        *reinterpret_cast<Half*>(quads + i + 4) = __builtin_shufflevector(pair, pair, 4, 5, 6, 7);
      }
#endif
    } else {
      float values[4][N];
      VX_UNROLL for (int i = 0; i < 4; ++i) fields[i].store(values[i]);
      VX_UNROLL for (int lane = 0; lane < N; ++lane) {
        quads[lane] = {{values[0][lane], values[1][lane], values[2][lane], values[3][lane]}};
      }
    }
  }

 private:
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
  // Transposes the first four lanes of the fields as a matrix, and likewise the last four.
  VX_FN QuadLanes transposed() const {
    const auto a = fields[0].parts[0], b = fields[1].parts[0];
    const auto c = fields[2].parts[0], d = fields[3].parts[0];
    const auto ab_low = __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
    const auto ab_high = __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
    const auto cd_low = __builtin_shufflevector(c, d, 0, 8, 1, 9, 4, 12, 5, 13);
    const auto cd_high = __builtin_shufflevector(c, d, 2, 10, 3, 11, 6, 14, 7, 15);
    QuadLanes result;
    result.fields[0].parts[0] = __builtin_shufflevector(ab_low, cd_low, 0, 1, 8, 9, 4, 5, 12, 13);
    result.fields[1].parts[0] = __builtin_shufflevector(ab_low, cd_low, 2, 3, 10, 11, 6, 7, 14, 15);
    result.fields[2].parts[0] = __builtin_shufflevector(ab_high, cd_high, 0, 1, 8, 9, 4, 5, 12, 13);
    result.fields[3].parts[0] =
        __builtin_shufflevector(ab_high, cd_high, 2, 3, 10, 11, 6, 7, 14, 15);
    return result;
  }
#endif
};

}  // namespace vx
