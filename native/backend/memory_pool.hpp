// A caching allocator for one device. Fresh pages cost as much as the kernels that fill them.
#pragma once

#include <list>
#include <new>
#include <string>
#include <utility>

#include "backend/portable.hpp"

namespace vx {

// SYCL's kinds of unified memory. The other builds have one kind, and ignore this.
enum class MemoryKind { kDevice, kShared, kHost };

struct Block {
  void* data = nullptr;
  size_t bytes = 0;
  MemoryKind kind = MemoryKind::kDevice;
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

struct DeviceHandle;  // each back end has its own

// Pools are never destroyed: arrays may outlive the interpreter's clean-up, and the driver's.
class MemoryPool {
 public:
  struct Stats {
    size_t in_use = 0, cached = 0, peak = 0;
  };

  explicit MemoryPool(const DeviceHandle* device);

  Block acquire(size_t bytes, MemoryKind kind);
  void release(Block block) noexcept;
  void empty_cache();
  void set_limit(size_t bytes);
  Stats stats() const;
  size_t obtainable_bytes() const;
  const DeviceHandle& device() const { return *device_; }

 private:
  void shrink_cache_to(size_t bytes);

  const DeviceHandle* device_;
  size_t device_bytes_, largest_block_;
  size_t limit_ = SIZE_MAX;
  std::list<Block> cache_;  // oldest first
  Stats stats_;
};

class Buffer {
 public:
  Buffer() = default;
  Buffer(MemoryPool& pool, size_t bytes, MemoryKind kind)
      : pool_(&pool), block_(pool.acquire(bytes, kind)) {}
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (pool_) pool_->release(block_);
  }

  static Buffer borrowed(void* data) {
    Buffer buffer;
    buffer.block_.data = data;
    return buffer;
  }

  void* data() const { return block_.data; }

 private:
  MemoryPool* pool_ = nullptr;
  Block block_;
};

}  // namespace vx
