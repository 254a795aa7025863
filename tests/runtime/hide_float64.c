// Preloaded, this makes every OpenCL device deny having doubles. The SYCL runtime then refuses a
// kernel that needs them, as it does on an Arc or Iris Xe GPU.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#define CL_DEVICE_EXTENSIONS 0x1030
#define CL_DEVICE_DOUBLE_FP_CONFIG 0x1032

typedef int32_t Query(void* device, uint32_t what, size_t room, void* answer, size_t* length);

int32_t clGetDeviceInfo(void* device, uint32_t what, size_t room, void* answer, size_t* length) {
  Query* const truthful = (Query*)dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), __func__);
  const int32_t error = truthful(device, what, room, answer, length);
  if (error == 0 && answer != NULL) {
    if (what == CL_DEVICE_DOUBLE_FP_CONFIG) {
      *(uint64_t*)answer = 0;
    } else if (what == CL_DEVICE_EXTENSIONS) {
      const char name[] = "cl_khr_fp64";
      for (char* found = strstr(answer, name); found; found = strstr(found, name)) {
        memset(found, ' ', strlen(name));
      }
    }
  }
  return error;
}
