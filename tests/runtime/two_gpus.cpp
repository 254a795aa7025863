// Stands in for CUDA's driver and runtime on a machine with two GPUs, and prints each context that
// is opened. As NVIDIA documents from CUDA 12 on, cudaSetDevice opens one, and so does any other
// work in a thread that has none.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <vector>

namespace {

bool is_open[2];
thread_local std::vector<bool*> stack;

bool* opened(int ordinal) {
  if (!is_open[ordinal]) std::printf("context on %d\n", ordinal);
  is_open[ordinal] = true;
  return is_open + ordinal;
}

int current() { return stack.empty() ? 0 : static_cast<int>(stack.back() - is_open); }

cudaError_t work() { return cudaSetDevice(current()); }

cudaError_t work(const char* name) {
  work();
  std::printf("%s on %d\n", name, current());
  return cudaSuccess;
}

}  // namespace

extern "C" {

CUresult cuGetErrorString(CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = reinterpret_cast<CUcontext>(opened(device));
  return CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  stack.push_back(reinterpret_cast<bool*>(context));
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext*) {
  stack.pop_back();
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = current();
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int ordinal) {
  if (!stack.empty()) stack.pop_back();
  stack.push_back(opened(ordinal));
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  return cudaSuccess;
}
cudaError_t cudaMalloc(void**, size_t) { return work("allocate"); }
cudaError_t cudaFree(void*) { return work("free"); }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return work("fill"); }
cudaError_t cudaDeviceSynchronize() { return work("wait"); }
cudaError_t cudaMallocHost(void**, size_t) { return work(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return work(); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return work(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return work(); }

// What nvcc has a program call as it starts and ends.
void* __cudaRegisterFatBinary() { return nullptr; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaRegisterFunction() {}
void __cudaUnregisterFatBinary() {}
}
