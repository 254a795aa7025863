// Python's arguments as C++ values. An array stands for its memory, None for a null pointer, and a
// tuple for a struct.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include "backend/executor.hpp"
#include "primitives/dtype.hpp"

namespace vx {

namespace nb = nanobind;

template <class T>
T decode(nb::handle value);

namespace detail {

// Becomes whichever field it is given to.
struct Field {
  nb::handle value;

  template <class T>
  operator T() const {
    return decode<T>(value);
  }
};

template <class T, class... Fields>
T decode_struct(nb::handle tuple, Fields... fields) {
  if constexpr (requires { T{fields..., Field{}}; }) {
    PyObject* const next = PyTuple_GetItem(tuple.ptr(), sizeof...(Fields));
    if (!next) throw nb::python_error();
    return decode_struct<T>(tuple, fields..., Field{next});
  } else {
    return T{fields...};
  }
}

template <class T>
inline constexpr bool kIsStdArray = false;
template <class T, size_t kSize>
inline constexpr bool kIsStdArray<std::array<T, kSize>> = true;

}  // namespace detail

#define VX_ATTRIBUTE(object, name)                                   \
  nb::getattr(object, [] {                                           \
    static PyObject* const text = PyUnicode_InternFromString(#name); \
    return nb::handle(text);                                         \
  }())

template <class T>
T decode(nb::handle value) {
  if constexpr (std::is_pointer_v<T>) {
    if (value.is_none()) return nullptr;
    return reinterpret_cast<T>(nb::cast<uintptr_t>(VX_ATTRIBUTE(value, address)));
  } else if constexpr (std::is_same_v<T, DType>) {
    const char kind = nb::cast<char>(VX_ATTRIBUTE(value, kind));
    return {kind == 'b' ? 'u' : kind, nb::cast<int>(VX_ATTRIBUTE(value, itemsize))};
  } else if constexpr (std::is_same_v<T, Typed>) {
    return {decode<void*>(value), decode<DType>(VX_ATTRIBUTE(value, dtype))};
  } else if constexpr (std::is_same_v<T, Indices>) {
    if (value.is_none()) return {};
    const Typed array = decode<Typed>(value);
    return {array.data, array.type.bytes == 8};
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(nb::cast<int>(value));
  } else if constexpr (std::is_aggregate_v<T> && !detail::kIsStdArray<T>) {
    return detail::decode_struct<T>(value);
  } else {
    return nb::cast<T>(value);
  }
}

inline void check_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

inline Target decode_target(nb::handle value) {
  const auto [pool, queue, gpu_schedule, threads, allocator] =
      nb::cast<std::tuple<uintptr_t, uintptr_t, bool, int, nb::handle>>(value);
  Target target{reinterpret_cast<MemoryPool*>(pool),
                reinterpret_cast<void*>(queue),
                gpu_schedule,
                threads,
                &check_signals,
                {}};
  if (!allocator.is_none()) {
    target.allocate_in_graph = [allocate = allocator](size_t bytes) {
      const nb::gil_scoped_acquire locked;
      return decode<void*>(allocate(bytes));
    };
  }
  return target;
}

}  // namespace vx
