#pragma once

#include "backend/executor.hpp"

namespace vx {

// In place. To get the total too, scan one value more than there are.
void exclusive_scan(Executor& exec, Index* values, Index count);

}  // namespace vx
