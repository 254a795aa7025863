#include "backend/heartbeat.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

namespace vx {
namespace {

alignas(128) uint32_t beats = 0;
std::atomic<bool> beating{false};
[[maybe_unused]] const int restart_after_fork =
    pthread_atfork(nullptr, nullptr, [] { beating = false; });

[[noreturn]] void beat() {
  for (;; __atomic_fetch_add(&beats, 1, __ATOMIC_RELAXED)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

}  // namespace

uint32_t* heartbeat() {
  try {
    if (!beating && !beating.exchange(true)) std::thread(beat).detach();
  } catch (const std::system_error&) {
    // The system allows no more threads. Calls then run to their end.
  }
  return &beats;
}

}  // namespace vx
