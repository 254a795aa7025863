// N values that are computed on together: vector registers on a CPU, plain scalars elsewhere.
#pragma once

#include <utility>

#include "backend/launch.hpp"

namespace vx {

#if defined(VX_CUDA) || !__has_builtin(__builtin_shufflevector)
inline constexpr int kRegisterBytes = 0;
#elif defined(VX_SYCL) || defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

// How many items a CPU thread takes at once.
inline constexpr int kCpuLanes = kRegisterBytes > 0 ? 8 : 1;

template <class T, int kCount>
struct Register {
#if !defined(VX_CUDA)
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
  typedef T unaligned __attribute__((vector_size(kCount * sizeof(T)), aligned(sizeof(T))));
#endif
};

template <class T>
struct Register<T, 1> {
  using type = T;
  using unaligned = T;
};

template <class T, int N>
struct Lanes {
  static constexpr int kFit = kRegisterBytes / sizeof(T);
  static constexpr int kPerPart = kFit == 0 ? 1 : N < kFit ? N : kFit;
  static constexpr int kParts = N / kPerPart;
  using Part = typename Register<T, kPerPart>::type;
  using Unaligned = typename Register<T, kPerPart>::unaligned;
  // All bits set where true, and as wide as T, so that it selects with one instruction.
  using Mask = Lanes<SignedLike<T>, N>;

  Part parts[kParts];

  Lanes() = default;
  VX_FN Lanes(T value) { VX_UNROLL for (int p = 0; p < kParts; ++p) parts[p] = value - Part{}; }

  // 0, 1, 2 and so on.
  VX_FN static Lanes counting() {
    T values[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) values[lane] = T(lane);
    return load(values);
  }

  VX_FN static Lanes load(const T* from) {
    Lanes result;
    VX_UNROLL for (int p = 0; p < kParts; ++p) {
      result.parts[p] = *reinterpret_cast<const Unaligned*>(from + p * kPerPart);
    }
    return result;
  }

  template <class From>
  VX_FN static Lanes load_converted(const From* from) {
    Lanes result;
    VX_UNROLL for (int p = 0; p < kParts; ++p) {
      using Source = typename Register<From, kPerPart>::unaligned;
      const auto part = *reinterpret_cast<const Source*>(from + p * kPerPart);
      if constexpr (kPerPart == 1) {
        result.parts[p] = static_cast<T>(part);
      } else {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
        result.parts[p] = __builtin_convertvector(part, Part);
#endif
      }
    }
    return result;
  }

  // Lane i gets from[index[i]], where the indices count as unsigned.
  VX_FN static Lanes gather(const T* from, const Mask& index) {
    SignedLike<T> at[N];
    index.store(at);
    T values[N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) values[lane] = from[UnsignedLike<T>(at[lane])];
    return load(values);
  }

  VX_FN void store(T* to) const {
    VX_UNROLL for (int p = 0; p < kParts; ++p) {
      *reinterpret_cast<Unaligned*>(to + p * kPerPart) = parts[p];
    }
  }

#define VX_LANEWISE(Result, name, expression)                \
  VX_FN friend Result name(const Lanes& x, const Lanes& y) { \
    Result result;                                           \
    VX_UNROLL for (int p = 0; p < kParts; ++p) {             \
      const Part a = x.parts[p], b = y.parts[p];             \
      result.parts[p] = expression;                          \
    }                                                        \
    return result;                                           \
  }
  VX_LANEWISE(Lanes, operator+, a + b)
  VX_LANEWISE(Lanes, operator-, a - b)
  VX_LANEWISE(Lanes, operator*, a* b)
  VX_LANEWISE(Lanes, operator/, a / b)
  VX_LANEWISE(Lanes, operator&, a& b)
  VX_LANEWISE(Lanes, operator|, a | b)
  VX_LANEWISE(Lanes, operator<<, a << b)
  VX_LANEWISE(Lanes, operator>>, a >> b)
  // As x86's instructions have it: the second value, unless the comparison holds.
  VX_LANEWISE(Lanes, lane_min, a < b ? a : b)
  VX_LANEWISE(Lanes, lane_max, a > b ? a : b)
  VX_LANEWISE(Mask, operator<, as_mask(a < b))
  VX_LANEWISE(Mask, operator<=, as_mask(a <= b))
  VX_LANEWISE(Mask, equal, as_mask(a == b))
#undef VX_LANEWISE

  VX_FN friend Lanes operator~(const Lanes& x) {
    Lanes result;
    VX_UNROLL for (int p = 0; p < kParts; ++p) result.parts[p] = ~x.parts[p];
    return result;
  }

  VX_FN friend Lanes select(const Mask& mask, const Lanes& x, const Lanes& y) {
    Lanes result;
    VX_UNROLL for (int p = 0; p < kParts; ++p) {
      result.parts[p] = mask.parts[p] < 0 ? x.parts[p] : y.parts[p];
    }
    return result;
  }

  VX_FN friend Lanes magnitude(const Lanes& x) {
    return bits_as<Lanes>(bits_as<Mask>(x) & std::numeric_limits<SignedLike<T>>::max());
  }

  VX_FN friend Lanes lane_sqrt(const Lanes& x) {
    Lanes result;
    VX_UNROLL for (int p = 0; p < kParts; ++p) {
      if constexpr (kPerPart == 1) {
        result.parts[p] = square_root(x.parts[p]);
      } else {
#if __has_builtin(__builtin_elementwise_sqrt)
        result.parts[p] = __builtin_elementwise_sqrt(x.parts[p]);
#else
        VX_UNROLL for (int i = 0; i < kPerPart; ++i) result.parts[p][i] =
            square_root(x.parts[p][i]);
#endif
      }
    }
    return result;
  }

  VX_FN T min() const { return fold<Min>(); }
  VX_FN T max() const { return fold<Max>(); }
  VX_FN T all_bits() const { return fold<Or>(); }
  VX_FN bool any() const { return all_bits() != 0; }

  VX_FN T first() const {
    if constexpr (kPerPart == 1) {
      return parts[0];
    } else {
      return parts[0][0];
    }
  }

 private:
  // clang-format off
  struct Min { template <class V> VX_FN static V of(V a, V b) { return a < b ? a : b; } };
  struct Max { template <class V> VX_FN static V of(V a, V b) { return a > b ? a : b; } };
  struct Or { template <class V> VX_FN static V of(V a, V b) { return a | b; } };
  // clang-format on

  template <class Truth>
  VX_FN static auto as_mask(Truth truth) {
    if constexpr (kPerPart == 1) {
      return -SignedLike<T>{truth};
    } else {
      return truth;
    }
  }

  template <class Op>
  VX_FN T fold() const {
    Part part = parts[0];
    VX_UNROLL for (int p = 1; p < kParts; ++p) part = Op::of(part, parts[p]);
    if constexpr (kPerPart == 1) {
      return part;
    } else {
      return fold_halves<Op, kPerPart / 2>(part, std::make_integer_sequence<int, kPerPart>{});
    }
  }

  template <class Op, int kStep, int... kLane>
  VX_FN static T fold_halves(Part part, std::integer_sequence<int, kLane...> lanes) {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
    part = Op::of(part, __builtin_shufflevector(part, part, (kLane ^ kStep)...));
#endif
    if constexpr (kStep == 1) {
      return part[0];
    } else {
      return fold_halves<Op, kStep / 2>(part, lanes);
    }
  }
};

// The top 32 bits of a float, which order as the non-negative floats themselves do.
template <class T>
VX_FN int32_t high_word(T x) {
  return static_cast<int32_t>(bits_as<SignedLike<T>>(x) >> (8 * sizeof(T) - 32));
}

template <class T, int N>
VX_FN Lanes<int32_t, N> high_words(const Lanes<T, N>& x) {
  using Words = Lanes<int32_t, N>;
  Words result;
  VX_UNROLL for (int p = 0; p < Words::kParts; ++p) {
    if constexpr (Words::kPerPart == 1) {
      result.parts[p] = high_word(x.parts[p]);
    } else if constexpr (sizeof(T) == 4) {
      result.parts[p] = bits_as<typename Words::Part>(x.parts[p]);
    } else {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      const auto a = bits_as<typename Words::Part>(x.parts[2 * p]);
      const auto b = bits_as<typename Words::Part>(x.parts[2 * p + 1]);
      if constexpr (Words::kPerPart == 8) {
        result.parts[p] = __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15);
      } else {
        result.parts[p] = __builtin_shufflevector(a, b, 1, 3, 5, 7);
      }
#endif
    }
  }
  return result;
}

template <class T, int N>
VX_FN Lanes<float, N> as_floats(const Lanes<T, N>& x) {
  if constexpr (sizeof(T) == 4) {
    return x;
  } else {
    using Floats = Lanes<float, N>;
    Floats result;
    VX_UNROLL for (int p = 0; p < Floats::kParts; ++p) {
      if constexpr (Floats::kPerPart == 1) {
        result.parts[p] = static_cast<float>(x.parts[p]);
      } else {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
        using Half = typename Register<float, Floats::kPerPart / 2>::type;
        const Half a = __builtin_convertvector(x.parts[2 * p], Half);
        const Half b = __builtin_convertvector(x.parts[2 * p + 1], Half);
        if constexpr (Floats::kPerPart == 8) {
          result.parts[p] = __builtin_shufflevector(a, b, 0, 1, 2, 3, 4, 5, 6, 7);
        } else {
          result.parts[p] = __builtin_shufflevector(a, b, 0, 1, 2, 3);
        }
#endif
      }
    }
    return result;
  }
}

// As a cast of each value, between types of one size.
template <class To, class From, int N>
VX_FN Lanes<To, N> converted(const Lanes<From, N>& x) {
  using Result = Lanes<To, N>;
  static_assert(sizeof(To) == sizeof(From));
  Result result;
  VX_UNROLL for (int p = 0; p < Result::kParts; ++p) {
    if constexpr (Result::kPerPart == 1) {
      result.parts[p] = static_cast<To>(x.parts[p]);
    } else {
#if !defined(VX_CUDA) && __has_builtin(__builtin_shufflevector)
      result.parts[p] = __builtin_convertvector(x.parts[p], typename Result::Part);
#endif
    }
  }
  return result;
}

// The bits of each value as a float32, which keeps their order but may make two equal.
template <class T, int N>
VX_FN Lanes<int32_t, N> float_bits(const Lanes<T, N>& x) {
  return high_words(as_floats(x));
}

}  // namespace vx
