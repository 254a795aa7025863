// What is accumulated, and how. An operator has a Value and a Total, and:
//   empty()  the Total of nothing      of(value)  that of one value
//   join(a, b)                         value(total, divisor)  the result
#pragma once

#include "reduce/reduce.hpp"

namespace vx {

template <class T, class Wide = T>
struct Sum {
  using Value = T;
  using Total = Wide;

  // -0 + x is x for every x, which 0 + -0 is not.
  VX_FN Total empty() const { return -Total{0}; }
  VX_FN Total of(Value value) const { return value; }
  VX_FN Total join(Total a, Total b) const { return a + b; }
  VX_FN Value value(Total total, Row divisor) const {
    return static_cast<Value>(divisor == 1 ? total : total / static_cast<Total>(divisor));
  }
};

// Twice float32's precision for devices that may have no doubles: a sum, and what rounding took
// from it. Huge values have a scaled pair of their own, so that a mean never overflows on the way.
struct CompensatedSum {
  struct Pair {
    float sum, lost;
  };
  using Value = float;
  struct Total {
    Pair ordinary, huge;
  };

  VX_FN static Pair add(Pair a, Pair b) {
    const float sum = a.sum + b.sum, from_b = sum - a.sum;
    const float lost = (a.sum - (sum - from_b)) + (b.sum - from_b);
    return {sum, (a.lost + b.lost) + lost};
  }

  VX_FN Total empty() const { return {}; }
  VX_FN Total of(float value) const {
    const bool ordinary = value < 0x1p64f && value > -0x1p64f;
    return {{ordinary ? value : 0, 0}, {ordinary ? 0 : value * 0x1p-64f, 0}};
  }
  VX_FN Total join(Total a, Total b) const {
    return {add(a.ordinary, b.ordinary), add(a.huge, b.huge)};
  }
  VX_FN static float divide(Pair pair, float divisor) {
    if (!is_finite(pair.sum)) return pair.sum;
    // The remainder of the first quotient, by splitting both factors into exact halves.
    const float quotient = pair.sum / divisor;
    const float q = high_half(quotient), d = high_half(divisor);
    const float remainder = (((pair.sum - q * d) - q * (divisor - d)) - (quotient - q) * d) -
                            (quotient - q) * (divisor - d);
    return quotient + (remainder + pair.lost) / divisor;
  }
  VX_FN static float high_half(float x) { return bits_as<float>(bits_as<uint32_t>(x) & ~0xfffu); }
  VX_FN float value(Total total, Row divisor) const {
    const float ordinary = divide(total.ordinary, divisor);
    if (total.huge.sum == 0 && total.huge.lost == 0) return ordinary;
    return ordinary + divide(total.huge, divisor) * 0x1p64f;
  }
};

// As in NumPy, a NaN wins.
template <class T>
struct Extremum {
  using Value = T;
  using Total = T;
  bool greatest, is_unsigned;

  VX_FN T ordered(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return is_unsigned ? x ^ std::numeric_limits<T>::min() : x;
    } else {
      return x;
    }
  }

  VX_FN T empty() const {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_integral_v<T>) {
      return ordered(greatest ? Limits::min() : Limits::max());
    } else {
      return greatest ? -kInfinity<T> : kInfinity<T>;
    }
  }
  VX_FN T of(T value) const { return value; }
  VX_FN T join(T a, T b) const {
    const bool better = greatest ? ordered(a) < ordered(b) : ordered(b) < ordered(a);
    return (better | (b != b)) ? b : a;
  }
  VX_FN T value(T total, Row) const { return total; }
};

// Typed access to a Source.
template <class T>
struct Rows {
  const T* values;
  const T* weights;
  Index columns;
  uint32_t fan;

  explicit Rows(const Source& source)
      : values(source.values.as<T>()),
        weights(static_cast<const T*>(source.weights)),
        columns(source.columns),
        fan(source.fan) {}

  VX_FN const T* row(Index i) const { return values + (weights ? uint32_t(i) / fan : i) * columns; }
  VX_FN T operator()(Index i, Index column) const {
    if (!values) return 1;
    return weights ? weights[i] * row(i)[column] : row(i)[column];
  }
};

// f(op). Integers are added as unsigned, which wraps as NumPy does.
template <class PreciseFloatSum, class F>
void with_operator(Reduction reduction, DType type, F f) {
  const bool wide = type.bytes == 8;
  if (reduction == Reduction::kMin || reduction == Reduction::kMax) {
    const bool greatest = reduction == Reduction::kMax, is_unsigned = type.kind == 'u';
    if (type.is_float()) {
      return wide ? f(Extremum<double>{greatest, false}) : f(Extremum<float>{greatest, false});
    }
    return wide ? f(Extremum<int64_t>{greatest, is_unsigned})
                : f(Extremum<int32_t>{greatest, is_unsigned});
  }
  if (!type.is_float()) return wide ? f(Sum<uint64_t>{}) : f(Sum<uint32_t>{});
  if (wide) return f(Sum<double>{});
  reduction == Reduction::kAdd ? f(Sum<float>{}) : f(PreciseFloatSum{});
}

}  // namespace vx
