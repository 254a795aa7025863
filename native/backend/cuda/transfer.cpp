// Large copies between the GPU and ordinary host memory. The driver takes those through pinned
// memory on one thread, which is several times slower than the bus. Here all cores fill or empty
// one pinned buffer while the GPU works on the other.
#include <atomic>
#include <cstring>
#include <mutex>

#include "backend/cuda/check.hpp"
#include "backend/driver.hpp"
#include "backend/host/workers.hpp"

namespace vx::driver {
namespace {

constexpr Index kStageBytes = 16 << 20, kTaskBytes = 512 << 10;

bool is_pageable(const void* data) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, data));
  return attributes.type == cudaMemoryTypeUnregistered;
}

void copy_on_all_cores(char* to, const char* from, Index bytes) {
  std::atomic<Index> next{0};
  const auto task = [&] {
    const Index at = next.fetch_add(kTaskBytes);
    std::memcpy(to + at, from + at, lesser(kTaskBytes, bytes - at));
  };
  using Task = decltype(task);
  run_tasks(
      ceil_div(bytes, kTaskBytes), [](const void* own) { (*static_cast<Task*>(own))(); }, &task);
}

// Two stages for the process, or null if the system will pin no more.
char* pinned_stages() {
  static char* const stages = [] {
    void* data = nullptr;
    if (cudaHostAlloc(&data, 2 * kStageBytes, cudaHostAllocPortable) != cudaSuccess) {
      cudaGetLastError();
    }
    return static_cast<char*>(data);
  }();
  return stages;
}

}  // namespace

void transfer(Queue queue, void* to, const void* from, size_t size) {
  static std::mutex mutex;
  const std::unique_lock lock(mutex, std::try_to_lock);  // another GPU may have the stages
  const Index bytes = size;
  const bool may_stage = lock && bytes >= kStageBytes && thread_count() > 1;
  const bool up = may_stage && is_pageable(from), down = may_stage && is_pageable(to);
  char* const stages = up != down ? pinned_stages() : nullptr;
  if (!stages) {
    copy(queue, to, from, size);
    return wait(queue);
  }
  char* const target = static_cast<char*>(to);
  const char* const source = static_cast<const char*>(from);
  const auto stage = [&](Index at) { return stages + at % (2 * kStageBytes); };
  const auto length = [&](Index at) { return lesser(kStageBytes, bytes - at); };
  if (down) copy(queue, stage(0), source, length(0));
  for (Index at = 0; at < bytes; at += kStageBytes) {
    const Index next = at + kStageBytes;
    if (up) copy_on_all_cores(stage(at), source + at, length(at));
    wait(queue);
    if (up) copy(queue, target + at, stage(at), length(at));
    if (down && next < bytes) copy(queue, stage(next), source + next, length(next));
    if (down) copy_on_all_cores(target + at, stage(at), length(at));
  }
  wait(queue);
}

}  // namespace vx::driver
