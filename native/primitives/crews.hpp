// Tasks whose inner loop takes many items at once: a vector of them on a CPU thread, and on a GPU
// one for each lane of a team.
#pragma once

#include "backend/lanes.hpp"
#include "primitives/loops.hpp"

namespace vx {

// job.run<N>(crew, task), where each lane of the crew takes N items at once. A CPU thread is given
// at least `least` tasks in a row.
template <class Job>
void for_each_crew(Executor& exec, Index tasks, Index least, Job job) {
  if (exec.cpu_schedule()) {
    return for_each_chunk(
        exec, tasks, chunk_length(exec, tasks, least), VX_KERNEL(Index begin, Index end) {
          for (Index task = begin; task < end; ++task) job.template run<kCpuLanes>(Solo{}, task);
        });
  }
  for_each_team(exec, tasks, VX_KERNEL(Team team, Index task) { job.template run<1>(team, task); });
}

// The sum over all of a crew's values, in a fixed order. Every lane gets it.
template <class Crew, class T, int N>
VX_DEVICE T crew_sum(Crew crew, const Lanes<T, N>& values) {
  T each[N], total = 0;
  values.store(each);
  VX_UNROLL for (int i = 0; i < N; ++i) total += each[i];
  return team_sum(crew, total);
}

}  // namespace vx
