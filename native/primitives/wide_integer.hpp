// Signed integers of several 32-bit words, for the few signs that floats cannot be trusted with.
#pragma once

#include "backend/portable.hpp"

namespace vx {

// In two's complement, the least word first. Arithmetic wraps, so the caller keeps within range.
template <int kWords>
struct WideInteger {
  uint32_t words[kWords];

  VX_FN static WideInteger of(int64_t value) {
    return WideInteger<2>{{uint32_t(value), uint32_t(uint64_t(value) >> 32)}}
        .template widened<kWords>();
  }

  template <int kMore>
  VX_FN WideInteger<kMore> widened() const {
    WideInteger<kMore> result;
    VX_UNROLL for (int i = 0; i < kMore; ++i) result.words[i] = is_negative() ? ~0u : 0;
    VX_UNROLL for (int i = 0; i < kWords; ++i) result.words[i] = words[i];
    return result;
  }

  VX_FN bool is_negative() const { return words[kWords - 1] >> 31; }

  VX_FN int sign() const {
    uint32_t any = 0;
    VX_UNROLL for (int i = 0; i < kWords; ++i) any |= words[i];
    return is_negative() ? -1 : any != 0;
  }

  // Of one that is not negative.
  template <class T>
  VX_FN T rounded() const {
    T value = 0;
    VX_UNROLL for (int i = kWords - 1; i >= 0; --i) value = value * T(0x1p32f) + T(words[i]);
    return value;
  }

  VX_FN friend WideInteger operator+(WideInteger a, const WideInteger& b) {
    uint64_t carry = 0;
    VX_UNROLL for (int i = 0; i < kWords; ++i) {
      carry += uint64_t{a.words[i]} + b.words[i];
      a.words[i] = uint32_t(carry);
      carry >>= 32;
    }
    return a;
  }

  VX_FN friend WideInteger operator*(const WideInteger& a, const WideInteger& b) {
    WideInteger product{};
    VX_UNROLL for (int i = 0; i < kWords; ++i) {
      uint64_t carry = 0;
      VX_UNROLL for (int j = 0; j < kWords; ++j) {
        if (i + j >= kWords) break;
        carry += uint64_t{a.words[i]} * b.words[j] + product.words[i + j];
        product.words[i + j] = uint32_t(carry);
        carry >>= 32;
      }
    }
    return product;
  }
};

}  // namespace vx
