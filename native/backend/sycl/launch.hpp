#pragma once

#include <sycl/sycl.hpp>

namespace vx {

inline constexpr bool kHasVendorPrimitives = false;
inline constexpr bool kLimitsRegisters = false;
inline constexpr bool kAlwaysHasDoubles = false;

// Every Intel GPU, and the CPU device, has sub-groups of 16.
struct Team {
  static constexpr int kSize = 16;
  sycl::sub_group group;

  int lane() const { return static_cast<int>(group.get_local_linear_id()); }
  void barrier() const { sycl::group_barrier(group); }
  uint32_t ballot(bool flag) const {
    return sycl::reduce_over_group(group, uint32_t{flag} << lane(), sycl::plus<uint32_t>());
  }
  template <class T>
  T shuffle(T value, int from) const {
    return sycl::select_from_group(group, value, from);
  }
  int32_t least(int32_t value) const {
    return sycl::reduce_over_group(group, value, sycl::minimum<int32_t>());
  }
};

// The compiler reads each file three times: for SPIR-V, for x86 and for the host. Each pass leaves
// out the code that would never run from it, which saves over half of the build's time.
//
// The driver can still compile a GPU's kernel for the CPU, from its SPIR-V, when it is first
// launched. Tests launch them all, so VX_GPU_SCHEDULE_ON_CPU does that ahead of time.
#if !defined(__SYCL_DEVICE_ONLY__)
inline constexpr bool kIsDevicePass = false, kIsCpuPass = false;
#else
inline constexpr bool kIsDevicePass = true, kIsCpuPass = __SYCL_TARGET_INTEL_X86_64__;
#endif
#if defined(VX_GPU_SCHEDULE_ON_CPU)
inline constexpr bool kEmitsGpuKernels = true;
#else
inline constexpr bool kEmitsGpuKernels = !kIsCpuPass;
#endif

template <bool kIsWanted, class F, class... Arguments>
VX_FN void call_if(const F& f, Arguments&&... arguments) {
  if constexpr (kIsWanted) f(arguments...);
}

// A work-item's id has to fit in an int, so a longer range takes several launches.
template <class Submit>
void launch_in_slices(Executor& exec, Index items, Index group, Submit submit) {
  constexpr Index kSlice = Index{1} << 30;
  sycl::queue& queue = *static_cast<sycl::queue*>(exec.queue());
  for (Index first = 0; first < items; first += kSlice) {
    exec.pause_if_due();
    const size_t padded = ceil_div(lesser(items - first, kSlice), group) * group;
    submit(queue, sycl::nd_range<1>(padded, group), first);
    // A CPU schedule shares its memory with the calling thread.
    if (exec.cpu_schedule()) queue.wait_and_throw();
  }
}

template <class F>
void for_each(Executor& exec, Index count, F f) {
  const Index group = exec.on_cpu() && count > 16384 ? 2048 : 128;
  launch_in_slices(exec, count, group, [&](sycl::queue& queue, auto range, Index first) {
    queue.parallel_for(range, [=](sycl::nd_item<1> item) {
      const Index i = first + item.get_global_id(0);
      if (i < count) call_if<kIsDevicePass>(f, i);
    });
  });
}

template <class F>
void for_each_on_gpu(Executor& exec, Index count, F f) {
  if constexpr (kEmitsGpuKernels) for_each(exec, count, f);
}

// Intel's CPU compiler also vectorises a kernel across work-items when a group has only one. Those
// versions never run, and take five times as long to compile as the kernel does. No attribute turns
// them off, but the compiler gives up on a kernel that has a trap.
VX_FN void keep_scalar([[maybe_unused]] sycl::nd_item<1> item) {
#if defined(__SYCL_DEVICE_ONLY__) && __SYCL_TARGET_INTEL_X86_64__
  if (item.get_group_range(0) == 0) {
    asm volatile("ud2");
    __builtin_unreachable();
  }
#endif
}

template <class F>
void on_threads(Executor& exec, Index count, F f) {
  launch_in_slices(exec, count, 1, [&](sycl::queue& queue, auto range, Index) {
    queue.parallel_for(range, [=](sycl::nd_item<1> item) [[sycl::reqd_work_group_size(1)]] {
      keep_scalar(item);
      call_if<kIsCpuPass>(f);
    });
  });
}

template <int kRegisters = 0, class F>
void for_each_team(Executor& exec, Index count, F f) {
  if constexpr (kEmitsGpuKernels) {
    const Index items = count * Team::kSize;
    launch_in_slices(exec, items, Team::kSize, [&](sycl::queue& queue, auto range, Index first) {
      queue.parallel_for(range,
                         [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(Team::kSize)]] {
                           const Index team = first / Team::kSize + item.get_group(0);
                           call_if<kIsDevicePass>(f, Team{item.get_sub_group()}, team);
                         });
    });
  }
}

struct Group {
  Team team;
  sycl::group<1> group;

  int number() const { return static_cast<int>(team.group.get_group_linear_id()); }
  void barrier() const { sycl::group_barrier(group); }
  uint32_t add(uint32_t& counter, uint32_t n) const {
    return sycl::atomic_ref<uint32_t, sycl::memory_order::relaxed, sycl::memory_scope::work_group,
                            sycl::access::address_space::local_space>(counter)
        .fetch_add(n);
  }
};

template <class Shared, int kTeams = Team::kSize, class F>
void for_each_group(Executor& exec, Index count, F f) {
  if constexpr (kEmitsGpuKernels) {
    constexpr int kItems = kTeams * Team::kSize;
    launch_in_slices(
        exec, count * kItems, kItems, [&](sycl::queue& queue, auto range, Index first) {
          queue.parallel_for(
              range, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(Team::kSize)]] {
                const Group group{{item.get_sub_group()}, item.get_group()};
                Shared& shared =
                    *sycl::ext::oneapi::group_local_memory_for_overwrite<Shared>(group.group);
                const Index number = first / kItems + static_cast<Index>(item.get_group(0));
                call_if<kIsDevicePass>(f, group, shared, number);
              });
        });
  }
}

template <class T>
VX_FN auto relaxed(T* at) {
  return sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device,
                          sycl::access::address_space::global_space>(*at);
}

// On x86 an aligned load is atomic as it stands, and the CPU driver's costs more.
template <class T>
VX_FN T atomic_load(T* at) {
#if defined(__SYCL_DEVICE_ONLY__) && __SYCL_TARGET_INTEL_X86_64__
  return *static_cast<volatile T*>(at);
#else
  return relaxed(at).load();
#endif
}

template <class T>
VX_FN void atomic_store(T* at, std::type_identity_t<T> value) {
  relaxed(at).store(value);
}

template <class T>
VX_FN T atomic_add(T* at, std::type_identity_t<T> value) {
  return relaxed(at).fetch_add(value);
}

template <class T>
VX_FN T atomic_min(T* at, std::type_identity_t<T> value) {
  return relaxed(at).fetch_min(value);
}

template <class T>
VX_FN T atomic_max(T* at, std::type_identity_t<T> value) {
  return relaxed(at).fetch_max(value);
}

// Compare-and-swap. Returns what was there.
template <class T>
VX_FN T atomic_replace(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  relaxed(at).compare_exchange_strong(expected, value);
  return expected;
}

// SYCL's own prefetch becomes a call into the CPU driver, which costs as much as a probe.
VX_FN void prefetch([[maybe_unused]] const void* at) {
#if defined(__SYCL_DEVICE_ONLY__) && __SYCL_TARGET_INTEL_X86_64__
  asm volatile("prefetcht0 (%0)" : : "r"(reinterpret_cast<uintptr_t>(at)));
#endif
}

VX_FN void prefetch_far([[maybe_unused]] const void* at) {
#if defined(__SYCL_DEVICE_ONLY__) && __SYCL_TARGET_INTEL_X86_64__
  asm volatile("prefetcht1 (%0)" : : "r"(reinterpret_cast<uintptr_t>(at)));
#endif
}

VX_FN void prefetch_to_write([[maybe_unused]] const void* at) {
#if defined(__SYCL_DEVICE_ONLY__) && __SYCL_TARGET_INTEL_X86_64__
  asm volatile("prefetchw (%0)" : : "r"(reinterpret_cast<uintptr_t>(at)));
#endif
}

VX_FN int popcount(uint32_t bits) { return sycl::popcount(bits); }
VX_FN int lowest_bit(uint32_t bits) { return sycl::ctz(bits); }

template <class T>
VX_FN T round_down(T x) {
  return sycl::floor(x);
}

template <class T>
VX_FN T square_root(T x) {
  return sycl::sqrt(x);
}

template <class T>
VX_FN T power(T x, T exponent) {
  return sycl::pow(x, exponent);
}

}  // namespace vx
