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

  // Lane i gets the bits of quads[index[i]].
  template <class Record>
  VX_FN static QuadLanes gather(const Record* quads, const Lanes<int32_t, N>& index) {
    static_assert(sizeof(Record) == sizeof(Quad) && alignof(Record) == alignof(Quad));
    int32_t at[N];
    index.store(at);
    QuadLanes result;
    if constexpr (Real::kPerPart == 8) {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      VX_UNROLL for (int p = 0; p < Real::kParts; ++p) {
        typename Real::Part pairs[4];
        VX_UNROLL for (int i = 0; i < 4; ++i) {
          Half low, high;
          __builtin_memcpy(&low, quads + uint32_t(at[8 * p + i]), sizeof low);
          __builtin_memcpy(&high, quads + uint32_t(at[8 * p + i + 4]), sizeof high);
          pairs[i] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
        }
        transpose(pairs);
        VX_UNROLL for (int i = 0; i < 4; ++i) result.fields[i].parts[p] = pairs[i];
      }
#endif
    } else {
      float values[4][N];
      VX_UNROLL for (int lane = 0; lane < N; ++lane) {
        const Quad quad = bits_as<Quad>(quads[at[lane]]);
        VX_UNROLL for (int i = 0; i < 4; ++i) values[i][lane] = quad.fields[i];
      }
      VX_UNROLL for (int i = 0; i < 4; ++i) result.fields[i] = Real::load(values[i]);
    }
    return result;
  }

  // quads[i] gets lane i.
  VX_FN void store(Quad* quads) const {
    if constexpr (Real::kPerPart == 8 && N == 8) {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      typename Real::Part pairs[4];
      VX_UNROLL for (int i = 0; i < 4; ++i) pairs[i] = fields[i].parts[0];
      transpose(pairs);
      VX_UNROLL for (int i = 0; i < 4; ++i) {
        const auto pair = pairs[i];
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
  using Half = typename Register<float, 4>::type;

  // Transposes the first halves of four registers as a matrix, and likewise their second halves.
  VX_FN static void transpose(typename Real::Part* rows) {
    const auto ab_low = __builtin_shufflevector(rows[0], rows[1], 0, 8, 1, 9, 4, 12, 5, 13);
    const auto ab_high = __builtin_shufflevector(rows[0], rows[1], 2, 10, 3, 11, 6, 14, 7, 15);
    const auto cd_low = __builtin_shufflevector(rows[2], rows[3], 0, 8, 1, 9, 4, 12, 5, 13);
    const auto cd_high = __builtin_shufflevector(rows[2], rows[3], 2, 10, 3, 11, 6, 14, 7, 15);
    rows[0] = __builtin_shufflevector(ab_low, cd_low, 0, 1, 8, 9, 4, 5, 12, 13);
    rows[1] = __builtin_shufflevector(ab_low, cd_low, 2, 3, 10, 11, 6, 7, 14, 15);
    rows[2] = __builtin_shufflevector(ab_high, cd_high, 0, 1, 8, 9, 4, 5, 12, 13);
    rows[3] = __builtin_shufflevector(ab_high, cd_high, 2, 3, 10, 11, 6, 7, 14, 15);
  }
#endif
};

}  // namespace vx
