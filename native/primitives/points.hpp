// Points in two or three dimensions, and their bounding boxes.
#pragma once

#include "primitives/dtype.hpp"
#include "primitives/splits.hpp"

namespace vx {

template <class T>
struct Point {
  T x, y, z;

  VX_FN bool finite() const { return (x - x) + (y - y) + (z - z) == 0; }
};

// The one definition of distance. Builds forbid fused multiply-add, so all devices round alike.
template <class V>
VX_FN V squared_length(const V& dx, const V& dy, const V& dz) {
  return (dx * dx + dy * dy) + dz * dz;
}

// Two-dimensional points get z = 0, which changes no distance.
template <class T>
struct Points {
  const T* data;
  int dims;

  VX_FN Point<T> operator[](Index i) const {
    const T* at = data + i * dims;
    return {at[0], at[1], dims == 3 ? at[2] : T{0}};
  }
};

// As Python passes them.
struct PointArray {
  Typed coordinates;
  Splits batch;
  int dims;

  template <class T>
  Points<T> as() const {
    return {coordinates.as<T>(), dims};
  }
};

// A box that many items can widen at once. Each face is kept as an integer that grows as the box
// does, so zeroed memory is the empty box.
template <class T>
struct SharedBox {
  using Word = UnsignedLike<T>;
  static constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);

  Word faces[6];
  Word finite_points;

  VX_FN static Word encode(T x) {
    const Word bits = bits_as<Word>(x);
    return bits & kSign ? ~bits : bits | kSign;
  }
  VX_FN static T decode(Word word) { return bits_as<T>(word & kSign ? word ^ kSign : ~word); }
  VX_FN T low(int axis) const { return -decode(faces[axis]); }
  VX_FN T high(int axis) const { return decode(faces[3 + axis]); }
};

// Consecutive stretches of a list. Where there are several, `numbers` has each item's.
struct Segments {
  Index count;
  const Row* numbers;

  VX_FN Index of(Index i) const { return numbers ? numbers[i] : 0; }
};

// The box of the finite points in each segment of points[members[0 .. count)].
template <class T>
void bounding_boxes(Executor& exec, Points<T> points, Indices members, Index count,
                    Segments segments, SharedBox<T>* boxes);

}  // namespace vx
