#include "backend/driver.hpp"

#include <cstdlib>
#include <mutex>
#include <sycl/sycl.hpp>

#include "backend/pages.hpp"

namespace vx {

struct DeviceHandle {
  sycl::context context;
  sycl::device device;
  bool is_cpu;
  int compute_units;
  // For the GPU schedule. dpctl's queues may run launches in any order.
  mutable sycl::queue in_order;
  // For the CPU schedule, each call borrows such a queue for itself. Waiting for a whole queue
  // takes half as long as waiting for one launch on dpctl's.
  mutable std::mutex mutex{};
  mutable std::vector<sycl::queue*> idle_queues{};
};

namespace driver {
namespace {

sycl::queue in_order_queue(const sycl::context& context, const sycl::device& device) {
  const auto rethrow = [](sycl::exception_list errors) {
    for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
  };
  return {context, device, rethrow, sycl::property::queue::in_order()};
}

}  // namespace

std::vector<std::string> device_names() { return {}; }
int current_device() { return 0; }

const DeviceHandle* open(uintptr_t identity) {
  const auto& queue = *reinterpret_cast<const sycl::queue*>(identity);
  const sycl::device device = queue.get_device();
  const int units = device.get_info<sycl::info::device::max_compute_units>();
  const sycl::queue in_order = in_order_queue(queue.get_context(), device);
  return new DeviceHandle{queue.get_context(), device, device.is_cpu(), units, in_order};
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

// Level Zero lifts its limit where the user asks it to.
size_t largest_block_bytes(const DeviceHandle& handle) {
  const char* const relaxed = std::getenv("UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS");
  const bool lifted = relaxed && std::atoi(relaxed) != 0 &&
                      handle.device.get_backend() == sycl::backend::ext_oneapi_level_zero;
  return lifted ? SIZE_MAX : handle.device.get_info<sycl::info::device::max_mem_alloc_size>();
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

namespace {

void drain(const DeviceHandle& handle) noexcept {
  try {
    handle.in_order.wait();
  } catch (const sycl::exception&) {
    // The call that queued the work reports it.
  }
}

}  // namespace

// A kernel that is still queued may use a block that the pool already has back.
void deallocate(const DeviceHandle& handle, void* data) noexcept {
  drain(handle);
  sycl::free(data, handle.context);
}

void while_current(const DeviceHandle&, const std::function<void()>& work) { work(); }

Queue enter(const DeviceHandle& handle, Queue queue, bool gpu_schedule, bool) {
  if (gpu_schedule) return &handle.in_order;
  // The caller's own in-order queue promises that its earlier work comes first.
  if (sycl::queue& given = *static_cast<sycl::queue*>(queue); given.is_in_order()) given.wait();
  const std::lock_guard lock(handle.mutex);
  if (handle.idle_queues.empty())
    return new sycl::queue(in_order_queue(handle.context, handle.device));
  sycl::queue* const borrowed = handle.idle_queues.back();
  handle.idle_queues.pop_back();
  return borrowed;
}

void finish(const DeviceHandle& handle, Queue queue) {
  if (queue == &handle.in_order) wait(queue);
}

void leave(const DeviceHandle& handle, Queue queue, bool) noexcept {
  if (queue != &handle.in_order) {
    const std::lock_guard lock(handle.mutex);
    handle.idle_queues.push_back(static_cast<sycl::queue*>(queue));
  } else if (std::uncaught_exceptions() > 0) {
    drain(handle);  // after an error too, the caller may free the arrays
  }
}

void* quick_to_read(const DeviceHandle&) { return nullptr; }

void start_read(const DeviceHandle&, Queue queue, void* to, const void* from, size_t bytes) {
  copy(queue, to, from, bytes);
  wait(queue);
}

void finish_read(const DeviceHandle&, void*, size_t) {}

void transfer(Queue queue, void* to, const void* from, size_t bytes) {
  copy(queue, to, from, bytes);
  wait(queue);
}

void copy(Queue queue, void* to, const void* from, size_t bytes) {
  static_cast<sycl::queue*>(queue)->memcpy(to, from, bytes);
}

void fill(Queue queue, void* to, uint8_t byte, size_t bytes) {
  static_cast<sycl::queue*>(queue)->memset(to, byte, bytes);
}

void wait(Queue queue) { static_cast<sycl::queue*>(queue)->wait_and_throw(); }
void wait_for_all_queues(const DeviceHandle&) {}

}  // namespace driver
}  // namespace vx
