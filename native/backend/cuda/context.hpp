// Makes a GPU current for a while, and then leaves the thread as it was. cudaSetDevice cannot do
// that: going back to GPU 0, where every thread starts, would open a context there.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <mutex>
#include <stdexcept>
#include <string>

#include "backend/memory_pool.hpp"

namespace vx {

// Looked up rather than linked, so that the module loads where there is no driver.
struct DriverApi {
  static const DriverApi& get() {
    static const DriverApi api;
    return api;
  }

  void check(CUresult status) const {
    if (status == CUDA_SUCCESS) return;
    const char* text = nullptr;
    error_string(status, &text);
    const std::string message = std::string("CUDA: ") + (text ? text : "unknown error");
    if (status == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(message);
    throw std::runtime_error(message);
  }

  template <class Function>
  static Function* find(const char* name) {
    void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    void* const address = library ? dlsym(library, name) : nullptr;
    if (!address) throw std::runtime_error(std::string("CUDA: the driver lacks ") + name);
    return reinterpret_cast<Function*>(address);
  }

  decltype(cuGetErrorString)* error_string = find<decltype(cuGetErrorString)>("cuGetErrorString");
  decltype(cuDeviceGet)* device = find<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(cuDevicePrimaryCtxRetain)* retain =
      find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(cuCtxPushCurrent)* push = find<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2");
  decltype(cuCtxPopCurrent)* pop = find<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2");
};

// The context that all libraries in the process share. It is opened on first use.
class PrimaryContext {
 public:
  explicit PrimaryContext(int ordinal) : ordinal_(ordinal) {}

  void push() const { api_.check(api_.push(opened())); }
  void pop() const noexcept {
    CUcontext popped;
    api_.pop(&popped);
  }

 private:
  CUcontext opened() const {
    const std::lock_guard lock(mutex_);
    if (!context_) {
      CUdevice device;
      CUcontext retained;
      api_.check(api_.device(&device, ordinal_));
      api_.check(api_.retain(&retained, device));
      context_ = retained;
    }
    return context_;
  }

  const DriverApi& api_ = DriverApi::get();
  int ordinal_;
  mutable std::mutex mutex_;
  mutable CUcontext context_ = nullptr;
};

}  // namespace vx
