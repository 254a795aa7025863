// The set bits of a 64-bit word, by halves, since GPUs have 32-bit registers.
#pragma once

#include "backend/launch.hpp"

namespace vx {

VX_DEVICE int count_bits(uint64_t bits) {
  return popcount(uint32_t(bits)) + popcount(uint32_t(bits >> 32));
}

// The word must not be 0.
VX_DEVICE int first_bit(uint64_t bits) {
  const int skipped = uint32_t(bits) == 0 ? 32 : 0;
  return skipped + lowest_bit(uint32_t(bits >> skipped));
}

// f(position), from the lowest on.
template <class F>
VX_DEVICE void for_each_bit(uint64_t bits, F f) {
  VX_KEEP_LOOP for (; bits; bits &= bits - 1) f(first_bit(bits));
}

}  // namespace vx
