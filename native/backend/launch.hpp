// Launching kernels. Each back end defines:
//
//   for_each(exec, n, f)       f(i), one work-item each: a CPU vectorises across them
//   for_each_on_gpu            the same, where only a GPU schedule gets there
//   on_threads(exec, n, f)     f(), on each of n CPU threads; see for_each_task below
//   for_each_team<kRegisters = 0>(exec, n, f)
//                              f(team, i), one sub-group each. Under CUDA, kRegisters limits those
//                              of a lane, so that more teams run at once
//   for_each_group<Shared, kTeams = Team::kSize>(exec, n, f)
//                              f(group, shared, i), one work-group of that many teams each
//   Group                      team, number() of that team, barrier(), add(shared counter, n)
//   Team                       kSize, lane(), ballot(flag), shuffle(value, lane), least(int32),
//                              barrier()
//   atomic_load, _store, _add, _min, _max, _replace: all relaxed
//   prefetch, and prefetch_far to the second cache, which takes more requests at once
//   prefetch_to_write, which also takes the line from any other core that has read it
//   popcount, lowest_bit, round_down, square_root, power
//
// No work-item may wait on another's progress, except at its group's barrier.
#pragma once

#include "backend/executor.hpp"

namespace vx {

// A team of one, so that a CPU thread can run code that is written for teams.
struct Solo {
  static constexpr int kSize = 1;
  VX_FN int lane() const { return 0; }
  VX_FN void barrier() const {}
  VX_FN uint32_t ballot(bool flag) const { return flag; }
  template <class T>
  VX_FN T shuffle(T value, int) const {
    return value;
  }
};

template <class F>
void for_each_task(Executor& exec, Index count, F f);

}  // namespace vx

#if defined(VX_SYCL)
#include "backend/sycl/launch.hpp"
#elif defined(VX_CUDA)
#include "backend/cuda/launch.hpp"
#else
#include "backend/host/launch.hpp"
#endif

namespace vx {

// f(task), one CPU thread each, begun in order; only in a CPU schedule. Between tasks the threads
// stop now and then to hear of Ctrl-C, so a task should take well under a second.
template <class F>
void for_each_task(Executor& exec, Index count, F f) {
  Index begun = 0;
  Index* const next = &begun;
  while (*next < count) {
    const uint32_t beat = exec.pause_if_due();
    uint32_t* const clock = heartbeat();
    on_threads(
        exec, lesser(count - begun, exec.threads()), VX_KERNEL() {
          for (Index task; (task = atomic_add(next, 1)) < count;) {
            f(task);
            if (atomic_load(clock) != beat) break;
          }
        });
  }
}

}  // namespace vx
