#include "backend/driver.hpp"

#include <cstring>
#include <mutex>

#include "backend/cuda/check.hpp"
#include "backend/cuda/context.hpp"

namespace vx {

struct DeviceHandle {
  PrimaryContext context;
  int multiprocessors;
  size_t memory_bytes;

  // Held from enter() to leave(), as are the rest.
  mutable std::mutex mutex{};
  mutable cudaEvent_t last_call = nullptr;
  mutable bool last_call_is_unrecorded = false;
  mutable void* pinned = nullptr;  // reads through pageable memory take twice as long
};

namespace driver {
namespace {

struct Entered {
  const PrimaryContext& context;
  explicit Entered(const DeviceHandle& device) : context(device.context) { context.push(); }
  Entered(const Entered&) = delete;
  ~Entered() { context.pop(); }
};

__global__ void copy_to_pinned(char* to, const char* from) { to[threadIdx.x] = from[threadIdx.x]; }

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, ordinal));
  return properties;
}

}  // namespace

std::vector<std::string> device_names() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) names.emplace_back(properties_of(i).name);
  return names;
}

int current_device() {
  int ordinal = 0;
  check(cudaGetDevice(&ordinal));
  return ordinal;
}

const DeviceHandle* open(uintptr_t identity) {
  const int ordinal = static_cast<int>(identity);
  const cudaDeviceProp properties = properties_of(ordinal);
  return new DeviceHandle{PrimaryContext(ordinal), properties.multiProcessorCount,
                          properties.totalGlobalMem};
}

bool is_cpu(const DeviceHandle&) { return false; }
bool shares_main_memory(const DeviceHandle&) { return false; }
int compute_units(const DeviceHandle& device) { return device.multiprocessors; }
size_t memory_bytes(const DeviceHandle& device) { return device.memory_bytes; }
size_t largest_block_bytes(const DeviceHandle&) { return SIZE_MAX; }

void* allocate(const DeviceHandle& device, size_t bytes, MemoryKind) {
  const Entered entered(device);
  void* data = nullptr;
  if (cudaMalloc(&data, bytes) == cudaSuccess) return data;
  cudaGetLastError();
  return nullptr;
}

void deallocate(const DeviceHandle& device, void* data) noexcept {
  try {
    const Entered entered(device);  // or cudaFree would open a context on GPU 0
    cudaFree(data);
  } catch (const std::exception&) {
    // The context is gone, and the block with it.
  }
}

void while_current(const DeviceHandle& device, const std::function<void()>& work) {
  const Entered entered(device);
  work();
}

Queue enter(const DeviceHandle& device, Queue queue, bool, bool captured) {
  std::unique_lock lock(device.mutex);
  const Entered entered(device);
  if (!captured) {
    if (!device.pinned) check(cudaMallocHost(&device.pinned, kMostReadBytes));
    if (!device.last_call)
      check(cudaEventCreateWithFlags(&device.last_call, cudaEventDisableTiming));
    // Only the legacy default stream's handle is sure to mean the same stream as it last did. So
    // calls on that one need no event until another stream has to wait for them.
    if (queue && device.last_call_is_unrecorded) check(cudaEventRecord(device.last_call, nullptr));
    if (queue || !device.last_call_is_unrecorded) {
      check(cudaStreamWaitEvent(static_cast<cudaStream_t>(queue), device.last_call));
    }
    device.last_call_is_unrecorded = !queue;
  }
  device.context.push();  // until leave()
  lock.release();
  return queue;
}

void finish(const DeviceHandle&, Queue) {}

void leave(const DeviceHandle& device, Queue queue, bool captured) noexcept {
  if (queue && !captured) cudaEventRecord(device.last_call, static_cast<cudaStream_t>(queue));
  device.context.pop();
  device.mutex.unlock();
}

void* quick_to_read(const DeviceHandle& device) { return device.pinned; }

void start_read(const DeviceHandle& device, Queue queue, void*, const void* from, size_t bytes) {
  // A kernel: handing over to the copy engine and back would stall the stream for longer.
  if (from != device.pinned) {
    copy_to_pinned<<<1, bytes, 0, static_cast<cudaStream_t>(queue)>>>(
        static_cast<char*>(device.pinned), static_cast<const char*>(from));
    check(cudaGetLastError());
  }
  check(cudaEventRecord(device.last_call, static_cast<cudaStream_t>(queue)));
}

void finish_read(const DeviceHandle& device, void* to, size_t bytes) {
  check(cudaEventSynchronize(device.last_call));
  std::memcpy(to, device.pinned, bytes);
}

void copy(Queue queue, void* to, const void* from, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, static_cast<cudaStream_t>(queue)));
}

void fill(Queue queue, void* to, uint8_t byte, size_t bytes) {
  check(cudaMemsetAsync(to, byte, bytes, static_cast<cudaStream_t>(queue)));
}

void wait(Queue queue) { check(cudaStreamSynchronize(static_cast<cudaStream_t>(queue))); }

void wait_for_all_queues(const DeviceHandle& device) {
  const Entered entered(device);
  check(cudaDeviceSynchronize());
}

}  // namespace driver
}  // namespace vx
