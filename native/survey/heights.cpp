#include "survey/heights.hpp"

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/sort.hpp"

namespace vx {
namespace detail {

template <class T>
void sort_by_place(Executor& exec, Points<T> points, bool by_height, Row* rows, Index count) {
  constexpr int kWords = sizeof(T) / 4;
  PairSorter sorter(exec, count);
  copy_bytes(exec, sorter.values(), rows, count * sizeof(Row));
  // Stable sorts by the words of z, and last by a hash of x and y. Adding 0 turns -0 into 0.
  for (int word = by_height ? 0 : kWords; word <= kWords; ++word) {
    uint32_t* const keys = sorter.keys();
    const Row* const order = sorter.values();
    for_each_scalar(
        exec, count, VX_KERNEL(Index i) {
          const Point<T> p = points[order[i]];
          const auto bits = [](T value) -> uint64_t { return SharedBox<T>::encode(value + 0); };
          const uint64_t x = bits(p.x), y = bits(p.y);
          uint32_t hash = 0;
          for (const uint64_t part : {x, x >> 32, y, y >> 32})
            hash = mixed_bits(hash + uint32_t(part));
          keys[i] = word < kWords ? uint32_t(bits(p.z) >> 32 * word) : hash;
        });
    sorter.sort(32);
  }
  copy_bytes(exec, rows, sorter.values(), count * sizeof(Row));
}

template <class T>
void gather_places(Executor& exec, Points<T> points, const Row* rows, Index count, T origin_x,
                   T origin_y, T* places, T* z) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = points[rows[i]];
        places[2 * i] = p.x - origin_x + 0;  // no -0, so that one place has one bit pattern
        places[2 * i + 1] = p.y - origin_y + 0;
        if (z) z[i] = p.z;
      });
}

template <class T>
void scatter_heights(Executor& exec, Points<T> points, Indices rows, Index count, const T* levels,
                     bool is_depth, T* heights) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> p = points[rows[i]];
        heights[rows[i]] = !p.finite() ? kNaN<T> : is_depth ? levels[i] - p.z : p.z - levels[i];
      });
}

template <class T>
Index compact_missing(Executor& exec, const T* values, Index count, const uint8_t* wanted,
                      Row* positions) {
  return compact(
      exec, count, positions,
      VX_KERNEL(Index i)->bool { return values[i] != values[i] && (!wanted || wanted[i]); });
}

}  // namespace detail

void order_by_place(Executor& exec, PointArray points, bool by_height, Row* rows, Index count) {
  if (count == 0) return;
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::sort_by_place(exec, points.as<T>(), by_height, rows, count);
  });
}

void split_places(Executor& exec, PointArray points, const Row* rows, Index count, double origin_x,
                  double origin_y, void* places, void* z) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::gather_places(exec, points.as<T>(), rows, count, T(origin_x), T(origin_y),
                          static_cast<T*>(places), static_cast<T*>(z));
  });
}

void subtract_levels(Executor& exec, PointArray points, Indices rows, Index count,
                     const void* levels, int upward, void* heights) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::scatter_heights(exec, points.as<T>(), rows, count, static_cast<const T*>(levels),
                            upward < 0, static_cast<T*>(heights));
  });
}

Index missing_values(Executor& exec, Typed values, Index count, const uint8_t* wanted,
                     Row* positions) {
  return with_real(values.type, [&]<class T>(T) {
    return detail::compact_missing(exec, values.as<T>(), count, wanted, positions);
  });
}

}  // namespace vx
