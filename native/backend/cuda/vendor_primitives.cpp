#include "backend/vendor_primitives.hpp"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "backend/cuda/check.hpp"

namespace vx::vendor {
namespace {

// CUB's functions first say how much storage they want, and run when given it.
template <class Call>
void with_storage(Executor& exec, Call call) {
  const auto stream = static_cast<cudaStream_t>(exec.queue());
  size_t bytes = 0;
  check(call(nullptr, bytes, stream));
  const Scratch<uint8_t> storage(exec, bytes + 1);
  check(call(storage.get(), bytes, stream));
}

}  // namespace

bool sort_pairs(Executor& exec, Index count, int bits, uint32_t* keys, Row* values,
                uint32_t* spare_keys, Row* spare_values) {
  cub::DoubleBuffer<uint32_t> both_keys(keys, spare_keys);
  cub::DoubleBuffer<Row> both_values(values, spare_values);
  with_storage(exec, [&](void* storage, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, both_keys, both_values,
                                           static_cast<uint32_t>(count), 0, bits, stream);
  });
  return both_keys.Current() == spare_keys;
}

template <class T>
void exclusive_scan(Executor& exec, T* values, Index count) {
  with_storage(exec, [&](void* storage, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::ExclusiveSum(storage, bytes, values, static_cast<uint32_t>(count),
                                         stream);
  });
}

template void exclusive_scan(Executor&, Index*, Index);
template void exclusive_scan(Executor&, Row*, Index);

}  // namespace vx::vendor
