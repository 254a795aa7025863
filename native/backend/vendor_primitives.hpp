// Sort and scan from the vendor's library. Defined where kHasVendorPrimitives is true.
#pragma once

#include "backend/executor.hpp"

namespace vx::vendor {

// Stable. Returns whether the result is in the spare arrays.
bool sort_pairs(Executor& exec, Index count, int bits, uint32_t* keys, Row* values,
                uint32_t* spare_keys, Row* spare_values);

template <class T>
void exclusive_scan(Executor& exec, T* values, Index count);

}  // namespace vx::vendor
