// What the ground filter's steps share: the lowest points around a place, and planes through them.
#pragma once

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "survey/ground.hpp"

namespace vx::detail {

inline constexpr int kPlaces = 256;  // along the edge of a cell

// `GroundRules` without doubles, so that a kernel may capture them.
struct Rules {
  float slope, tolerance, metre;
  int link;  // how many cells apart two points may be and still be neighbours

  explicit Rules(GroundRules rules)
      : slope(float(rules.slope)),
        tolerance(float(lesser(rules.tolerance, 1e15))),
        metre(float(rules.metre)),
        link(greater(int(6 * rules.metre + 0.5), 2)) {}
};

struct HasState {
  const uint8_t* states;
  int among;

  VX_FN bool operator()(Index cell) const { return states[cell] & among; }
};

// The cells whose byte has a bit of `among`, in order.
class CellList {
 public:
  CellList(Executor& exec, Index size, const uint8_t* states, int among)
      : CellList(exec, Compaction(exec, size, HasState{states, among})) {}

  const Row* cells() const { return cells_.get(); }

  const Index count;

 private:
  CellList(Executor& exec, const Compaction<HasState>& found)
      : count(found.total()), cells_(exec, count) {
    found.list(cells_.get());
  }

  Scratch<Row> cells_;
};

// The cells for which `test` holds. It may look 23 cells away, since the margin's outer rows are
// not asked. It should not branch, so that a CPU can take many cells at once.
template <class Test>
CellList cells_where(Executor& exec, const GroundGrid& grid, Test test) {
  const Scratch<uint8_t> memory(exec, grid.size());
  uint8_t* const flags = memory.get();
  const Index skipped = (kGridMargin - 8) * grid.columns;
  fill_bytes(exec, flags, 0, grid.size());
  for_each(
      exec, grid.size() - 2 * skipped,
      VX_KERNEL(Index i) { flags[skipped + i] = test(skipped + i); });
  return {exec, grid.size(), flags, 1};
}

// A step decides first and changes the grid afterwards, so that no cell sees another's new state.
inline void relabel(Executor& exec, GroundGrid grid, const CellList& list, const uint8_t* flags,
                    int state) {
  const Row* const cells = list.cells();
  for_each(
      exec, list.count, VX_KERNEL(Index i) {
        if (flags[i]) grid.states[cells[i]] = uint8_t(state);
      });
}

// One point as seen from another.
struct Offset {
  float x, y, z;

  VX_DEVICE float run() const { return square_root(x * x + y * y); }
};

VX_FN GridPoint lowest_point(const GroundGrid& grid, Index cell) {
  return {Row(cell), grid.places[cell], grid.heights[cell]};
}

// Returns the offset from a point to the lowest point of the cell that is `columns` and `rows`
// away.
VX_FN Offset offset_to(const GroundGrid& grid, GridPoint from, int columns, int rows) {
  const GridPoint to = lowest_point(grid, from.cell + rows * grid.columns + columns);
  const int x = columns * kPlaces + int(to.place % kPlaces) - int(from.place % kPlaces);
  const int y = rows * kPlaces + int(to.place / kPlaces) - int(from.place / kPlaces);
  return {float(x) / kPlaces, float(y) / kPlaces, to.height - from.height};
}

// Calls f(columns, rows) for each cell on the edge of a square.
template <class F>
VX_DEVICE void for_each_in_ring(int radius, F f) {
  for (int step = -radius; step < radius; ++step) {
    f(step, -radius);
    f(radius, step);
    f(-step, radius);
    f(-radius, -step);
  }
}

// The K lowest points that are nearest in x and y, among cells with a state of `among`.
template <int K>
class NearestCells {
 public:
  VX_DEVICE NearestCells(const GroundGrid& grid, GridPoint from, int among, int radius,
                         bool with_own_cell)
      : grid_(grid), from_(from) {
    const int x = from.place % kPlaces, y = from.place / kPlaces;
    const int32_t beyond = key_of(radius * kPlaces * radius * kPlaces, 0, 0);
    VX_UNROLL for (int k = 0; k < K; ++k) keys_[k] = beyond;
    const auto offer = [&](int columns, int rows) {
      const Index cell = from.cell + rows * grid.columns + columns;
      if (!(grid.states[cell] & among)) return;
      const int dx = columns * kPlaces + grid.places[cell] % kPlaces - x;
      const int dy = rows * kPlaces + grid.places[cell] / kPlaces - y;
      int32_t key = key_of(dx * dx + dy * dy, columns, rows);
      VX_UNROLL for (int k = 0; k < K; ++k) {
        const int32_t nearer = lesser(keys_[k], key);
        key = greater(keys_[k], key);
        keys_[k] = nearer;
      }
    };
    if (with_own_cell) offer(0, 0);
    const int to_edge = lesser(lesser(x, kPlaces - x), lesser(y, kPlaces - y));
    for (int ring = 1; ring <= radius; ++ring) {
      for_each_in_ring(ring, offer);
      const int searched = ring * kPlaces + to_edge;
      if (keys_[K - 1] < key_of(searched * searched, -kGridMargin, -kGridMargin)) break;
    }
    VX_UNROLL for (int k = 0; k < K; ++k) count += keys_[k] < beyond;
  }

  VX_FN Offset operator[](int k) const { return offset_to(grid_, from_, columns(k), rows(k)); }
  VX_FN Row cell(int k) const { return Row(from_.cell + rows(k) * grid_.columns + columns(k)); }

  int count = 0;

 private:
  static constexpr int kSide = 2 * kGridMargin;

  // The key has the distance in its high digits and the cell in its low ones, so one comparison
  // orders the points and breaks ties.
  VX_FN static int32_t key_of(int squared_distance, int columns, int rows) {
    return (squared_distance / kPlaces * kSide + rows + kGridMargin) * kSide + columns +
           kGridMargin;
  }

  VX_FN int columns(int k) const { return (keys_[k] & (kSide - 1)) - kGridMargin; }
  VX_FN int rows(int k) const { return (keys_[k] / kSide & (kSide - 1)) - kGridMargin; }

  const GroundGrid& grid_;
  GridPoint from_;
  int32_t keys_[K];
};

struct Plane {
  float height, along_x, along_y;

  VX_FN float above(Offset p) const { return p.z - (height + along_x * p.x + along_y * p.y); }
  VX_DEVICE float slope() const { return square_root(along_x * along_x + along_y * along_y); }
};

// Weighted least squares.
class PlaneFit {
 public:
  VX_FN void add(Offset p, float weight = 1) {
    const float x = weight * p.x, y = weight * p.y;
    weight_ += weight, x_ += x, y_ += y, z_ += weight * p.z;
    xx_ += x * p.x, xy_ += x * p.y, yy_ += y * p.y, xz_ += x * p.z, yz_ += y * p.z;
  }

  // The ridge term makes the plane level across points that lie in a line.
  VX_FN Plane plane(float ridge) const {
    const float share = 1 / weight_, x = x_ * share, y = y_ * share, z = z_ * share;
    const float xx = xx_ * share - x * x + ridge, yy = yy_ * share - y * y + ridge;
    const float xy = xy_ * share - x * y, xz = xz_ * share - x * z, yz = yz_ * share - y * z;
    const float inverse = 1 / (xx * yy - xy * xy);
    const float along_x = (yy * xz - xy * yz) * inverse, along_y = (xx * yz - xy * xz) * inverse;
    return {z - along_x * x - along_y * y, along_x, along_y};
  }

 private:
  float weight_ = 0, x_ = 0, y_ = 0, z_ = 0, xx_ = 0, xy_ = 0, yy_ = 0, xz_ = 0, yz_ = 0;
};

}  // namespace vx::detail
