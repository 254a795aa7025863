// Which sites lie in each window of a convolution.
#include <numeric>

#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "voxel/convolution.hpp"
#include "voxel/keep_first.hpp"

namespace vx {
namespace detail {

// The windows of all outputs, axis by axis.
struct Windows {
  struct Axis {
    int size, stride, padding, dilation;
    int period;  // of the offsets that can reach one position from a whole stride
    int slots, outputs;
  };
  Axis axes[3];
  int dims, slots = 1;

  Windows(int dimensions, const Window& window, const Coverage& coverage)
      : axes{}, dims(dimensions) {
    for (int a = 0; a < dims; ++a) {
      const int stride = window.stride[a], dilation = window.dilation[a];
      axes[a] = {window.size[a],
                 stride,
                 window.padding[a],
                 dilation,
                 stride / std::gcd(stride, dilation),
                 coverage.slots[a],
                 coverage.output_shape[a]};
      slots *= coverage.slots[a];
    }
  }

  // Writes the output in one of a site's slots, and returns the offset at which it reads the site.
  // Returns -1 if the slot is empty.
  VX_FN int cover(const int32_t* site, int slot, int32_t* output) const {
    int offset = 0, offsets = 1;
    output[0] = site[0];
    for (int a = dims - 1; a >= 0; --a) {
      const Axis axis = axes[a];
      const int padded = site[1 + a] + axis.padding;
      int first = 0;
      while (first < axis.size && (padded - first * axis.dilation) % axis.stride != 0) ++first;
      const int k = first + slot % axis.slots * axis.period;
      if (k >= axis.size) return -1;
      const int position = (padded - k * axis.dilation) / axis.stride;
      if (position < 0 || position >= axis.outputs) return -1;
      output[1 + a] = position;
      offset += k * offsets;
      offsets *= axis.size;
      slot /= axis.slots;
    }
    return offset;
  }
};

inline KeyFormat format_of(Sites sites) {
  return {1 + sites.dims, sizeof(int32_t), HashKind::kDefault};
}

}  // namespace detail

Index first_site_outside(Executor& exec, Sites sites, std::array<int64_t, 4> bounds) {
  const Scratch<Row> memory(exec, 1);
  auto* const first = reinterpret_cast<uint32_t*>(memory.get());
  fill_bytes(exec, first, 0xff, sizeof *first);
  const int64_t limits[4] = {bounds[0], bounds[1], bounds[2], bounds[3]};
  for_each_scalar(
      exec, sites.count, VX_KERNEL(Index row) {
        const int32_t* const site = sites.data + row * (1 + sites.dims);
        bool outside = false;
        VX_UNROLL for (int c = 0; c < 4; ++c) {
          if (c <= sites.dims) outside |= site[c] < 0 || site[c] >= limits[c];
        }
        if (outside) atomic_min(first, uint32_t(row));
      });
  return exec.read(memory.get());
}

Index number_sites(Executor& exec, Sites sites, Row* numbers, Row* firsts) {
  fill_bytes(exec, numbers, 0xff, sites.count * sizeof(Row));
  return number_distinct(exec, detail::format_of(sites), sites.data, sites.count, sites.count,
                         numbers, firsts);
}

bool submanifold_map(Executor& exec, Sites sites, Window window, NeighborMap map) {
  const int columns = 1 + sites.dims;
  const Index in_sites = sites.count * columns;
  const detail::Windows shape(sites.dims, window, {});
  // One launch writes both the sites as keys and, after them, the offsets.
  const Scratch<int64_t> memory(exec, in_sites + map.offsets * columns);
  int64_t* const keys = memory.get();
  for_each_scalar(
      exec, in_sites + map.offsets, VX_KERNEL(Index i) {
        if (i < in_sites) {
          keys[i] = sites.data[i];
          return;
        }
        int number = int(i - in_sites);
        int64_t* const offset = keys + in_sites + Index{number} * columns;
        offset[0] = 0;
        for (int a = sites.dims - 1; a >= 0; --a) {
          const detail::Windows::Axis axis = shape.axes[a];
          offset[1 + a] = number % axis.size * axis.dilation - axis.padding;
          number /= axis.size;
        }
      });
  int reach = 0;
  for (int a = 0; a < sites.dims; ++a) reach = greater(reach, window.padding[a]);
  return adjacent_voxels(exec, {keys, sites.count, columns},
                         {keys + in_sites, map.offsets, columns}, sites.dims, reach, map);
}

Index number_windows(Executor& exec, Sites sites, Window window, Coverage coverage) {
  const detail::Windows shape(sites.dims, window, coverage);
  const int columns = 1 + sites.dims;
  int32_t* const outputs = coverage.outputs;
  Row* const numbers = coverage.numbers;
  for_each_cell(
      exec, sites.count, shape.slots, VX_KERNEL(Index row, Index slot) {
        const Index i = row * shape.slots + slot;
        int32_t output[4] = {};
        const bool covered = shape.cover(sites.data + row * columns, int(slot), output) >= 0;
        for (int c = 0; c < columns; ++c) outputs[i * columns + c] = output[c];
        numbers[i] = covered ? kNoRow : kLastRow;
      });
  const Index count = sites.count * shape.slots;
  return number_distinct(exec, detail::format_of(sites), outputs, count, count, numbers,
                         coverage.firsts);
}

bool link_windows(Executor& exec, Sites sites, Window window, Coverage coverage, NeighborMap map,
                  NeighborMap reverse) {
  const detail::Windows shape(sites.dims, window, coverage);
  const Row* const numbers = coverage.numbers;
  const Scratch<Row> flag(exec, 1);
  Row* const repeated = flag.get();
  fill_bytes(exec, repeated, 0xff, sizeof(Row));
  for (const NeighborMap& each : {map, reverse}) {
    fill_bytes(exec, each.entries, 0xff, each.rows * each.offsets * sizeof(Row));
  }
  for_each_cell(
      exec, sites.count, shape.slots, VX_KERNEL(Index row, Index slot) {
        const Row number = numbers[row * shape.slots + slot];
        if (number == kNoRow) return;
        int32_t output[4];
        const int offset = shape.cover(sites.data + row * (1 + sites.dims), int(slot), output);
        keep_first(map.at(number, offset), row, repeated);
        reverse.at(row, map.offsets - 1 - offset) = number;
      });
  return exec.read(repeated) != kNoRow;
}

}  // namespace vx
