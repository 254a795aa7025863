// A clock for kernels on a CPU, since SYCL gives them none: a counter that a thread of its own
// raises five times a second.
#pragma once

#include "backend/portable.hpp"

namespace vx {

uint32_t* heartbeat();

}  // namespace vx
