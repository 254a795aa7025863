#include "backend/driver.hpp"

#include <sycl/sycl.hpp>

#include "backend/pages.hpp"

namespace vx {

struct DeviceHandle {
  sycl::context context;
  sycl::device device;
  bool is_cpu;
  int compute_units;
};

namespace driver {

std::vector<std::string> device_names() { return {}; }
int current_device() { return 0; }

const DeviceHandle* open(uintptr_t identity) {
  const auto& queue = *reinterpret_cast<const sycl::queue*>(identity);
  const sycl::device device = queue.get_device();
  const int units = device.get_info<sycl::info::device::max_compute_units>();
  return new DeviceHandle{queue.get_context(), device, device.is_cpu(), units};
}

bool is_cpu(const DeviceHandle& handle) { return handle.is_cpu; }
int compute_units(const DeviceHandle& handle) { return handle.compute_units; }

// Deprecated, but this runtime has no aspect for it.
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
bool shares_main_memory(const DeviceHandle& handle) {
  return handle.is_cpu || handle.device.get_info<sycl::info::device::host_unified_memory>();
}

size_t memory_bytes(const DeviceHandle& handle) {
  return handle.device.get_info<sycl::info::device::global_mem_size>();
}

void* allocate(const DeviceHandle& handle, size_t bytes, MemoryKind kind) {
  using sycl::usm::alloc;
  const alloc usm = kind == MemoryKind::kDevice   ? alloc::device
                    : kind == MemoryKind::kShared ? alloc::shared
                                                  : alloc::host;
  const size_t alignment = handle.is_cpu ? alignment_for(bytes) : 128;
  void* data = sycl::aligned_alloc(alignment, bytes, handle.device, handle.context, usm);
  return handle.is_cpu ? with_huge_pages(data, bytes) : data;
}

void deallocate(const DeviceHandle& handle, void* data) noexcept {
  sycl::free(data, handle.context);
}

void enter(const DeviceHandle&, Queue, bool) {}
void leave(const DeviceHandle&, Queue, bool) noexcept {}

void start_read(const DeviceHandle&, Queue queue, void* to, const void* from, size_t bytes) {
  copy(queue, to, from, bytes);
}

void finish_read(const DeviceHandle&, void*, size_t) {}

void copy(Queue queue, void* to, const void* from, size_t bytes) {
  static_cast<sycl::queue*>(queue)->memcpy(to, from, bytes).wait_and_throw();
}

void fill(Queue queue, void* to, uint8_t byte, size_t bytes) {
  static_cast<sycl::queue*>(queue)->memset(to, byte, bytes).wait_and_throw();
}

void wait(Queue) {}
void wait_for_all_queues(const DeviceHandle&) {}

}  // namespace driver
}  // namespace vx
