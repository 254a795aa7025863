// The host build's threads. Not OpenMP, whose GNU runtime hangs in a forked child.
#pragma once

#include "backend/portable.hpp"

namespace vx {

// The cores that this process may use, or VOXLENS_NUM_THREADS.
int thread_count();

// Calls run(kernel, task) for each task in [0, count), and returns when all are done.
void run_tasks(Index count, void (*run)(const void* kernel, Index task), const void* kernel);

}  // namespace vx
