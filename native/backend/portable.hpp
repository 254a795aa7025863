// The vocabulary that kernels are written in. Includes no vendor header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#if defined(__CUDACC__)
#define VX_FN __host__ __device__ __forceinline__
#define VX_DEVICE __device__ __forceinline__
#define VX_KERNEL [=] __device__
#if defined(__CUDA_ARCH__)
#define VX_UNROLL _Pragma("unroll")
#else
#define VX_UNROLL
#endif
#elif defined(__clang__)
#define VX_FN [[gnu::always_inline]] inline
#define VX_DEVICE VX_FN
#define VX_KERNEL [=]
#define VX_UNROLL _Pragma("unroll")
#else
#define VX_FN inline
#define VX_DEVICE VX_FN
#define VX_KERNEL [=]
#define VX_UNROLL _Pragma("GCC unroll 25")
#endif

// For a loop with a long body, whose copies would only slow the build.
#if defined(__clang__) && !defined(__CUDACC__)
#define VX_KEEP_LOOP _Pragma("nounroll")
#else
#define VX_KEEP_LOOP
#endif

// For a long function with several callers that is seldom run: one copy keeps the build quick.
#if defined(__CUDACC__)
#define VX_RARE __device__ __noinline__
#else
#define VX_RARE [[gnu::noinline]]
#endif

namespace vx {

using std::int16_t, std::int32_t, std::int64_t, std::int8_t;
using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

// Counts and offsets are 64-bit, since rows x columns may pass 2^31. Stored row numbers are not.
using Index = int64_t;
using Row = int32_t;
inline constexpr Row kNoRow = -1;
inline constexpr Row kLastRow = std::numeric_limits<Row>::max();

// Marks a launcher's pointer that may be null, for the reader and for Python's type checker.
template <class Pointer>
using Optional = Pointer;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

template <class T>
using SignedLike = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
template <class T>
using UnsignedLike = std::make_unsigned_t<SignedLike<T>>;

template <class To, class From>
VX_FN To bits_as(From value) {
#if defined(__CUDACC__)
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
#else
  return __builtin_bit_cast(To, value);
#endif
}

// By value, unlike std::min: device code cannot refer to a host constant.
template <class T>
VX_FN T lesser(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}

template <class T>
VX_FN T greater(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

template <class T>
VX_FN T magnitude(T x) {
  return greater(x, -x);
}

// `condition ? a : b` as arithmetic, where a branch would be a coin toss.
template <class T>
VX_FN T choose(bool condition, T a, std::type_identity_t<T> b) {
  return b ^ ((a ^ b) & (T{0} - condition));
}

// Each bit of the result depends on all those given, and no two words give the same.
VX_FN uint32_t mixed_bits(uint32_t x) {
  x = (x ^ x >> 16) * 0x85ebca6b;
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

VX_FN constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

template <class T>
VX_FN bool is_finite(T x) {
  return x - x == 0;
}

// The first position in [begin, end) that is not `before`, which must be true and then false.
template <class Before>
VX_DEVICE Index partition_point(Index begin, Index end, Before before) {
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

}  // namespace vx
