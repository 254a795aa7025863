#include "backend/driver.hpp"

#include "backend/cuda/check.hpp"

namespace vx {

struct DeviceHandle {
  int ordinal;
  int multiprocessors;
  size_t memory_bytes;
};

namespace driver {
namespace {

struct Entered {
  int previous;
  explicit Entered(const DeviceHandle& device) : previous(enter(device)) {}
  ~Entered() { leave(previous); }
};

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

const DeviceHandle* open(uintptr_t identity) {
  const int ordinal = static_cast<int>(identity);
  const cudaDeviceProp properties = properties_of(ordinal);
  return new DeviceHandle{ordinal, properties.multiProcessorCount, properties.totalGlobalMem};
}

bool is_cpu(const DeviceHandle&) { return false; }
bool shares_main_memory(const DeviceHandle&) { return false; }
int compute_units(const DeviceHandle& device) { return device.multiprocessors; }
size_t memory_bytes(const DeviceHandle& device) { return device.memory_bytes; }

void* allocate(const DeviceHandle& device, size_t bytes, MemoryKind) {
  const Entered entered(device);
  void* data = nullptr;
  if (cudaMalloc(&data, bytes) == cudaSuccess) return data;
  cudaGetLastError();
  return nullptr;
}

void deallocate(const DeviceHandle&, void* data) noexcept { cudaFree(data); }

int enter(const DeviceHandle& device) {
  int previous = 0;
  check(cudaGetDevice(&previous));
  if (previous == device.ordinal) return -1;
  check(cudaSetDevice(device.ordinal));
  return previous;
}

void leave(int previous) noexcept {
  if (previous >= 0) cudaSetDevice(previous);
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
