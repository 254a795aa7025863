#include "backend/host/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>

namespace vx {
namespace {

// One call launches many kernels, with Python between them, and waking a thread takes longer than a
// small kernel does.
constexpr auto kSpin = std::chrono::milliseconds(1);

struct Job {
  void (*run)(const void*);
  const void* kernel;
  Index count;
  std::atomic<Index> next{0};

  void work() {
    while (next.fetch_add(1) < count) run(kernel);
  }
};

class Workers {
 public:
  Workers() {
    try {
      for (int i = 1; i < thread_count(); ++i) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads: those that started, and the caller, do the work.
    }
  }

  // A caller that finds the workers taken runs its job alone.
  void run(Job& job) {
    Job* idle = nullptr;
    if (!job_.compare_exchange_strong(idle, &job)) return job.work();
    ++generation_;
    generation_.notify_all();
    job.work();
    job_ = &closing_;
    while (inside_ > 0) std::this_thread::yield();
    job_ = nullptr;
  }

 private:
  void serve() {
    for (uint32_t seen = 0;;) {
      const auto deadline = std::chrono::steady_clock::now() + kSpin;
      while (generation_ == seen && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
      }
      generation_.wait(seen);
      seen = generation_;
      ++inside_;
      if (Job* job = job_; job && job != &closing_) job->work();
      --inside_;
    }
  }

  std::atomic<Job*> job_{nullptr};
  Job closing_{};  // stands in while the last workers leave a job that is about to go out of scope
  // Each has its own cache line, since idle workers read one while busy ones change the other.
  alignas(128) std::atomic<int> inside_{0};
  alignas(128) std::atomic<uint32_t> generation_{0};
};

// A forked child has none of its parent's threads, so it starts its own.
std::atomic<Workers*> current_workers{nullptr};
std::atomic<bool> workers_started{false};
[[maybe_unused]] const int forget_after_fork = pthread_atfork(nullptr, nullptr, [] {
  current_workers = nullptr;
  workers_started = false;
});

}  // namespace

int thread_count() {
  static const int count = [] {
    const char* setting = std::getenv("VOXLENS_NUM_THREADS");
    if (setting && std::atoi(setting) > 0) return std::atoi(setting);
#if defined(__linux__)
    if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
    return greater(static_cast<int>(std::thread::hardware_concurrency()), 1);
  }();
  return count;
}

void run_tasks(Index count, void (*run)(const void*), const void* kernel) {
  Job job{run, kernel, count};
  if (count <= 1) return job.work();
  if (!workers_started.exchange(true)) current_workers = new Workers;
  Workers* const workers = current_workers;
  workers ? workers->run(job) : job.work();
}

}  // namespace vx
