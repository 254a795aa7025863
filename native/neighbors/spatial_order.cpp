// Sorts points along a Hilbert curve, whose stretches are compact, unlike a Z-curve's.
//
// The curve has at most 2^30 cells. That is too coarse where density varies a thousandfold,
// or one stray point stretches the box. So crowded cells are sorted again, each within its own
// bounding box, until all that remain hold copies of one point. Copies stay in index order.
#include <bit>

#include "neighbors/neighbors.hpp"
#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/sort.hpp"

namespace vx {
namespace detail {

constexpr int kCurveBits = 10, kPlanarCurveBits = 15;
constexpr Index kSmallCloud = 8192;

VX_FN uint32_t spread_bits(uint32_t x) {
  x = (x | x << 16) & 0x030000ff;
  x = (x | x << 8) & 0x0300f00f;
  x = (x | x << 4) & 0x030c30c3;
  return (x | x << 2) & 0x09249249;
}

// Skilling's method (2004), without branches: undo each level's turns, then the Gray code.
VX_FN uint32_t hilbert_position(uint32_t x, uint32_t y, uint32_t z) {
  VX_UNROLL for (int level = kCurveBits - 1; level > 0; --level) {
    const uint32_t below = (1u << level) - 1;
    x ^= below & -(x >> level & 1);
    const uint32_t y_set = -(y >> level & 1), y_swap = (x ^ y) & below & ~y_set;
    x ^= (below & y_set) | y_swap;
    y ^= y_swap;
    const uint32_t z_set = -(z >> level & 1), z_swap = (x ^ z) & below & ~z_set;
    x ^= (below & z_set) | z_swap;
    z ^= z_swap;
  }
  uint32_t code = spread_bits(x) << 2 | spread_bits(y) << 1 | spread_bits(z);
  VX_UNROLL for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;
  return code;
}

// The same for points in a plane, which need their own curve: one face of the 3-D curve has gaps.
VX_FN uint32_t hilbert_position(uint32_t x, uint32_t y) {
  VX_UNROLL for (int level = kPlanarCurveBits - 1; level > 0; --level) {
    const uint32_t below = (1u << level) - 1;
    x ^= below & -(x >> level & 1);
    const uint32_t y_set = -(y >> level & 1), y_swap = (x ^ y) & below & ~y_set;
    x ^= (below & y_set) | y_swap;
    y ^= y_swap;
  }
  const auto spread = [](uint32_t v) {
    v = (v | v << 8) & 0x00ff00ff;
    v = (v | v << 4) & 0x0f0f0f0f;
    v = (v | v << 2) & 0x33333333;
    return (v | v << 1) & 0x55555555;
  };
  uint32_t code = spread(x) << 1 | spread(y);
  VX_UNROLL for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;
  return code;
}

// Halved, so that the difference of two finite numbers is finite.
template <class T>
struct Cube {
  T half_low[3], half_side;
};

// Sets `*apart` to 1 if any segment has points apart.
template <class T>
void enclosing_cubes(Executor& exec, Points<T> points, Indices members, Index count,
                     Segments segments, Cube<T>* cubes, int32_t* apart) {
  const Scratch<SharedBox<T>> box_memory(exec, segments.count);
  const SharedBox<T>* const boxes = box_memory.get();
  bounding_boxes(exec, points, members, count, segments, box_memory.get());
  for_each(
      exec, segments.count, VX_KERNEL(Index segment) {
        Cube<T> cube{};
        for (int axis = 0; axis < 3 && boxes[segment].finite_points > 0; ++axis) {
          cube.half_low[axis] = boxes[segment].low(axis) / 2;
          cube.half_side =
              greater(cube.half_side, boxes[segment].high(axis) / 2 - cube.half_low[axis]);
        }
        cubes[segment] = cube;
        if (cube.half_side > 0) atomic_store(apart, 1);
      });
}

// Turns each cell into its segment's number and the first `bits` of its position along the curve.
template <int kDims>
void follow_curve(Executor& exec, Index count, Segments segments, int bits, uint32_t* keys) {
  // A mask, since a branch would keep GCC from vectorising the loop.
  const uint32_t numbered = segments.numbers ? ~0u : 0;
  const uint32_t* const numbers =
      numbered ? reinterpret_cast<const uint32_t*>(segments.numbers) : keys;
  for_each(
      exec, count, VX_KERNEL(Index i) {
        constexpr int kBits = kDims == 2 ? kPlanarCurveBits : kCurveBits;
        constexpr uint32_t kMask = (1 << kBits) - 1;
        const uint32_t cell = keys[i], last = cell & kMask, middle = cell >> kBits & kMask;
        const uint32_t position = kDims == 2 ? hilbert_position(middle, last)
                                             : hilbert_position(cell >> 2 * kBits, middle, last);
        keys[i] = position >> (kDims * kBits - bits) | (numbers[i] & numbered) << bits;
      });
}

// Sorts the members that are in `sorter`, or at first all the points, by segment and then along the
// curve.
template <class T>
void sort_segments(Executor& exec, Points<T> points, Index count, Segments segments,
                   const Cube<T>* cubes, bool is_first, PairSorter& sorter) {
  const int segment_bits = std::bit_width(static_cast<uint64_t>(segments.count - 1));
  // Scans are surfaces: 2^b cells a side give about 4^b that are used. On a GPU, more bits cost
  // less than another round.
  const int spare = exec.on_cpu() ? 1 : 3;
  const int wanted = greater(int(std::bit_width(uint64_t(count / segments.count))) / 2 + spare, 4);
  const int dims = points.dims, axis_bits = dims == 2 ? kPlanarCurveBits : kCurveBits;
  const int bits = dims * lesser(lesser(wanted, axis_bits), (32 - segment_bits) / dims);
  uint32_t* const keys = sorter.keys();
  Row* const members = sorter.values();
  const T last_cell = (1 << axis_bits) - 1;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Cube<T>& cube = cubes[segments.of(i)];
        if (is_first) members[i] = static_cast<Row>(i);
        const Point<T> p = points[members[i]];
        const auto cell = [&](T x, int axis) {
          const T share = (x / 2 - cube.half_low[axis]) / cube.half_side;
          return static_cast<uint32_t>(static_cast<int32_t>(share * last_cell));
        };
        uint32_t key = 0;
        if (p.finite() && cube.half_side > 0) {
          key = cell(p.x, 0) << axis_bits | cell(p.y, 1);
          if (dims == 3) key = key << axis_bits | cell(p.z, 2);
        }
        keys[i] = key;
      });
  if (dims == 2) {
    follow_curve<2>(exec, count, segments, bits, keys);
  } else {
    follow_curve<3>(exec, count, segments, bits, keys);
  }
  sorter.sort(segment_bits + bits);
}

// The members that are still to be sorted, and where in the whole order each belongs.
struct Unsorted {
  Index count;
  Segments segments;
  PairSorter sorter;
  Scratch<Row> segment_numbers, places;
};

// Makes a segment of each run of more than `crowd` equal keys.
inline Unsorted crowded_cells(Executor& exec, const Unsorted& sorted, int crowd) {
  const Index count = sorted.count;
  const uint32_t* const keys = sorted.sorter.keys();
  const Compaction crowds(
      exec, greater(count - crowd, 0), VX_KERNEL(Index i)->bool {
        return keys[i] == keys[i + crowd] && (i == 0 || keys[i] != keys[i - 1]);
      });
  const Index cells = crowds.total();
  const Scratch<Row> start_memory(exec, cells);
  const Scratch<Index> offset_memory(exec, cells + 1);
  Row* const starts = start_memory.get();
  Index* const offsets = offset_memory.get();
  Index total = 0;
  if (cells > 0) {
    crowds.list(starts);
    for_each(
        exec, cells, VX_KERNEL(Index cell) {
          const Index start = starts[cell];
          offsets[cell] =
              partition_point(start, count, [&](Index i) { return keys[i] == keys[start]; }) -
              start;
        });
    exclusive_scan(exec, offsets, cells + 1);
    total = exec.read(offsets + cells);
  }

  Unsorted next{total, {}, {exec, total}, {exec, total}, {exec, total}};
  Row* const numbers = next.segment_numbers.get();
  Row* const members = next.sorter.values();
  Row* const places = next.places.get();
  const Row* const sorted_members = sorted.sorter.values();
  const Indices sorted_places{sorted.places.get(), false};
  next.segments = {cells, numbers};
  for_each_scalar(
      exec, total, VX_KERNEL(Index i) {
        const Index cell = partition_point(0, cells, [&](Index c) { return offsets[c + 1] <= i; });
        const Index from = starts[cell] + i - offsets[cell];
        numbers[i] = static_cast<Row>(cell);
        members[i] = sorted_members[from];
        places[i] = static_cast<Row>(sorted_places[from]);
      });
  return next;
}

template <class T>
void order_points(Executor& exec, Points<T> points, Splits batch, int crowd, Row* order) {
  if (batch.longest <= crowd) return iota(exec, order, batch.rows);
  const Index total = batch.rows;
  Unsorted work{total, {}, {exec, total}, {exec, batch.clouds > 1 ? total : 0}, {exec, 0}};
  work.segments = {batch.clouds, work.segment_numbers.get()};
  if (batch.clouds > 1) number_clouds(exec, batch, work.segment_numbers.get());
  // Looking for crowds makes a GPU wait for the host, which costs more than a small cloud's crowds.
  const bool one_round = exec.capturing() || (!exec.on_cpu() && batch.longest <= kSmallCloud);
  const Scratch<int32_t> apart(exec, 1);
  for (bool first = true; work.count > 0; first = false) {
    const Scratch<Cube<T>> cubes(exec, work.segments.count);
    const Indices members{first ? nullptr : work.sorter.values(), false};
    if (!first) fill_bytes(exec, apart.get(), 0, sizeof(int32_t));
    enclosing_cubes(exec, points, members, work.count, work.segments, cubes.get(), apart.get());
    if (!first && !exec.read(apart.get())) return;
    sort_segments(exec, points, work.count, work.segments, cubes.get(), first, work.sorter);
    copy_rows(exec, order, {work.places.get(), false}, work.sorter.values(), {}, work.count,
              sizeof(Row), nullptr);
    if (one_round) return;
    work = crowded_cells(exec, work, crowd);
  }
}

}  // namespace detail

void spatial_order(Executor& exec, PointArray points, int crowd, Row* order) {
  with_real(points.coordinates.type, [&]<class T>(T) {
    detail::order_points(exec, points.as<T>(), points.batch, crowd, order);
  });
}

}  // namespace vx
