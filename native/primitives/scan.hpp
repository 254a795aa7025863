#pragma once

#include "backend/executor.hpp"

namespace vx {

// In place. To get the total too, scan one value more than there are.
template <class T>
void exclusive_scan(Executor& exec, T* values, Index count);

}  // namespace vx
