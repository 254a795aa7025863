#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

VX_FN float from_half(uint16_t half) {
  const uint32_t magnitude = half & 0x7fff;
  const float value = magnitude < 0x400     ? static_cast<float>(magnitude) * 0x1p-24f
                      : magnitude >= 0x7c00 ? bits_as<float>(0x7f800000 | magnitude << 13)
                                            : bits_as<float>((magnitude << 13) + (112u << 23));
  return half >> 15 ? -value : value;
}

// Rounds to nearest, ties to even.
VX_FN uint16_t to_half(float value) {
  const uint32_t bits = bits_as<uint32_t>(value), magnitude = bits & 0x7fffffff;
  uint32_t half;
  if (magnitude > 0x7f800000) {
    half = 0x7e00;
  } else if (magnitude >= 143u << 23) {
    half = 0x7c00;
  } else if (magnitude < 113u << 23) {
    // Beside 0.5, a float's last place is worth a subnormal half's, so the sum rounds for us.
    half = bits_as<uint32_t>(bits_as<float>(magnitude) + 0.5f) - (126u << 23);
  } else {
    half = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  }
  return static_cast<uint16_t>(half | (bits >> 16 & 0x8000));
}

// Real is float unless one side is double, so that devices without doubles can run it.
template <class Real>
void convert_to_real(Executor& exec, Typed to, Typed from, Index count) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        Real value;
        if (!from.type.is_float()) {
          const int64_t integer = load_integer(from, i);
          const bool past_int64 = from.type.bytes == 8 && !from.type.is_signed();
          value = past_int64 ? Real(static_cast<uint64_t>(integer)) : Real(integer);
        } else if (from.type.bytes == 2) {
          value = from_half(from.as<uint16_t>()[i]);
        } else {
          value = from.type.bytes == 4 ? from.as<float>()[i] : from.as<Real>()[i];
        }
        if (to.type.bytes == 2) {
          to.as<uint16_t>()[i] = to_half(static_cast<float>(value));
        } else if (to.type.bytes == 4) {
          to.as<float>()[i] = static_cast<float>(value);
        } else {
          to.as<Real>()[i] = value;
        }
      });
}

}  // namespace detail

void convert(Executor& exec, Typed to, Typed from, Index count) {
  if (!to.type.is_float()) {
    if (from.type.is_float()) throw std::invalid_argument("floats do not convert to integers");
    for_each(exec, count, VX_KERNEL(Index i) { store_bits(to, i, load_integer(from, i)); });
  } else if (to.type.bytes == 8 || (from.type.is_float() && from.type.bytes == 8)) {
    detail::convert_to_real<double>(exec, to, from, count);
  } else {
    detail::convert_to_real<float>(exec, to, from, count);
  }
}

}  // namespace vx
