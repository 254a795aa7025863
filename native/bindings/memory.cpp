#include "bindings/bind.hpp"

namespace vx {

void bind_memory(nb::module_& module) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  module.def("device_names", &driver::device_names, unlocked);
  module.def("current_device", &driver::current_device);

  nb::class_<Buffer>(module, "Buffer").def_prop_ro("address", [](const Buffer& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.data());
  });

  nb::class_<MemoryPool>(module, "MemoryPool")
      .def_static(
          "open", [](uintptr_t identity) { return new MemoryPool(driver::open(identity)); },
          nb::rv_policy::reference)
      .def_prop_ro("address", [](MemoryPool& pool) { return reinterpret_cast<uintptr_t>(&pool); })
      .def("allocate", [](MemoryPool& pool, size_t bytes,
                          int kind) { return Buffer(pool, bytes, static_cast<MemoryKind>(kind)); })
      .def("stats",
           [](const MemoryPool& pool) {
             const MemoryPool::Stats stats = pool.stats();
             return std::tuple(stats.in_use, stats.cached, stats.peak);
           })
      .def("shares_main_memory",
           [](const MemoryPool& pool) { return driver::shares_main_memory(pool.device()); })
      .def("while_current",
           [](const MemoryPool& pool, nb::handle function) {
             nb::object result;
             driver::while_current(pool.device(), [&] { result = function(); });
             return result;
           })
      .def("obtainable_bytes", &MemoryPool::obtainable_bytes)
      .def("empty_cache", &MemoryPool::empty_cache, unlocked)
      .def("set_limit", &MemoryPool::set_limit, unlocked)
      .def(
          "wait_for_all_queues",
          [](const MemoryPool& pool) { driver::wait_for_all_queues(pool.device()); }, unlocked);
}

}  // namespace vx
