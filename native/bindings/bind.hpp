// Binding a kernel launcher. Python passes addresses as ints and structs as tuples of their fields.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "backend/executor.hpp"
#include "hash/table.hpp"
#include "primitives/points.hpp"

namespace vx {

namespace nb = nanobind;

// How a T travels: as Wire<T>::Form, from which decode() makes it.
template <class T>
struct Wire {
  using Form = std::conditional_t<std::is_enum_v<T>, int, T>;
  static T decode(Form form) { return static_cast<T>(form); }
};

template <class T>
struct Wire<T*> {
  using Form = uintptr_t;
  static T* decode(Form form) { return reinterpret_cast<T*>(form); }
};

template <class T, class... Fields>
struct AsTuple {
  using Form = std::tuple<typename Wire<Fields>::Form...>;
  static T decode(const Form& form) {
    return std::apply([](const auto&... field) { return T{Wire<Fields>::decode(field)...}; }, form);
  }
};

// clang-format off
template <> struct Wire<Target> : AsTuple<Target, MemoryPool*, void*, bool> {};
template <> struct Wire<DType> : AsTuple<DType, char, int> {};
template <> struct Wire<Typed> : AsTuple<Typed, void*, DType> {};
template <> struct Wire<Indices> : AsTuple<Indices, void*, bool> {};
template <> struct Wire<PointArray> : AsTuple<PointArray, Typed, Index, Index, int> {};
template <> struct Wire<KeyFormat> : AsTuple<KeyFormat, int, int, HashKind> {};
template <> struct Wire<TableView> : AsTuple<TableView, KeyFormat, bool, void*, Index, void*> {};
// clang-format on

// The bound function takes a Target first, and releases the GIL.
template <class Result, class... Args>
void bind(nb::module_& module, const char* name, Result (*launcher)(Executor&, Args...)) {
  module.def(
      name,
      [launcher](Wire<Target>::Form target, typename Wire<Args>::Form... args) {
        Executor exec(Wire<Target>::decode(target));
        return launcher(exec, Wire<Args>::decode(args)...);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

#define VX_BIND(module, launcher) bind(module, #launcher, &launcher)

void bind_memory(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_hash(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_neighbors(nb::module_& module);
void bind_voxel(nb::module_& module);

}  // namespace vx
