// What each back end supplies, apart from launching. See sycl/, cuda/ and host/driver.cpp.
#pragma once

#include <functional>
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

// The names of the devices that `open` takes by number. SYCL's come from dpctl instead.
std::vector<std::string> device_names();

// Of those, the one that the calling thread has made current, through whichever library.
int current_device();

// `identity` is the address of a sycl::queue, or a device's number.
const DeviceHandle* open(uintptr_t identity);
bool is_cpu(const DeviceHandle& device);
bool shares_main_memory(const DeviceHandle& device);
int compute_units(const DeviceHandle& device);
size_t memory_bytes(const DeviceHandle& device);
size_t largest_block_bytes(const DeviceHandle& device);

// Null when the device has no more.
void* allocate(const DeviceHandle& device, size_t bytes, MemoryKind kind);
void deallocate(const DeviceHandle& device, void* data) noexcept;

// For another library's work on the device. The thread is then left with the device that it had.
void while_current(const DeviceHandle& device, const std::function<void()>& work);

// Bracket each call; `enter` returns the queue that it is to use. A GPU schedule only queues its
// launches, and all such calls on a device run in one order, so that a block which one has released
// is safe for the next. A captured call takes no such block, and no place in that order.
Queue enter(const DeviceHandle& device, Queue queue, bool gpu_schedule, bool captured);
void leave(const DeviceHandle& device, Queue queue, bool captured) noexcept;

// Before a call returns. SYCL waits here, once; CUDA leaves that to the users of the stream.
void finish(const DeviceHandle& device, Queue queue);

// Fetches up to kMostReadBytes of the results of the work queued so far. `finish_read` waits for
// that work alone, not for what was queued in between.
inline constexpr size_t kMostReadBytes = 256;
// Null, or a place of that size for one call's kernels to write, which is quicker to fetch.
void* quick_to_read(const DeviceHandle& device);
void start_read(const DeviceHandle& device, Queue queue, void* to, const void* from, size_t bytes);
void finish_read(const DeviceHandle& device, void* to, size_t bytes);

// These two may only queue their work. Either side of a copy may be host memory.
void copy(Queue queue, void* to, const void* from, size_t bytes);
void fill(Queue queue, void* to, uint8_t byte, size_t bytes);
void wait(Queue queue);

// A copy between the device and host memory, which is complete on return.
void transfer(Queue queue, void* to, const void* from, size_t bytes);

void wait_for_all_queues(const DeviceHandle& device);

}  // namespace vx::driver
