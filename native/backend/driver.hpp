// What each back end supplies, apart from launching. See sycl/, cuda/ and host/driver.cpp.
#pragma once

#include <string>
#include <vector>

#include "backend/memory_pool.hpp"

namespace vx::driver {

// A sycl::queue*, a cudaStream_t, or nothing on the host.
using Queue = void*;

// AddressSanitizer sees an overrun only of a block that has its exact size and is really freed.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kCachesMemory = false;
#else
inline constexpr bool kCachesMemory = true;
#endif

// CUDA launches return early; SYCL and host launches are complete on return.
#if defined(VX_CUDA)
inline constexpr bool kAsynchronous = true;
#else
inline constexpr bool kAsynchronous = false;
#endif

// The names of the devices that `open` takes by number. SYCL's come from dpctl instead.
std::vector<std::string> device_names();

// `identity` is the address of a sycl::queue, or a device's number.
const DeviceHandle* open(uintptr_t identity);
bool is_cpu(const DeviceHandle& device);
bool shares_main_memory(const DeviceHandle& device);
int compute_units(const DeviceHandle& device);
size_t memory_bytes(const DeviceHandle& device);

// Null when the device has no more.
void* allocate(const DeviceHandle& device, size_t bytes, MemoryKind kind);
void deallocate(const DeviceHandle& device, void* data) noexcept;

// Makes the device current on this thread, and returns what `leave` needs to undo that.
int enter(const DeviceHandle& device);
void leave(int previous) noexcept;

// Either side may be host memory.
void copy(Queue queue, void* to, const void* from, size_t bytes);
void fill(Queue queue, void* to, uint8_t byte, size_t bytes);
void wait(Queue queue);
void wait_for_all_queues(const DeviceHandle& device);

}  // namespace vx::driver
