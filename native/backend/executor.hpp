// Where and how one call runs: its queue, its schedule and its working memory.
#pragma once

#include <vector>

#include "backend/driver.hpp"

namespace vx {

struct Target {
  MemoryPool* pool;
  driver::Queue queue;
  bool gpu_schedule;  // tests also set this on the SYCL CPU device
};

class Executor {
 public:
  explicit Executor(const Target& target)
      : target_(target), previous_device_(driver::enter(target.pool->device())) {}
  Executor(const Executor&) = delete;
  ~Executor() { driver::leave(previous_device_); }

  // A constant where the build has one schedule, so that the other is not emitted.
  bool cpu_schedule() const {
#if defined(VX_SYCL)
    return !target_.gpu_schedule;
#else
    return !driver::kAsynchronous;
#endif
  }

  bool on_cpu() const { return driver::is_cpu(target_.pool->device()); }
  int threads() const { return driver::compute_units(target_.pool->device()); }
  driver::Queue queue() const { return target_.queue; }

  Buffer allocate(size_t bytes) const {
    return {*target_.pool, bytes, on_cpu() ? MemoryKind::kShared : MemoryKind::kDevice};
  }

  // Queued kernels may still use the buffer, so another stream must not get it yet.
  void retire(Buffer buffer) {
    if (driver::kAsynchronous) retired_.push_back(std::move(buffer));
  }

  void finish() {
    driver::wait(queue());
    retired_.clear();
  }

  // For memory that `allocate` gave.
  template <class T>
  T read(const T* on_device) {
    if (on_cpu()) return *on_device;
    T value;
    driver::copy(queue(), &value, on_device, sizeof value);
    finish();
    return value;
  }

 private:
  Target target_;
  int previous_device_;
  std::vector<Buffer> retired_;
};

// Uninitialised working memory, for the length of a scope.
template <class T>
class Scratch {
 public:
  Scratch(Executor& exec, Index count)
      : exec_(&exec), buffer_(count > 0 ? exec.allocate(count * sizeof(T)) : Buffer()) {}
  Scratch(Scratch&&) = default;
  Scratch& operator=(Scratch&&) = default;
  ~Scratch() { exec_->retire(std::move(buffer_)); }

  T* get() const { return static_cast<T*>(buffer_.data()); }

 private:
  Executor* exec_;
  Buffer buffer_;
};

}  // namespace vx
