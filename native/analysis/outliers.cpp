// The steps of statistical outlier removal that come before and after the clouds' statistics.
#include "analysis/analysis.hpp"
#include "primitives/loops.hpp"
#include "primitives/roles.hpp"

namespace vx {
namespace detail {

template <class T>
void copy_usable(Executor& exec, Points<T> points, Index count, const uint8_t* roles, int dims,
                 T* out) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const bool usable = (roles[i] & kUsableRole) != 0;
        const Point<T> p = points[i];
        out[i * dims] = usable ? p.x : kNaN<T>;
        out[i * dims + 1] = usable ? p.y : kNaN<T>;
        if (dims == 3) out[i * dims + 2] = usable ? p.z : kNaN<T>;
      });
}

template <class T>
void set_apart_non_finite(Executor& exec, const T* values, Index count, Row apart, Row* clouds) {
  for_each(
      exec, count, VX_KERNEL(Index i) { clouds[i] = is_finite(values[i]) ? clouds[i] : apart; });
}

template <class T>
void flag_beyond(Executor& exec, const T* values, Index count, const Row* clouds, const T* means,
                 const T* spreads, const Row* sizes, T sigmas, uint8_t* flags) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        if (!is_finite(values[i])) return void(flags[i] = true);
        const Row cloud = clouds[i];
        const T to_sample = square_root(T(sizes[cloud]) / T(greater(sizes[cloud] - 1, 1)));
        flags[i] = values[i] - means[cloud] > sigmas * spreads[cloud] * to_sample;
      });
}

}  // namespace detail

void usable_points(Executor& exec, PointArray points, const uint8_t* roles, int dims, void* out) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::copy_usable(exec, points.as<T>(), points.batch.rows, roles, dims, static_cast<T*>(out));
  });
}

void group_finite(Executor& exec, Typed values, Splits batch, Row* clouds) {
  number_clouds(exec, batch, clouds);
  with_real(values.type, [&]<class T>(T) {
    detail::set_apart_non_finite(exec, values.as<T>(), batch.rows, Row(batch.clouds), clouds);
  });
}

void flag_outliers(Executor& exec, Typed values, Index count, const Row* clouds, const void* means,
                   const void* spreads, const Row* sizes, double sigmas, uint8_t* flags) {
  with_real(values.type, [&]<class T>(T) {
    detail::flag_beyond(exec, values.as<T>(), count, clouds, static_cast<const T*>(means),
                        static_cast<const T*>(spreads), sizes, T(sigmas), flags);
  });
}

}  // namespace vx
