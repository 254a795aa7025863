#pragma once

#include <bit>
#include <cmath>

#include "backend/host/workers.hpp"

namespace vx {

inline constexpr bool kHasVendorPrimitives = false;
inline constexpr bool kLimitsRegisters = false;
inline constexpr bool kAlwaysHasDoubles = true;

using Team = Solo;

template <class F>
void on_threads(Executor&, Index count, F f) {
  struct Task {
    // Works on a copy, which the compiler knows that the kernel's stores cannot alias.
    [[gnu::flatten]] static void run(const void* kernel) {
      const F own = *static_cast<const F*>(kernel);
      own();
    }
  };
  run_tasks(count, &Task::run, &f);
}

template <class F>
void for_each(Executor& exec, Index count, F f) {
  const Index step = greater(lesser(count / (8 * exec.threads()), 16384), 2048);
  for_each_task(exec, ceil_div(count, step), [=](Index task) {
    const Index end = lesser(count, (task + 1) * step);
    // Items are independent, and none writes to this copy. Told both, GCC vectorises a stencil.
    const F own = f;
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (Index i = task * step; i < end; ++i) own(i);
  });
}

template <class F>
void for_each_on_gpu(Executor& exec, Index count, F f) {
  for_each(exec, count, f);
}

template <int kRegisters = 0, class F>
void for_each_team(Executor& exec, Index count, F f) {
  for_each_task(exec, count, [=](Index i) { f(Team{}, i); });
}

struct Group {
  Team team;
  int number() const { return 0; }
  void barrier() const {}
  uint32_t add(uint32_t& counter, uint32_t n) const { return std::exchange(counter, counter + n); }
};

template <class Shared, int kTeams = 1, class F>
void for_each_group(Executor& exec, Index count, F f) {
  for_each_task(exec, count, [=](Index i) {
    Shared shared;
    f(Group{}, shared, i);
  });
}

template <class T>
VX_FN T atomic_load(T* at) {
  T value;
  __atomic_load(at, &value, __ATOMIC_RELAXED);
  return value;
}

template <class T>
VX_FN void atomic_store(T* at, std::type_identity_t<T> value) {
  __atomic_store(at, &value, __ATOMIC_RELAXED);
}

// Compare-and-swap. Returns what was there.
template <class T>
VX_FN T atomic_replace(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  __atomic_compare_exchange(at, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

template <class T, class Change>
VX_FN T atomic_update(T* at, Change change) {
  for (T seen = atomic_load(at);;) {
    T value = change(seen);
    if (__atomic_compare_exchange(at, &seen, &value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return seen;
    }
  }
}

template <class T>
VX_FN T atomic_add(T* at, std::type_identity_t<T> value) {
  if constexpr (std::is_integral_v<T>) {
    return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
  } else {
    return atomic_update(at, [=](T seen) { return seen + value; });
  }
}

template <class T>
VX_FN T atomic_min(T* at, std::type_identity_t<T> value) {
  return atomic_update(at, [=](T seen) { return lesser(seen, value); });
}

template <class T>
VX_FN T atomic_max(T* at, std::type_identity_t<T> value) {
  return atomic_update(at, [=](T seen) { return greater(seen, value); });
}

// Without a side effect, GCC deletes every call to a function that only prefetches.
VX_FN void prefetch(const void* at) {
  __builtin_prefetch(at);
  asm volatile("");
}

VX_FN void prefetch_far(const void* at) {
  __builtin_prefetch(at, 0, 2);
  asm volatile("");
}

VX_FN void prefetch_to_write(const void* at) {
#if defined(__AVX2__)
  asm volatile("prefetchw (%0)" : : "r"(at));  // which x86-64-v3 does not let the compiler choose
#else
  prefetch(at);
#endif
}

VX_FN int popcount(uint32_t bits) { return std::popcount(bits); }
VX_FN int lowest_bit(uint32_t bits) { return std::countr_zero(bits); }

template <class T>
VX_FN T round_down(T x) {
  return std::floor(x);
}

template <class T>
VX_FN T square_root(T x) {
  return std::sqrt(x);
}

template <class T>
VX_FN T power(T x, T exponent) {
  return std::pow(x, exponent);
}

}  // namespace vx
