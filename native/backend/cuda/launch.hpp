#pragma once

#include <cuda/atomic>

#include "backend/cuda/check.hpp"

namespace vx {

inline constexpr bool kHasVendorPrimitives = true;
inline constexpr bool kLimitsRegisters = true;
inline constexpr bool kAlwaysHasDoubles = true;
inline constexpr int kBlock = 128;

struct Team {
  static constexpr int kSize = 32;
  static constexpr unsigned kAll = ~0u;

  VX_DEVICE int lane() const { return threadIdx.x % kSize; }
  VX_DEVICE void barrier() const { __syncwarp(); }
  VX_DEVICE uint32_t ballot(bool flag) const { return __ballot_sync(kAll, flag); }
  template <class T>
  VX_DEVICE T shuffle(T value, int from) const {
    return __shfl_sync(kAll, value, from);
  }
  VX_DEVICE int32_t least(int32_t value) const {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(kAll, value);
#else
    for (int step = kSize / 2; step > 0; step /= 2) {
      value = lesser(value, shuffle(value, lane() ^ step));
    }
    return value;
#endif
  }
};

template <class F>
__global__ void item_kernel(Index count, const __grid_constant__ F f) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) f(i);
}

template <class F>
VX_DEVICE void run_team(Index count, const F& f) {
  const Index i = (Index{blockIdx.x} * blockDim.x + threadIdx.x) / Team::kSize;
  if (i < count) f(Team{}, i);
}

template <class F>
__global__ void team_kernel(Index count, const __grid_constant__ F f) {
  run_team(count, f);
}

template <int kRegisters, class F>
__global__ __maxnreg__(kRegisters) void lean_team_kernel(Index count, const __grid_constant__ F f) {
  run_team(count, f);
}

template <class F>
void for_each(Executor& exec, Index count, F f) {
  if (count <= 0) return;
  const auto stream = static_cast<cudaStream_t>(exec.queue());
  item_kernel<<<ceil_div(count, 2 * kBlock), 2 * kBlock, 0, stream>>>(count, f);
  check(cudaGetLastError());
}

template <class F>
void for_each_on_gpu(Executor& exec, Index count, F f) {
  for_each(exec, count, f);
}

template <int kRegisters = 0, class F>
void for_each_team(Executor& exec, Index count, F f) {
  if (count <= 0) return;
  const auto stream = static_cast<cudaStream_t>(exec.queue());
  if constexpr (kRegisters > 0) {
    constexpr int kTeams = 2;  // few, since a block holds its registers until the slowest is done
    lean_team_kernel<kRegisters>
        <<<ceil_div(count, kTeams), kTeams * Team::kSize, 0, stream>>>(count, f);
  } else {
    team_kernel<<<ceil_div(count * Team::kSize, kBlock), kBlock, 0, stream>>>(count, f);
  }
  check(cudaGetLastError());
}

struct Group {
  Team team;

  VX_DEVICE int number() const { return threadIdx.x / Team::kSize; }
  VX_DEVICE void barrier() const { __syncthreads(); }
  VX_DEVICE uint32_t add(uint32_t& counter, uint32_t n) const { return atomicAdd(&counter, n); }
};

template <class Shared, int kItems, class F>
__global__ __launch_bounds__(kItems,
                             kItems < 1024 ? 2 : 1) void group_kernel(const __grid_constant__ F f) {
  __shared__ Shared shared;
  f(Group{}, shared, Index{blockIdx.x});
}

template <class Shared, int kTeams = Team::kSize, class F>
void for_each_group(Executor& exec, Index count, F f) {
  if (count <= 0) return;
  constexpr int kItems = kTeams * Team::kSize;
  group_kernel<Shared, kItems><<<count, kItems, 0, static_cast<cudaStream_t>(exec.queue())>>>(f);
  check(cudaGetLastError());
}

template <class F>
void on_threads(Executor&, Index, F) {
  throw std::logic_error("the CUDA build has no CPU schedule");
}

template <class T>
VX_DEVICE auto relaxed(T* at) {
  return cuda::atomic_ref<T, cuda::thread_scope_device>(*at);
}

template <class T>
VX_DEVICE T atomic_load(T* at) {
  return relaxed(at).load(cuda::memory_order_relaxed);
}

template <class T>
VX_DEVICE void atomic_store(T* at, std::type_identity_t<T> value) {
  relaxed(at).store(value, cuda::memory_order_relaxed);
}

// The intrinsic, since it becomes a fire-and-forget reduction where the result is unused.
template <class T>
VX_DEVICE T atomic_add(T* at, std::type_identity_t<T> value) {
  if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(at), value);
  } else {
    return atomicAdd(at, value);
  }
}

template <class T>
VX_DEVICE T atomic_min(T* at, std::type_identity_t<T> value) {
  return relaxed(at).fetch_min(value, cuda::memory_order_relaxed);
}

template <class T>
VX_DEVICE T atomic_max(T* at, std::type_identity_t<T> value) {
  return relaxed(at).fetch_max(value, cuda::memory_order_relaxed);
}

// Compare-and-swap. Returns what was there.
template <class T>
VX_DEVICE T atomic_replace(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  relaxed(at).compare_exchange_strong(expected, value, cuda::memory_order_relaxed);
  return expected;
}

VX_FN void prefetch(const void*) {}
VX_FN void prefetch_far(const void*) {}
VX_FN void prefetch_to_write(const void*) {}
VX_DEVICE int popcount(uint32_t bits) { return __popc(bits); }
VX_DEVICE int lowest_bit(uint32_t bits) { return __ffs(bits) - 1; }

template <class T>
VX_FN T round_down(T x) {
  return floor(x);
}

template <class T>
VX_FN T square_root(T x) {
  return sqrt(x);
}

template <class T>
VX_FN T power(T x, T exponent) {
  return pow(x, exponent);
}

}  // namespace vx
