#include "backend/driver.hpp"

#include <cstdlib>
#include <cstring>

#include "backend/host/workers.hpp"
#include "backend/pages.hpp"

namespace vx {

struct DeviceHandle {};

namespace driver {

std::vector<std::string> device_names() { return {std::to_string(thread_count()) + " threads"}; }
int current_device() { return 0; }

const DeviceHandle* open(uintptr_t) { return new DeviceHandle; }
bool is_cpu(const DeviceHandle&) { return true; }
bool shares_main_memory(const DeviceHandle&) { return true; }
int compute_units(const DeviceHandle&) { return thread_count(); }
size_t memory_bytes(const DeviceHandle&) { return main_memory_bytes(); }
size_t largest_block_bytes(const DeviceHandle&) { return SIZE_MAX; }

void* allocate(const DeviceHandle&, size_t bytes, MemoryKind) {
  void* data = nullptr;
  if (posix_memalign(&data, alignment_for(bytes), bytes) != 0) return nullptr;
  return with_huge_pages(data, bytes);
}

void deallocate(const DeviceHandle&, void* data) noexcept { std::free(data); }

void while_current(const DeviceHandle&, const std::function<void()>& work) { work(); }

Queue enter(const DeviceHandle&, Queue queue, bool, bool) { return queue; }
void finish(const DeviceHandle&, Queue) {}
void leave(const DeviceHandle&, Queue, bool) noexcept {}

void* quick_to_read(const DeviceHandle&) { return nullptr; }

void start_read(const DeviceHandle&, Queue queue, void* to, const void* from, size_t bytes) {
  copy(queue, to, from, bytes);
}

void finish_read(const DeviceHandle&, void*, size_t) {}

void transfer(Queue, void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
void copy(Queue, void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
void fill(Queue, void* to, uint8_t byte, size_t bytes) { std::memset(to, byte, bytes); }
void wait(Queue) {}
void wait_for_all_queues(const DeviceHandle&) {}

}  // namespace driver
}  // namespace vx
