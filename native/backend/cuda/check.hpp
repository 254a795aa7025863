#pragma once

#include <cuda_runtime.h>

#include <stdexcept>

#include "backend/memory_pool.hpp"

namespace vx {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  const std::string message = std::string("CUDA: ") + cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace vx
