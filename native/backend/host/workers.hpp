// The host build's threads. Not OpenMP, whose GNU runtime hangs in a forked child.
#pragma once

#include "backend/portable.hpp"

namespace vx {

// The cores that this process may use, or VOXLENS_NUM_THREADS.
int thread_count();

// Calls run(kernel) `count` times, on as many threads as are free, and returns when all are done.
void run_tasks(Index count, void (*run)(const void* kernel), const void* kernel);

}  // namespace vx
