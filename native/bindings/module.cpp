#include "bindings/bind.hpp"

// The build names the module: _sycl, _cuda or _host.
#define VX_DEFINE_MODULE(name, variable) NB_MODULE(name, variable)

VX_DEFINE_MODULE(VX_MODULE, module) {
  namespace nb = nanobind;
#if defined(VX_NEEDS_AVX2)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
      !__builtin_cpu_supports("fma")) {
    throw std::runtime_error(
        "it was built for AVX2, which this processor lacks: install voxlens from its source, on "
        "this machine");
  }
#endif
  // Pools, and arrays that users keep, rightly live until the process ends.
  nb::set_leak_warnings(false);
  // A driver's failure is the system's, and RuntimeError is not among voxlens's errors.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::bad_alloc& error) {
      PyErr_SetString(PyExc_MemoryError, error.what());
    } catch (const std::invalid_argument& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_OSError, error.what());
    }
  });
  vx::bind_memory(module);
  vx::bind_arrays(module);
  vx::bind_hash(module);
  vx::bind_reduce(module);
  vx::bind_neighbors(module);
  vx::bind_voxel(module);
  vx::bind_analysis(module);
  vx::bind_mapping(module);
  vx::bind_ground(module);
  vx::bind_survey(module);
  vx::bind_volume(module);
  vx::bind_view(module);
}
