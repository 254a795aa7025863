// Casts rays through a scan's voxels, looking each up in a voxlens table. cast_rays.py runs it.
//
// The same file builds as SYCL (icpx -fsycl), as CUDA (nvcc -x cu) and as plain C++.
#include <voxlens/lookup.hpp>

#if defined(SYCL_LANGUAGE_VERSION)
#include <sycl/sycl.hpp>
#endif

struct Rays {
  voxlens::Lookup table;
  const float* lines;  // six numbers a ray: where it starts, in voxels, and its direction
  int32_t most_steps;
  int32_t* hits;  // the row of the first voxel that each meets

  // Amanatides and Woo's walk: always across the border that comes next.
  VOXLENS_FN void operator()(int64_t ray) const {
    const float *start = lines + 6 * ray, *direction = start + 3;
    int64_t voxel[3];
    for (int axis = 0; axis < 3; ++axis) {
      voxel[axis] = static_cast<int64_t>(start[axis]);
      voxel[axis] -= static_cast<float>(voxel[axis]) > start[axis];
    }
    int32_t row = voxlens::kAbsent;
    for (int32_t step = 0; step < most_steps; ++step) {
      if ((row = table.find(voxel)) != voxlens::kAbsent) break;
      int next = 0;
      float soonest = 1e30f;
      for (int axis = 0; axis < 3; ++axis) {
        const float border = static_cast<float>(voxel[axis] + (direction[axis] > 0));
        const float when = direction[axis] == 0 ? 1e30f : (border - start[axis]) / direction[axis];
        if (when < soonest) soonest = when, next = axis;
      }
      voxel[next] += direction[next] > 0 ? 1 : -1;
    }
    hits[ray] = row;
  }
};

#if defined(__CUDACC__)
__global__ void cast_kernel(Rays rays, int64_t count) {
  const int64_t ray = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (ray < count) rays(ray);
}
#endif

extern "C" void cast_rays([[maybe_unused]] void* queue, const voxlens::TableView* view,
                          const float* lines, int64_t count, int32_t most_steps, int32_t* hits) {
  const Rays rays{voxlens::Lookup(*view), lines, most_steps, hits};
#if defined(SYCL_LANGUAGE_VERSION)
  static_cast<sycl::queue*>(queue)->parallel_for(count, [=](sycl::id<1> ray) { rays(ray); }).wait();
#elif defined(__CUDACC__)
  cast_kernel<<<(count + 255) / 256, 256>>>(rays, count);
  cudaDeviceSynchronize();
#else
  for (int64_t ray = 0; ray < count; ++ray) rays(ray);
#endif
}
