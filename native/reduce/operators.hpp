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
  VX_FN Total empty() const { return Total(-0.0f); }
  VX_FN Total of(Value value) const { return value; }
  VX_FN Total join(Total a, Total b) const { return a + b; }
  VX_FN Value value(Total total, Row divisor) const {
    if constexpr (std::is_floating_point_v<Total>) {
      if (divisor != 1) total /= divisor;
    }
    return static_cast<Value>(total);
  }
};

// Four columns as one value: a GPU reaches its memory's speed only with loads of 16 bytes.
struct alignas(16) FourFloats {
  float x, y, z, w;

  FourFloats() = default;
  VX_FN FourFloats(float all) : x(all), y(all), z(all), w(all) {}
  VX_FN FourFloats(float a, float b, float c, float d) : x(a), y(b), z(c), w(d) {}
  VX_FN FourFloats operator+(FourFloats b) const { return {x + b.x, y + b.y, z + b.z, w + b.w}; }
  VX_FN FourFloats operator*(float b) const { return {x * b, y * b, z * b, w * b}; }
};

// A compensated sum: the rounded sum, and its rounding error.
template <class T>
struct TwoSum {
  T sum, lost;

  VX_FN friend TwoSum operator+(TwoSum a, TwoSum b) {
    const T sum = a.sum + b.sum, from_b = sum - a.sum;
    return {sum, (a.lost + b.lost) + ((a.sum - (sum - from_b)) + (b.sum - from_b))};
  }
};

struct DoubleDoubleSum {
  using Value = double;
  using Total = TwoSum<double>;

  VX_FN Total empty() const { return {}; }
  VX_FN Total of(double value) const { return {value, -0.0}; }
  VX_FN Total join(Total a, Total b) const { return a + b; }
  VX_FN double value(Total total, Row divisor) const {
    return (is_finite(total.sum) ? total.sum + total.lost : total.sum) / divisor;
  }
};

// Twice float32's precision for devices that may have no doubles. Huge values have a scaled pair
// of their own, so that a mean never overflows on the way.
struct CompensatedSum {
  using Value = float;
  using Pair = TwoSum<float>;
  struct Total {
    Pair ordinary, huge;
  };

  VX_FN Total empty() const { return {}; }
  VX_FN Total of(float value) const {
    const bool ordinary = value < 0x1p64f && value > -0x1p64f;
    return {{ordinary ? value : 0, 0}, {ordinary ? 0 : value * 0x1p-64f, 0}};
  }
  VX_FN Total join(Total a, Total b) const {
    return {a.ordinary + b.ordinary,
            b.huge.sum == 0 && b.huge.lost == 0 ? a.huge : a.huge + b.huge};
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

// Three columns as one value, so that a GPU looks up a point's row once for all its coordinates.
template <class Op>
struct ByThrees {
  struct Value {
    typename Op::Value x, y, z;
  };
  struct Total {
    typename Op::Total x, y, z;
  };
  Op op;

  VX_FN Total empty() const { return {op.empty(), op.empty(), op.empty()}; }
  VX_FN Total of(Value a) const { return {op.of(a.x), op.of(a.y), op.of(a.z)}; }
  VX_FN Total join(Total a, Total b) const {
    return {op.join(a.x, b.x), op.join(a.y, b.y), op.join(a.z, b.z)};
  }
  VX_FN Value value(Total a, Row divisor) const {
    return {op.value(a.x, divisor), op.value(a.y, divisor), op.value(a.z, divisor)};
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
  using Weight = std::conditional_t<std::is_same_v<T, FourFloats>, float, T>;
  const T* values;
  const Weight* weights;
  Index columns;
  uint32_t fan;

  explicit Rows(const Source& source)
      : values(source.values.as<T>()),
        weights(static_cast<const Weight*>(source.weights)),
        columns(source.columns),
        fan(source.fan) {}

  VX_FN const T* row(Index i) const { return values + (weights ? uint32_t(i) / fan : i) * columns; }
  VX_FN T operator()(Index i, Index column) const {
    if constexpr (std::is_convertible_v<int, T>) {
      if (!values) return 1;
      if (weights) return row(i)[column] * weights[i];
    }
    return values[i * columns + column];
  }
};

// Calls f(T{}) with the type to add in. Integers are added as unsigned, which wraps as NumPy does.
template <class F>
void with_addend(DType type, F f) {
  if (type.is_float()) return with_real(type, f);
  type.bytes == 8 ? f(uint64_t{}) : f(uint32_t{});
}

// Calls f(op) with the operator for this reduction and type.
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
  if (wide) return reduction == Reduction::kMean ? f(DoubleDoubleSum{}) : f(Sum<double>{});
  reduction == Reduction::kAdd ? f(Sum<float>{}) : f(PreciseFloatSum{});
}

}  // namespace vx
