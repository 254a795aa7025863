// Binding a kernel launcher. scripts/kernel_signatures.py reads the headers of what is bound, and
// writes the same signatures, structs and enums as typed Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/decode.hpp"

namespace vx {

// The bound function takes a Target first, and releases the GIL.
template <class Result, class... Args>
void bind(nb::module_& module, const char* name, Result (*launcher)(Executor&, Args...)) {
  module.def(name, [launcher](nb::tuple arguments) {
    if (arguments.size() != 1 + sizeof...(Args)) throw nb::type_error("wrong number of arguments");
    Py_ssize_t at = 0;
    const auto next = [&] { return PyTuple_GetItem(arguments.ptr(), at++); };
    const Target target = decode_target(next());
    const std::tuple<Args...> decoded{decode<Args>(next())...};
    const nb::gil_scoped_release unlocked;
    Executor exec(target);
    const auto launch = [&](const Args&... each) { return launcher(exec, each...); };
    if constexpr (std::is_void_v<Result>) {
      std::apply(launch, decoded);
      exec.finish();
    } else {
      const Result result = std::apply(launch, decoded);
      exec.finish();
      return result;
    }
  });
}

#define VX_BIND(module, launcher) bind(module, #launcher, &launcher)

void bind_memory(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_hash(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_neighbors(nb::module_& module);
void bind_analysis(nb::module_& module);
void bind_mapping(nb::module_& module);
void bind_ground(nb::module_& module);
void bind_survey(nb::module_& module);
void bind_volume(nb::module_& module);
void bind_view(nb::module_& module);
void bind_voxel(nb::module_& module);

}  // namespace vx
