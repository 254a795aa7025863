#include "view/view.hpp"

#include "primitives/loops.hpp"

namespace vx {
namespace detail {

struct Projected {
  float x, y, depth, offset;

  // Each test fails for a NaN, which is what a point that is not finite comes to.
  VX_FN bool is_drawable() const {
    // A test against infinity would become one of the float's class, which ocloc cannot compile.
    constexpr float kGreatest = std::numeric_limits<float>::max();
    return (depth > 0) & (depth <= kGreatest) & (offset >= -1) & (offset <= 1);
  }
};

template <class T>
struct Projector {
  Point<T> origin;
  float matrix[4][4];

  explicit Projector(const Projection& given)
      : origin{T(given.origin[0]), T(given.origin[1]), T(given.origin[2])} {
    for (int i = 0; i < 16; ++i) matrix[i / 4][i % 4] = float(given.matrix[i]);
  }

  VX_FN Projected operator()(Point<T> p) const {
    const float x = float(p.x - origin.x), y = float(p.y - origin.y), z = float(p.z - origin.z);
    const auto row = [&](const float* m) { return m[0] * x + m[1] * y + m[2] * z + m[3]; };
    return {row(matrix[0]), row(matrix[1]), row(matrix[2]), row(matrix[3])};
  }
};

template <class T>
void prioritize_points(Executor& exec, Points<T> points, Index count, Projector<T> project,
                       float* priorities) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const Projected p = project(points[i]);
        const bool is_seen = p.is_drawable() & (p.x <= p.depth) & (-p.x <= p.depth) &
                             (p.y <= p.depth) & (-p.y <= p.depth);
        const float chance = float(int32_t(mixed_bits(uint32_t(i)) >> 8) + 1) * 0x1p-24f;
        const float depth = lesser(p.depth, 1e18f);  // whose square is finite
        priorities[i] = is_seen ? depth * depth * chance : kInfinity<float>;
      });
}

template <class T>
void flag_in_outline(Executor& exec, Points<T> points, Index count, Projector<T> project,
                     Outline outline, uint8_t* flags) {
  const float *edges = outline.edges, bottom = float(outline.bottom), top = float(outline.top);
  const float per_unit = float(outline.bands / (outline.top - outline.bottom));
  const Row *starts = outline.starts, last = Row(outline.bands - 1);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Projected p = project(points[i]);
        const float x = p.x / p.depth, y = p.y / p.depth;
        bool is_inside = false;
        if (p.is_drawable() && y >= bottom && y <= top) {
          const Row band = lesser(Row((y - bottom) * per_unit), last);
          for (Row edge = starts[band]; edge < starts[band + 1]; ++edge) {
            const float* const e = edges + 4 * Index(edge);
            const bool rises = e[3] > y;
            const bool is_left = (x - e[0]) * (e[3] - e[1]) < (e[2] - e[0]) * (y - e[1]);
            is_inside ^= ((e[1] > y) != rises) & (is_left == rises);
          }
        }
        flags[i] = is_inside;
      });
}

}  // namespace detail

void prioritize_points(Executor& exec, PointArray points, Projection projection,
                       float* priorities) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::prioritize_points(exec, points.as<T>(), points.batch.rows,
                              detail::Projector<T>(projection), priorities);
  });
}

void flag_in_outline(Executor& exec, PointArray points, Projection projection, Outline outline,
                     uint8_t* flags) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::flag_in_outline(exec, points.as<T>(), points.batch.rows,
                            detail::Projector<T>(projection), outline, flags);
  });
}

}  // namespace vx
