// Main memory, as the SYCL CPU device and the host both use it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

namespace vx {

inline constexpr size_t kHugePage = 2 << 20;

inline size_t alignment_for(size_t bytes) { return bytes >= kHugePage ? kHugePage : 128; }

// Random access to a large table otherwise misses the TLB at nearly every step.
inline void* with_huge_pages(void* data, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  if (data && bytes >= kHugePage) madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

inline size_t main_memory_bytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace vx
