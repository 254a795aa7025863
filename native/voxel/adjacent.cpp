// The voxels at some offsets from each voxel.
//
// A lookup costs a CPU two cache misses and a branch. So there, voxels are laid out in dense bricks
// of four a side, only the bricks are looked up, and a short offset is three loads from the cache.
#include <bit>

#include "hash/batches.hpp"
#include "primitives/arrays.hpp"
#include "voxel/voxel.hpp"

namespace vx {
namespace detail {

constexpr int kBrickBits = 2, kBrickSide = 1 << kBrickBits;

inline KeyFormat format_of(KeyArray keys) {
  return {keys.columns, sizeof(int64_t), HashKind::kDefault};
}

inline void look_up_each(Executor& exec, KeyArray keys, KeyArray offsets, Row* found) {
  const Index buckets = std::bit_ceil(static_cast<uint64_t>(3 * keys.count + 1));
  const Scratch<uint64_t> slots(exec, buckets);
  fill_bytes(exec, slots.get(), 0xff, buckets * sizeof(uint64_t));
  const TableView view{format_of(keys), Layout::kLinear, slots.get(), buckets, keys.data};
  place_in_slots(exec, view, {}, keys.count, false);
  const LinearTable<AnyKeys> table(view);
  for_each_cell(
      exec, keys.count, offsets.count, VX_KERNEL(Index row, Index direction) {
        int64_t key[4], wrapped = 0;
        for (int c = 0; c < keys.columns; ++c) {
          const int64_t own = keys.data[row * keys.columns + c],
                        step = offsets.data[direction * keys.columns + c];
          key[c] = static_cast<int64_t>(uint64_t(own) + uint64_t(step));
          wrapped |= (own ^ key[c]) & (step ^ key[c]);
        }
        found[row * offsets.count + direction] =
            wrapped < 0 ? kNoRow : table.find(key, table.keys.hash(key));
      });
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

  VX_FN int64_t step_to(int brick, int column) const {
    for (int c = columns - 1; c > column; --c) brick /= 3;
    return column < columns - dims ? 0 : brick % 3 - 1;
  }
};

// Returns false, without a result, if the voxels are too scattered to fill bricks.
inline bool look_up_bricks(Executor& exec, KeyArray keys, KeyArray offsets, int dims, Row* found) {
  const Bricks shape{keys.columns, dims};
  const int columns = keys.columns, cells = shape.cells(), around = shape.around();
  const Scratch<int64_t> coarse_memory(exec, keys.count * columns);
  const Scratch<Row> brick_memory(exec, keys.count), firsts(exec, keys.count);
  int64_t* const coarse = coarse_memory.get();
  Row* const brick_of = brick_memory.get();
  for_each_cell(
      exec, keys.count, columns, VX_KERNEL(Index row, Index c) {
        coarse[row * columns + c] =
            keys.data[row * columns + c] >> (c < columns - dims ? 0 : kBrickBits);
      });
  fill_bytes(exec, brick_of, 0xff, keys.count * sizeof(Row));
  const Index bricks = number_distinct(exec, format_of(keys), coarse, keys.count, keys.count,
                                       brick_of, firsts.get());
  if (2 * bricks > keys.count) return false;

  const Scratch<int64_t> distinct(exec, bricks * columns), step_memory(exec, around * columns);
  const Scratch<Row> near_memory(exec, bricks * around), cell_memory(exec, (bricks + 1) * cells);
  const Scratch<uint16_t> route_memory(exec, cells * offsets.count);
  int64_t* const steps = step_memory.get();
  uint16_t* const routes = route_memory.get();
  const Row* const near = near_memory.get();
  Row* const voxel_in = cell_memory.get() + cells;  // brick -1 (kNoRow) is an empty one
  copy_rows(exec, distinct.get(), {}, coarse, {firsts.get(), false}, bricks,
            columns * sizeof(int64_t), nullptr);
  for (int i = 0; i < around * columns; ++i) steps[i] = shape.step_to(i / columns, i % columns);
  for (Index i = 0; i < cells * offsets.count; ++i) {
    routes[i] = shape.route(int(i / offsets.count), offsets.data + i % offsets.count * columns);
  }
  look_up_each(exec, {distinct.get(), bricks, columns}, {steps, around, columns},
               near_memory.get());
  fill_bytes(exec, cell_memory.get(), 0xff, (bricks + 1) * cells * sizeof(Row));
  for_each_scalar(
      exec, keys.count, VX_KERNEL(Index row) {
        voxel_in[Index{brick_of[row]} * cells + shape.cell_of(keys.data + row * columns)] =
            Row(row);
      });
  for_each_scalar(
      exec, keys.count, VX_KERNEL(Index row) {
        const Row* const own = near + Index{brick_of[row]} * around;
        const uint16_t* const route =
            routes + shape.cell_of(keys.data + row * columns) * offsets.count;
        for (Index i = 0; i < offsets.count; ++i) {
          found[row * offsets.count + i] =
              voxel_in[Index{own[route[i] >> 8]} * cells + (route[i] & 0xff)];
        }
      });
  return true;
}

}  // namespace detail

void adjacent_voxels(Executor& exec, KeyArray keys, KeyArray offsets, int dims, uint64_t reach,
                     Row* voxels) {
  if (keys.count == 0 || offsets.count == 0) return;
  const bool near = exec.cpu_schedule() && reach <= detail::kBrickSide;
  if (near && detail::look_up_bricks(exec, keys, offsets, dims, voxels)) return;
  detail::look_up_each(exec, keys, offsets, voxels);
}

}  // namespace vx
