// The voxels at some offsets from each voxel. Where u is at an offset from v, v is at its opposite
// from u, so half of a symmetric kernel needs no lookups.
#include "hash/lookup.hpp"
#include "primitives/arrays.hpp"

namespace vx {
namespace detail {

struct Adjacency {
  static constexpr int kMostColumns = 4;
  const int64_t *keys, *offsets;
  Index count, directions, searched;
  Row* voxels;

  // False where the sum is beyond int64.
  VX_FN bool shift(int columns, Index voxel, Index direction, int64_t* key) const {
    int64_t wrapped = 0;
    for (int c = 0; c < columns; ++c) {
      const int64_t own = keys[voxel * columns + c], step = offsets[direction * columns + c];
      key[c] = static_cast<int64_t>(uint64_t(own) + uint64_t(step));
      wrapped |= (own ^ key[c]) & (step ^ key[c]);
    }
    return wrapped >= 0;
  }

  VX_FN void write(Index voxel, Index direction, Row found) const {
    voxels[voxel * directions + direction] = found;
    const Index opposite = directions - 1 - direction;
    if (opposite >= searched && found != kNoRow) voxels[found * directions + opposite] = Row(voxel);
  }
};

// A CPU thread asks for the buckets of several offsets before it reads any.
template <int kColumns>
void look_ahead(Executor& exec, TableView view, Adjacency job) {
  const LinearTable<Keys<int64_t, kColumns>> table(view);
  for_each_chunk(
      exec, job.count, ceil_div(16384, job.searched), VX_KERNEL(Index begin, Index end) {
        constexpr int kAtOnce = 64;
        int64_t keys[kAtOnce][kColumns];
        uint64_t hashes[kAtOnce];
        Row voxels[kAtOnce], directions[kAtOnce];
        int likely[kAtOnce];
        for (Index voxel = begin, direction = 0; voxel < end;) {
          int asked = 0, kept = 0;
          for (int i = 0; i < kAtOnce && voxel < end; ++i) {
            const bool exists = job.shift(kColumns, voxel, direction, keys[asked]);
            hashes[asked] = table.keys.hash(keys[asked]);
            prefetch(table.slots + table.home(hashes[asked]));
            voxels[asked] = Row(voxel);
            directions[asked] = Row(direction);
            asked += exists;
            if (++direction == job.searched) direction = 0, ++voxel;
          }
          // Most absent keys are dropped here, without a branch: their home is empty.
          for (int i = 0; i < asked; ++i) {
            likely[kept] = i;
            kept += !Slot{table.slots[table.home(hashes[i])]}.empty();
          }
          for (int j = 0; j < kept; ++j) table.prefetch_key(hashes[likely[j]]);
          for (int j = 0; j < kept; ++j) {
            const int i = likely[j];
            job.write(voxels[i], directions[i], table.find(keys[i], hashes[i]));
          }
        }
      });
}

}  // namespace detail

void adjacent_voxels(Executor& exec, TableView table, Index count, const int64_t* offsets,
                     Index directions, bool mirrored, Row* voxels) {
  if (directions == 0) return;
  const Index searched = mirrored ? ceil_div(directions, 2) : directions;
  const auto* const keys = static_cast<const int64_t*>(table.keys);
  const detail::Adjacency job{keys, offsets, count, directions, searched, voxels};
  const int columns = table.format.columns;
  fill_bytes(exec, voxels, 0xff, count * directions * sizeof(Row));
  if (exec.cpu_schedule() && table.layout == Layout::kLinear &&
      table.format.hash == HashKind::kDefault) {
    if (columns == 3) return detail::look_ahead<3>(exec, table, job);
    if (columns == 4) return detail::look_ahead<4>(exec, table, job);
  }
  for_each_cell(
      exec, count, searched, VX_KERNEL(Index voxel, Index direction) {
        int64_t key[detail::Adjacency::kMostColumns];
        if (job.shift(columns, voxel, direction, key))
          job.write(voxel, direction, find_row(table, key));
      });
}

}  // namespace vx
