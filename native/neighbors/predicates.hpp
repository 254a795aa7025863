// On which side of a line or a circle a point lies, with no error. Floats decide where their
// rounding cannot matter (the bounds are Shewchuk's, 1997, rounded up), and integers elsewhere.
#pragma once

#include "primitives/wide_integer.hpp"

namespace vx {

template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
// This is added to each bound on rounding, to cover what underflow loses.
template <class T>
inline constexpr T kTiny = 1024 * std::numeric_limits<T>::min();

template <class T>
struct Planar {
  T x, y;

  VX_FN Planar operator-(Planar other) const { return {x - other.x, y - other.y}; }
  VX_FN bool operator==(const Planar& other) const { return x == other.x && y == other.y; }
  VX_FN bool before(Planar other) const { return x < other.x || (x == other.x && y < other.y); }
  VX_FN T squared() const { return x * x + y * y; }
};

// A difference of two products. `size`, the sum of their magnitudes, bounds its rounding.
template <class T>
struct Cross {
  T value, size;

  VX_FN Cross(Planar<T> a, Planar<T> b)
      : value(a.x * b.y - a.y * b.x), size(magnitude(a.x * b.y) + magnitude(a.y * b.x)) {}

  VX_FN T error() const { return 2 * kEpsilon<T> * size + kTiny<T>; }
};

// Three points relative to a fourth, as integers under 2^62 on one scale. A coordinate loses only
// the bits that are 61 places below the highest bit of the greatest.
struct IntegerOffsets {
  using Wide = WideInteger<4>;
  int64_t x[3], y[3];

  template <class T>
  VX_FN IntegerOffsets(Planar<T> a, Planar<T> b, Planar<T> c, Planar<T> origin) {
    constexpr int kFraction = std::numeric_limits<T>::digits - 1;
    constexpr uint64_t kOne = uint64_t{1} << kFraction;
    const T given[8] = {a.x, b.x, c.x, origin.x, a.y, b.y, c.y, origin.y};
    const auto bits_of = [](T v) -> uint64_t { return bits_as<UnsignedLike<T>>(v) << 1 >> 1; };
    int top = 1;
    VX_UNROLL for (int i = 0; i < 8; ++i) top = greater(top, int(bits_of(given[i]) >> kFraction));
    int64_t whole[8];
    VX_UNROLL for (int i = 0; i < 8; ++i) {
      const uint64_t bits = bits_of(given[i]);
      const int exponent = int(bits >> kFraction);
      const uint64_t digits = (bits & (kOne - 1)) | (exponent > 0 ? kOne : 0);
      const int64_t size = digits << (60 - kFraction) >> lesser(top - greater(exponent, 1), 63);
      whole[i] = given[i] < 0 ? -size : size;
    }
    VX_UNROLL for (int i = 0; i < 3; ++i) {
      x[i] = whole[i] - whole[3];
      y[i] = whole[4 + i] - whole[7];
    }
  }

  VX_FN Wide cross(int i, int j) const {
    return Wide::of(x[i]) * Wide::of(y[j]) + Wide::of(-y[i]) * Wide::of(x[j]);
  }
  VX_FN Wide squared(int i) const {
    return Wide::of(x[i]) * Wide::of(x[i]) + Wide::of(y[i]) * Wide::of(y[i]);
  }
};

template <class T>
VX_RARE int exact_orientation(Planar<T> a, Planar<T> b, Planar<T> c) {
  return IntegerOffsets(a, b, b, c).cross(0, 1).sign();
}

// 1 if a, b and c turn anticlockwise, -1 if clockwise, and 0 if they lie on a line.
template <class T>
VX_DEVICE int orientation(Planar<T> a, Planar<T> b, Planar<T> c) {
  const Cross<T> cross(a - c, b - c);
  if (magnitude(cross.value) > cross.error()) return cross.value > 0 ? 1 : -1;
  return exact_orientation(a, b, c);
}

// Of four points on one circle, the last by x and then y counts as just outside the others' circle.
// That makes one triangulation of any points, whatever their order (Devillers and Teillaud, 2011).
template <class T>
VX_RARE bool exactly_in_circle(Planar<T> a, Planar<T> b, Planar<T> c, Planar<T> p) {
  const IntegerOffsets offsets(a, b, c, p);
  WideInteger<8> determinant{};
  VX_KEEP_LOOP for (int i = 0; i < 3; ++i) {
    const auto minor = offsets.cross((i + 1) % 3, (i + 2) % 3);
    determinant = determinant + offsets.squared(i).widened<8>() * minor.widened<8>();
  }
  if (determinant.sign() != 0) return determinant.sign() > 0;
  const Planar<T> corners[3] = {a, b, c};
  int last = a.before(b) ? 1 : 0;
  if (corners[last].before(c)) last = 2;
  return p.before(corners[last]) && offsets.cross((last + 1) % 3, (last + 2) % 3).sign() > 0;
}

// The circle through three points that turn anticlockwise. With a at the origin, p is inside it if
// area * |p|^2 < linear . p.
template <class T>
class Circumcircle {
 public:
  Circumcircle() = default;
  VX_FN Circumcircle(Planar<T> a, Planar<T> b, Planar<T> c) : origin_(a) {
    const Planar<T> u = b - a, v = c - a;
    const Cross<T> area(u, v), x({u.squared(), u.y}, {v.squared(), v.y}),
        y({u.x, u.squared()}, {v.x, v.squared()});
    const auto slack = [](Cross<T> term) { return 8 * kEpsilon<T> * term.size + kTiny<T>; };
    least_area_ = area.value - slack(area);
    most_area_ = area.value + slack(area);
    linear_ = {x.value, y.value};
    slack_ = {slack(x), slack(y)};
  }

  VX_FN bool surely_holds(Planar<T> point) const {
    const Planar<T> p = point - origin_;
    return most_area_ * p.squared() + kTiny<T> < along(p) - doubt(p);
  }

  VX_FN bool surely_misses(Planar<T> point) const {
    const Planar<T> p = point - origin_;
    return least_area_ * p.squared() > along(p) + doubt(p) + kTiny<T>;
  }

  // Whether the circle surely misses a box. It tests the box's point that is nearest to the centre.
  VX_FN bool surely_misses(Planar<T> low, Planar<T> high) const {
    if (!(least_area_ > 0)) return false;
    const Planar<T> from = low - origin_, to = high - origin_;
    const Planar<T> centre{linear_.x / (2 * least_area_), linear_.y / (2 * least_area_)};
    const Planar<T> nearest{lesser(greater(from.x, centre.x), to.x),
                            lesser(greater(from.y, centre.y), to.y)};
    const Planar<T> furthest{greater(-from.x, to.x), greater(-from.y, to.y)};
    return least_area_ * nearest.squared() > along(nearest) + doubt(furthest) + kTiny<T>;
  }

  // At least the square of the diameter.
  VX_FN T squared_width() const {
    const Planar<T> diameter{(magnitude(linear_.x) + slack_.x) / least_area_,
                             (magnitude(linear_.y) + slack_.y) / least_area_};
    const T width = diameter.squared() * T(1.001f) + kTiny<T>;
    return least_area_ > 0 && is_finite(width) ? width : kInfinity<T>;
  }

 private:
  VX_FN T along(Planar<T> p) const { return linear_.x * p.x + linear_.y * p.y; }
  VX_FN T doubt(Planar<T> p) const { return slack_.x * magnitude(p.x) + slack_.y * magnitude(p.y); }

  Planar<T> origin_, linear_, slack_;
  T least_area_, most_area_;
};

}  // namespace vx
