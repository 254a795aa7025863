// Where and how one call runs: its queue, its schedule and its working memory.
#pragma once

#include <functional>
#include <stdexcept>

#include "backend/driver.hpp"
#include "backend/heartbeat.hpp"

namespace vx {

struct Target {
  MemoryPool* pool;
  driver::Queue queue;
  bool gpu_schedule;        // tests also set this on the SYCL CPU device
  int threads;              // that a CPU shares its work among, or 0 for all
  void (*check_signals)();  // throws what a signal's handler raises, as for Ctrl-C
  // Set while a CUDA graph is captured, whose working memory has to last as long as the graph.
  std::function<void*(size_t bytes)> allocate_in_graph;
};

class Executor {
 public:
  explicit Executor(const Target& target)
      : target_(target),
        queue_(driver::enter(device(), target.queue, target.gpu_schedule, capturing())) {}
  Executor(const Executor&) = delete;
  ~Executor() { driver::leave(device(), queue(), capturing()); }

  // Whether launches are only being recorded, so that nothing can be read back.
  bool capturing() const { return static_cast<bool>(target_.allocate_in_graph); }
  void require_results() const {
    if (!capturing()) return;
    throw std::invalid_argument(
        "this call passes data between the GPU and the host, so a CUDA graph cannot capture it");
  }

  // A constant where the build has one schedule, so that the other is not emitted.
  bool cpu_schedule() const {
#if defined(VX_SYCL)
    return !target_.gpu_schedule;
#elif defined(VX_CUDA)
    return false;
#else
    return true;
#endif
  }

  bool on_cpu() const { return driver::is_cpu(device()); }
  int threads() const {
    return target_.threads > 0 ? target_.threads : driver::compute_units(device());
  }
  driver::Queue queue() const { return queue_; }
  void finish() const { driver::finish(device(), queue()); }

  // Lets Ctrl-C end a long call on a CPU. Returns the heartbeat, at whose change to ask again.
  uint32_t pause_if_due() {
    const uint32_t now = beat();
    if (std::exchange(last_beat_, now) != now) target_.check_signals();
    return now;
  }

  Buffer allocate(size_t bytes) const {
    if (capturing()) return Buffer::borrowed(target_.allocate_in_graph(bytes));
    return {*target_.pool, bytes, cpu_schedule() ? MemoryKind::kShared : MemoryKind::kDevice};
  }

  // For a small result that one item writes, and that is the next to be `read`.
  Buffer allocate_result(size_t bytes) const {
    require_results();
    void* const place = driver::quick_to_read(device());
    return place ? Buffer::borrowed(place) : allocate(bytes);
  }

  // For memory that `allocate` gave. Kernels that `meanwhile` launches are not waited for.
  template <class T, class Launch = void (*)()>
  T read(const T* on_device, Launch meanwhile = [] {}) const {
    static_assert(sizeof(T) <= driver::kMostReadBytes);
    require_results();
    T value;
    if (cpu_schedule()) {
      value = *on_device;
    } else {
      driver::start_read(device(), queue(), &value, on_device, sizeof value);
    }
    meanwhile();
    driver::finish_read(device(), &value, sizeof value);
    return value;
  }

  // Returns the 0 or 1 that launch(place) has a kernel write. Where the host can watch that place,
  // it does not wait for the rest of the kernel.
  template <class Launch>
  bool read_flag(Launch launch) const {
    constexpr int32_t kPending = -1;
    constexpr int kMostLooks = 1 << 16;  // for some tens of microseconds
    const Buffer result = allocate_result(sizeof(int32_t));
    int32_t* const flag = static_cast<int32_t*>(result.data());
    const bool is_watched = flag == driver::quick_to_read(device());
    if (is_watched) *flag = kPending;
    launch(flag);
    for (int look = 0; is_watched && look < kMostLooks; ++look) {
      const int32_t seen = __atomic_load_n(flag, __ATOMIC_RELAXED);
      if (seen != kPending) return seen;
    }
    return read(flag);
  }

 private:
  const DeviceHandle& device() const { return target_.pool->device(); }

  uint32_t beat() const { return on_cpu() ? __atomic_load_n(heartbeat(), __ATOMIC_RELAXED) : 0; }

  const Target& target_;
  driver::Queue queue_;
  uint32_t last_beat_ = beat();
};

// Uninitialised working memory, for the length of a scope.
template <class T>
class Scratch {
 public:
  Scratch(Executor& exec, Index count)
      : buffer_(count > 0 ? exec.allocate(count * sizeof(T)) : Buffer()) {}

  T* get() const { return static_cast<T*>(buffer_.data()); }

 private:
  Buffer buffer_;
};

}  // namespace vx
