// The voxels at some offsets from each voxel.
//
// A lookup costs two cache misses and a branch. So voxels are laid out in dense bricks of four a
// side, only the bricks are looked up, and a short offset is three loads from the cache.
#include <bit>
#include <optional>

#include "hash/batches.hpp"
#include "primitives/arrays.hpp"
#include "voxel/keep_first.hpp"
#include "voxel/voxel.hpp"

namespace vx {
namespace detail {

constexpr int kBrickBits = 2, kBrickSide = 1 << kBrickBits;

// A table that finds each key's first position in an array, in which keys may repeat.
class FirstPositions {
 public:
  FirstPositions(Executor& exec, KeyArray keys, Index least_slots)
      : buckets_(std::bit_ceil(static_cast<uint64_t>(least_slots + 1))),
        slots_(exec, buckets_),
        marks_(exec, keys.count),
        firsts_(exec, keys.count),
        keys_(keys) {
    fill_bytes(exec, slots_.get(), 0xff, buckets_ * sizeof(uint64_t));
    fill_bytes(exec, marks_.get(), 0xff, keys.count * sizeof(Row));
    distinct_ = claim_or_refuse(exec, view(), keys.data, keys.count, marks_.get(), firsts_.get());
  }

  Index distinct() const { return distinct_; }
  LinearTable<AnyKeys> table() const { return LinearTable<AnyKeys>(view()); }

  // The first position of each distinct key. It is listed only if some key repeats.
  const Row* firsts() const { return firsts_.get(); }

  // Gives each position the number of its key, in order of first appearance. Call it once.
  const Row* number(Executor& exec) const {
    commit(exec, view(), 0, nullptr, 0, firsts(), distinct_, nullptr, marks_.get(), keys_.count,
           nullptr);
    return marks_.get();
  }

 private:
  TableView view() const {
    const KeyFormat format{keys_.columns, sizeof(int64_t), HashKind::kDefault};
    return {format, Layout::kLinear, slots_.get(), buckets_, keys_.data};
  }

  Index buckets_, distinct_;
  Scratch<uint64_t> slots_;
  Scratch<Row> marks_, firsts_;
  KeyArray keys_;
};

inline bool look_up_each(Executor& exec, KeyArray keys, KeyArray offsets, NeighborMap found) {
  // Most lookups miss, and a miss is short only in a table that is mostly empty.
  const FirstPositions positions(exec, keys, 3 * keys.count);
  const LinearTable<AnyKeys> table = positions.table();
  const bool by_offset = found.row_stride == 1;
  for_each_cell(
      exec, by_offset ? offsets.count : keys.count, by_offset ? keys.count : offsets.count,
      VX_KERNEL(Index outer, Index inner) {
        const Index row = by_offset ? inner : outer, direction = by_offset ? outer : inner;
        int64_t key[4], wrapped = 0;
        for (int c = 0; c < keys.columns; ++c) {
          const int64_t own = keys.data[row * keys.columns + c],
                        step = offsets.data[direction * keys.columns + c];
          key[c] = static_cast<int64_t>(uint64_t(own) + uint64_t(step));
          wrapped |= (own ^ key[c]) & (step ^ key[c]);
        }
        found.at(row, direction) = wrapped < 0 ? kNoRow : table.find(key, table.keys.hash(key));
      });
  return positions.distinct() < keys.count;
}

struct Bricks {
  int columns, dims;

  VX_FN int cells() const { return 1 << kBrickBits * dims; }
  VX_FN int around() const { return dims == 3 ? 27 : 9; }  // itself included

  VX_FN int cell_of(const int64_t* key) const {
    int cell = 0;
    for (int c = columns - dims; c < columns; ++c)
      cell = cell * kBrickSide + (key[c] & (kBrickSide - 1));
    return cell;
  }

  // Where an offset from a cell leads. The high byte says which of the surrounding bricks, and the
  // low byte which cell of that brick.
  VX_FN uint16_t route(int cell, const int64_t* offset) const {
    int brick = 0, target = 0;
    for (int c = columns - dims; c < columns; ++c) {
      const int moved =
          (cell >> kBrickBits * (columns - 1 - c) & (kBrickSide - 1)) + int(offset[c]);
      brick = 3 * brick + (moved >> kBrickBits) + 1;
      target = target * kBrickSide + (moved & (kBrickSide - 1));
    }
    return static_cast<uint16_t>(brick << 8 | target);
  }
};

// For each brick, the numbers of the bricks around it, where `near` starts as kNoRow. `table` has
// each voxel's brick as its key. A lookup serves both bricks, so half of the sides are enough.
inline void look_up_around(Executor& exec, Bricks shape, LinearTable<AnyKeys> table,
                           const Row* firsts, const Row* brick_of, Index bricks, Row* near) {
  const int around = shape.around();
  for_each_cell(
      exec, bricks, around / 2 + 1, VX_KERNEL(Index brick, Index side) {
        const auto* const own =
            static_cast<const int64_t*>(table.keys.at(table.stored, firsts[brick]));
        int64_t key[4] = {own[0]};
        for (int c = shape.columns - 1, rest = int(side); c >= shape.columns - shape.dims; --c) {
          key[c] = own[c] + rest % 3 - 1;
          rest /= 3;
        }
        const Row voxel = table.find(key, table.keys.hash(key));
        if (voxel == kNoRow) return;
        near[brick * around + side] = brick_of[voxel];
        near[Index{brick_of[voxel]} * around + around - 1 - side] = Row(brick);
      });
}

struct FilledBricks {
  const Row *brick_of, *near, *voxel_in;
  const uint16_t* routes;
};

inline void follow_routes(Executor& exec, Bricks shape, KeyArray keys, FilledBricks bricks,
                          NeighborMap found) {
  const int cells = shape.cells(), around = shape.around();
  for_each_scalar(
      exec, keys.count, VX_KERNEL(Index row) {
        const Row* const near = bricks.near + Index{bricks.brick_of[row]} * around;
        const uint16_t* const route =
            bricks.routes + shape.cell_of(keys.data + row * keys.columns) * found.offsets;
        for (Index i = 0; i < found.offsets; ++i) {
          found.at(row, i) =
              bricks.voxel_in[Index{near[route[i] >> 8]} * cells + (route[i] & 0xff)];
        }
      });
}

// Returns whether a key repeats. Has no result if the voxels are too scattered to fill bricks.
inline std::optional<bool> look_up_bricks(Executor& exec, KeyArray keys, KeyArray offsets, int dims,
                                          NeighborMap found) {
  const Bricks shape{keys.columns, dims};
  const int columns = keys.columns, cells = shape.cells(), around = shape.around();
  const Scratch<int64_t> coarse_memory(exec, keys.count * columns);
  const Scratch<uint16_t> route_memory(exec, cells * offsets.count);
  int64_t* const coarse = coarse_memory.get();
  uint16_t* const routes = route_memory.get();
  for_each_cell(
      exec, keys.count, columns, VX_KERNEL(Index row, Index c) {
        coarse[row * columns + c] =
            keys.data[row * columns + c] >> (c < columns - dims ? 0 : kBrickBits);
      });
  for_each_cell(
      exec, cells, offsets.count, VX_KERNEL(Index cell, Index i) {
        routes[cell * offsets.count + i] = shape.route(int(cell), offsets.data + i * columns);
      });
  const FirstPositions positions(exec, {coarse, keys.count, columns}, keys.count + keys.count / 2);
  const Index bricks = positions.distinct();
  if (2 * bricks > keys.count) return std::nullopt;

  // Three arrays that start as kNoRow share one fill. Brick -1 (kNoRow) is an empty one.
  const Index entries = (bricks + 1) * cells + bricks * around + 1;
  const Scratch<Row> memory(exec, entries);
  Row* const voxel_in = memory.get() + cells;
  Row* const near = voxel_in + bricks * cells;
  Row* const repeated = near + bricks * around;
  const Row *const brick_of = positions.number(exec), *const firsts = positions.firsts();
  const LinearTable<AnyKeys> table = positions.table();
  fill_bytes(exec, memory.get(), 0xff, entries * sizeof(Row));
  for_each_scalar(
      exec, keys.count, VX_KERNEL(Index row) {
        const int cell = shape.cell_of(keys.data + row * columns);
        keep_first(voxel_in[Index{brick_of[row]} * cells + cell], row, repeated);
      });
  const auto look_up = [&] {
    look_up_around(exec, shape, table, firsts, brick_of, bricks, near);
    follow_routes(exec, shape, keys, {brick_of, near, voxel_in, routes}, found);
  };
  return exec.read(repeated, look_up) != kNoRow;
}

}  // namespace detail

bool adjacent_voxels(Executor& exec, KeyArray keys, KeyArray offsets, int dims, uint64_t reach,
                     NeighborMap found) {
  if (keys.count == 0 || offsets.count == 0) return false;
  // With bricks an item writes a whole row, which suits a GPU only if adjacent rows lie together.
  if (reach <= detail::kBrickSide && (exec.cpu_schedule() || found.row_stride == 1)) {
    if (const auto repeats = detail::look_up_bricks(exec, keys, offsets, dims, found)) {
      return *repeats;
    }
  }
  return detail::look_up_each(exec, keys, offsets, found);
}

}  // namespace vx
