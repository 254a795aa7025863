// From a depth image to points, and to a plane for each pixel.
#include "backend/quads.hpp"
#include "primitives/compact.hpp"
#include "volume/camera.hpp"

namespace vx {
namespace detail {

// Sensors write the greatest uint16 where they have no reading, and it survives a cast to floats.
constexpr float kSaturated = 65535;

constexpr int kPlanesAhead = 256;  // how far to prefetch

template <class Value>
struct Readings {
  using Real = std::conditional_t<std::is_same_v<Value, double>, double, float>;
  const Value* values;
  Real farthest;

  explicit Readings(const DepthImage& depth)
      : values(depth.values.as<Value>()),
        farthest(Real(lesser(depth.farthest, std::numeric_limits<Real>::max()))) {}

  VX_FN bool has(Index pixel) const {
    const Real value = values[pixel];
    return (value > 0) & (value <= farthest) & (value != kSaturated);
  }
};

template <class Value>
Index list_readings(Executor& exec, Readings<Value> readings, Index count, Row* pixels) {
  return compact(exec, count, pixels, VX_KERNEL(Index i)->bool { return readings.has(i); });
}

template <class Value, class T>
void unproject(Executor& exec, DepthImage depth, Camera camera, const Row* pixels, Index count,
               Point<T>* points) {
  const Value* const values = depth.values.as<Value>();
  const Matrix matrix = inverse_of(projection_of(camera));
  const Point<T> to_x = cast_to<T>(matrix[0]), to_y = cast_to<T>(matrix[1]),
                 to_z = cast_to<T>(matrix[2]);
  const Point<T> position{T(camera.position[0]), T(camera.position[1]), T(camera.position[2])};
  const T scale = T(depth.scale);
  const uint32_t columns = depth.columns;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const uint32_t at = pixels[i];
        const Point<T> pixel{T(at % columns) + T(0.5f), T(at / columns) + T(0.5f), 1};
        const Point<T> ray{dot(to_x, pixel), dot(to_y, pixel), dot(to_z, pixel)};
        points[i] = plus(scaled(ray, T(values[at]) * scale), position);
      });
}

// f(row, column), for every Nth column.
template <int N, class F>
void for_each_strip(Executor& exec, int rows, int columns, F f) {
  if constexpr (N == 1) {
    for_each_gpu_cell(
        exec, rows, columns, VX_KERNEL(Index row, Index column) { f(int(row), int(column)); });
  } else {
    for_each_chunk(
        exec, rows, chunk_length(exec, rows, 8), VX_KERNEL(Index begin, Index end) {
          for (int row = int(begin); row < end; ++row) {
            for (int column = 0; column < columns; column += N) f(row, column);
          }
        });
  }
}

template <int N, class Value>
void invert(Executor& exec, DepthImage depth, float* inverse) {
  using Real = Lanes<float, N>;
  const Readings<Value> readings(depth);
  const int rows = depth.rows, columns = depth.columns;
  const int height = int(ceil_div(rows, kDepthTile) * kDepthTile);
  const int width = int(ceil_div(columns, kDepthTile) * kDepthTile);
  const float scale = float(depth.scale);
  for_each_strip<N>(
      exec, height + 2, width, VX_KERNEL(int padded_row, int column) {
        const int row = padded_row - 1;
        const int present = row >= 0 && row < rows ? columns - column : 0;
        const Index first = Index{row} * columns + column;
        Real value;
        if (present >= N) {
          value = Real::load_converted(readings.values + first);
        } else {
          float some[N] = {};
          for (int lane = 0; lane < present; ++lane) some[lane] = readings.values[first + lane];
          value = Real::load(some);
        }
        const auto has =
            (Real(0) < value) & (value <= readings.farthest) & ~equal(value, kSaturated);
        // A depth that overflows stays a reading, so that its frame is refused.
        const Real z = lane_min(lane_max(value * scale, 1e-6f), 1e12f);
        float* const line = inverse + Index{padded_row} * (width + 2);
        select(has, Real(1) / z, kNaN<float>).store(line + column + 1);
        if (column == 0) line[0] = line[width + 1] = kNaN<float>;
      });
}

// The slope at a pixel, from the differences to the pixels before and after it: the smaller one, or
// none if their signs differ (the minmod limiter). So noise mostly gives none. One side stands in
// for the other where that has no reading, which is NaN, or alone is a `jump` to another object.
template <class Real>
VX_FN Real limited_slope(const Real& before, const Real& after, const Real& jump) {
  const auto either = [&](const Real& own, const Real& other) {
    const auto alone_jumps = (jump < magnitude(own)) & (magnitude(other) <= jump);
    return select(equal(own, own) & ~alone_jumps, own, other);
  };
  const Real a = either(before, after), b = either(after, before);
  return lane_max(lane_min(a, b), 0.f) + lane_min(lane_max(a, b), 0.f);
}

template <int N>
VX_FN Lanes<int32_t, N> color_words(const uint8_t* image, const Pinhole& camera, int row,
                                    int column) {
  const uint8_t* const rgb = image + 3 * (Index{row} * camera.columns + column);
  int32_t bytes[N] = {};
  if (const int present = camera.columns - column; N > 1 && present > N) {
    // Each of these reads one byte of the next pixel.
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      __builtin_memcpy(bytes + lane, rgb + 3 * lane, 4);
    }
  } else {
    for (int lane = 0; lane < lesser(present, N); ++lane) {
      bytes[lane] = rgb[3 * lane] | rgb[3 * lane + 1] << 8 | rgb[3 * lane + 2] << 16;
    }
  }
  const auto packed = Lanes<int32_t, N>::load(bytes);
  return (packed & 0xff) << 1 | (packed & 0xff00) << 2 | (packed & 0xff0000) << 3;
}

// A plane is a vector n, such that n . offset = 1 for offsets from the camera to points on it. Over
// a plane 1 / depth is linear in the pixel, so its value and its slopes give n exactly. A pixel
// with no reading gets NaN.
template <int N>
void fit_planes(Executor& exec, const float* inverse, Pinhole camera, float truncation,
                const uint8_t* colors, Quad* planes) {
  using Real = Lanes<float, N>;
  for_each_strip<N>(
      exec, camera.rows, camera.padded_columns(), VX_KERNEL(int row, int column) {
        const float* const at = inverse + camera.inverse_index(row, column);
        const Real own = Real::load(at);
        const auto slope = [&](int step) {
          return limited_slope(own - Real::load(at - step), Real::load(at + step) - own,
                               own * own * truncation);
        };
        const Real along_u = slope(1), along_v = slope(camera.inverse_pitch());
        const Real u = Real::counting() + (float(column) + 0.5f), v = float(row) + 0.5f;
        const Point<Real> plane =
            plus(plus(scaled(in_lanes<N>(camera.to_u), along_u),
                      scaled(in_lanes<N>(camera.to_v), along_v)),
                 scaled(in_lanes<N>(camera.to_z), own - along_u * u - along_v * v));
        Real nearest = own;
        VX_UNROLL for (int i = 0; i < 9; ++i) {
          nearest =
              lane_max(Real::load(at + (i / 3 - 1) * camera.inverse_pitch() + i % 3 - 1), nearest);
        }
        auto word = (nearest * own * truncation < nearest - own) & kBesideNearer;
        if (colors) word = word | color_words<N>(colors, camera, row, column);
        Quad* const to = planes + Index{row} * camera.padded_columns() + column;
        // Every core has read the last frame's planes here.
        VX_UNROLL for (int i = 0; i < N; i += 4) prefetch_to_write(to + kPlanesAhead + i);
        if (row == 0 && column == 0) {
          planes[Index{camera.rows} * camera.padded_columns()] = {{kNaN<float>, 0, 0, 0}};
        }
        QuadLanes<N>{{plane.x, plane.y, plane.z, bits_as<Real>(word)}}.store(to);
      });
}

// f(Value{}), for the type of a depth image's values.
template <class F>
auto with_depth_type(DType type, F f) {
  return type.bytes == 2 ? f(uint16_t{}) : with_real(type, f);
}

}  // namespace detail

Index pixels_with_readings(Executor& exec, DepthImage depth, Row* pixels) {
  return detail::with_depth_type(depth.values.type, [&]<class Value>(Value) {
    const Index count = Index{depth.rows} * depth.columns;
    return detail::list_readings(exec, detail::Readings<Value>(depth), count, pixels);
  });
}

void unproject_pixels(Executor& exec, DepthImage depth, Camera camera, const Row* pixels,
                      Index count, Typed points) {
  detail::with_depth_type(depth.values.type, [&]<class Value>(Value) {
    with_real(points.type, [&]<class T>(T) {
      detail::unproject<Value>(exec, depth, camera, pixels, count, points.as<Point<T>>());
    });
  });
}

void detail::invert_depths(Executor& exec, DepthImage depth, float* inverse) {
  const auto run = [&]<class Value>(Value) {
    if (exec.cpu_schedule()) return detail::invert<kCpuLanes, Value>(exec, depth, inverse);
    detail::invert<1, Value>(exec, depth, inverse);
  };
  depth.values.type.bytes == 2 ? run(uint16_t{}) : run(float{});
}

void fit_pixel_planes(Executor& exec, const float* inverse, Camera camera, double truncation,
                      const uint8_t* colors, float* planes) {
  const auto fit = exec.cpu_schedule() ? detail::fit_planes<kCpuLanes> : detail::fit_planes<1>;
  fit(exec, inverse, detail::Pinhole(camera), float(truncation), colors,
      reinterpret_cast<Quad*>(planes));
}

}  // namespace vx
