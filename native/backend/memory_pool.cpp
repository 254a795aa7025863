#include "backend/memory_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "backend/driver.hpp"

namespace vx {
namespace {

constexpr size_t kSmallestBlock = 256;
constexpr size_t kAlwaysCachedBytes = 64 << 20;
constexpr size_t kMostCachedBlocks = 256;

// Held across fork, so that a child never inherits it locked by a thread that it does not have.
std::mutex& pool_mutex() {
  static std::mutex* const mutex = [] {
    const auto unlock = [] { pool_mutex().unlock(); };
    pthread_atfork([] { pool_mutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

// Sixteen sizes to each doubling, so that calls of about the same size share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 16, kSmallestBlock);
  return std::max((bytes + step - 1) / step, size_t{1}) * step;
}

[[noreturn]] void refuse(size_t bytes, size_t in_use, const std::string& reason) {
  throw OutOfMemory("cannot allocate " + std::to_string(bytes) + " bytes with " +
                    std::to_string(in_use) + " in use: " + reason);
}

}  // namespace

MemoryPool::MemoryPool(const DeviceHandle* device)
    : device_(device),
      device_bytes_(driver::memory_bytes(*device)),
      largest_block_(driver::largest_block_bytes(*device)) {}

Block MemoryPool::acquire(size_t wanted, MemoryKind kind) {
  const std::lock_guard lock(pool_mutex());
  if (wanted > device_bytes_ - std::min(stats_.in_use, device_bytes_)) {
    refuse(wanted, stats_.in_use, "the device has " + std::to_string(device_bytes_));
  }
  if (wanted > largest_block_) {
    refuse(wanted, stats_.in_use,
           "the device's largest allocation is " + std::to_string(largest_block_) +
               ". Work on fewer points at a time or, on an Intel GPU, set "
               "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1");
  }
  const size_t bytes = driver::kCachesMemory ? std::min(size_class(wanted), largest_block_)
                                             : std::max(wanted, size_t{1});
  const size_t room = limit_ - std::min(stats_.in_use, limit_);
  if (bytes > room) refuse(wanted, stats_.in_use, "the limit is " + std::to_string(limit_));

  shrink_cache_to(SIZE_MAX);  // to kMostCachedBlocks, which keeps the search short

  // Of equal blocks take the newest, which the processor's caches may still hold.
  auto best = cache_.end();
  for (auto at = cache_.begin(); at != cache_.end(); ++at) {
    const bool fits = at->bytes >= bytes && at->bytes <= std::min(bytes + bytes / 2, room);
    if (at->kind == kind && fits && (best == cache_.end() || at->bytes <= best->bytes)) best = at;
  }
  Block block{nullptr, bytes, kind};
  if (best != cache_.end()) {
    block = *best;
    cache_.erase(best);
    stats_.cached -= block.bytes;
  } else {
    shrink_cache_to(std::min(std::max(stats_.peak, kAlwaysCachedBytes), room - bytes));
    block.data = driver::allocate(*device_, bytes, kind);
    if (!block.data) {
      shrink_cache_to(0);
      block.data = driver::allocate(*device_, bytes, kind);
    }
    if (!block.data) refuse(wanted, stats_.in_use, "the device is out of memory");
  }
  stats_.in_use += block.bytes;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  return block;
}

// Leaves the driver alone: this also runs at exit, and in forked children, where it would hang.
void MemoryPool::release(Block block) noexcept {
  const std::lock_guard lock(pool_mutex());
  stats_.in_use -= block.bytes;
  stats_.cached += block.bytes;
  cache_.push_back(block);
  if (!driver::kCachesMemory) shrink_cache_to(0);
}

void MemoryPool::shrink_cache_to(size_t bytes) {
  while (stats_.cached > bytes || cache_.size() > kMostCachedBlocks) {
    driver::deallocate(*device_, cache_.front().data);
    stats_.cached -= cache_.front().bytes;
    cache_.pop_front();
  }
}

void MemoryPool::empty_cache() {
  const std::lock_guard lock(pool_mutex());
  shrink_cache_to(0);
  stats_.peak = stats_.in_use;
}

void MemoryPool::set_limit(size_t bytes) {
  const std::lock_guard lock(pool_mutex());
  limit_ = bytes;
  shrink_cache_to(limit_ - std::min(stats_.in_use, limit_));
}

MemoryPool::Stats MemoryPool::stats() const {
  const std::lock_guard lock(pool_mutex());
  return stats_;
}

size_t MemoryPool::obtainable_bytes() const {
  const std::lock_guard lock(pool_mutex());
  const size_t most = std::min(limit_, device_bytes_);
  return most - std::min(stats_.in_use, most);
}

}  // namespace vx
