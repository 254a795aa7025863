// Element types that are known only at run time.
#pragma once

#include <stdexcept>

#include "backend/portable.hpp"

namespace vx {

// NumPy's kind ('i', 'u' or 'f') and item size.
struct DType {
  char kind;
  int bytes;

  VX_FN bool is_float() const { return kind == 'f'; }
  VX_FN bool is_signed() const { return kind == 'i'; }
};

struct Typed {
  void* data;
  DType type;

  template <class T>
  VX_FN T* as() const {
    return static_cast<T*>(data);
  }
};

// The integer at position i, extended to 64 bits as its type asks.
VX_FN int64_t load_integer(Typed array, Index i) {
  const bool sign = array.type.is_signed();
  switch (array.type.bytes) {
    case 1:
      return sign ? int64_t{array.as<int8_t>()[i]} : int64_t{array.as<uint8_t>()[i]};
    case 2:
      return sign ? int64_t{array.as<int16_t>()[i]} : int64_t{array.as<uint16_t>()[i]};
    case 4:
      return sign ? int64_t{array.as<int32_t>()[i]} : int64_t{array.as<uint32_t>()[i]};
    default:
      return array.as<int64_t>()[i];
  }
}

// Stores the low bytes of `bits`.
VX_FN void store_bits(Typed array, Index i, uint64_t bits) {
  switch (array.type.bytes) {
    case 1:
      return void(array.as<uint8_t>()[i] = static_cast<uint8_t>(bits));
    case 2:
      return void(array.as<uint16_t>()[i] = static_cast<uint16_t>(bits));
    case 4:
      return void(array.as<uint32_t>()[i] = static_cast<uint32_t>(bits));
    default:
      array.as<uint64_t>()[i] = bits;
  }
}

// Row numbers that were checked before, as int32 or int64. Null stands for 0, 1, 2, ...
struct Indices {
  const void* data;
  bool wide;

  VX_FN Index operator[](Index i) const {
    if (!data) return i;
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

// f(T{}), with T float or double.
template <class F>
auto with_real(DType type, F f) {
  return type.bytes == 4 ? f(float{}) : f(double{});
}

}  // namespace vx
