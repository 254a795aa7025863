// Listing the blocks that a depth image reaches.
#include <algorithm>
#include <cstring>

#include "volume/block_lists.hpp"
#include "volume/camera.hpp"

namespace vx {
namespace detail {

// A piece of the camera's view that holds the bands of some pixels.
struct Frustum {
  float left, right, top, bottom, near, far;

  VX_FN LocalBox box(const Pinhole& camera) const {
    const Vector middle = camera.ray((left + right) / 2, (top + bottom) / 2);
    const auto along = [&](int axis, float start, float ray, float& low, float& high) {
      const Vector per_pixel = camera.unprojection[axis];
      const float spread =
          (magnitude(per_pixel.x) * (right - left) + magnitude(per_pixel.y) * (bottom - top)) / 2;
      low = start + lesser(near * (ray - spread), far * (ray - spread));
      high = start + greater(near * (ray + spread), far * (ray + spread));
    };
    LocalBox box;
    along(0, camera.position.x, middle.x, box.low.x, box.high.x);
    along(1, camera.position.y, middle.y, box.low.y, box.high.y);
    along(2, camera.position.z, middle.z, box.low.z, box.high.z);
    return box;
  }
};

// Tests blocks against the six sides of a frustum at once.
struct FrustumSides {
  using Real = Lanes<float, 8>;
  Point<Real> inward;
  Real slack;

  VX_FN FrustumSides(const Pinhole& camera, const Frustum& frustum) {
    // A side is a bound on u z - a z, on v z - a z, or on z. The last two lanes bound nothing.
    const float of_u[8] = {1, -1}, of_v[8] = {0, 0, 1, -1};
    const float of_z[8] = {-frustum.left, frustum.right, -frustum.top, frustum.bottom, 1, -1};
    const float constant[8] = {0, 0, 0, 0, -frustum.near, frustum.far};
    inward = plus(plus(scaled(in_lanes<8>(camera.to_u), Real::load(of_u)),
                       scaled(in_lanes<8>(camera.to_v), Real::load(of_v))),
                  scaled(in_lanes<8>(camera.to_z), Real::load(of_z)));
    slack = Real::load(constant) + block_reach(inward);
  }

  // False if a side has all of a block's voxels beyond it. `offset` leads to the block's centre.
  VX_FN bool reach(Vector offset) const {
    return !(dot(inward, in_lanes<8>(offset)) + slack < 0.f).any();
  }
};

struct Tiles {
  const float* inverse;
  Pinhole camera;
  float truncation;

  // f(frustum), for groups of a tile's pixels whose depths differ by at most a block's side,
  // nearest first. So a tile on the edge of an object does not list all the space behind that.
  template <class F>
  VX_DEVICE void for_each_frustum(Index tile, F f) const {
    using Real = Lanes<float, kDepthTile>;
    const int top = int(tile) / camera.tile_columns * kDepthTile;
    const int left = int(tile) % camera.tile_columns * kDepthTile;
    const auto row = [&](int i) {
      return Real::load(inverse + camera.inverse_index(top + i, left));
    };
    const int pieces = 1 + int(truncation) / kBlockSide;
    Real greatest = 0;
    VX_UNROLL for (int i = 0; i < kDepthTile; ++i) greatest = lane_max(row(i), greatest);
    // These are inverse depths, so the nearest is the greatest. NaN fails every comparison.
    for (float nearest = greatest.max(); nearest > 0; nearest = greatest.max()) {
      const float limit = lesser(1 / (1 / nearest + kBlockSide), nearest);
      Real least = nearest;
      Real::Mask members = 0;  // in each column, a bit for each row
      greatest = 0;
      VX_UNROLL for (int i = 0; i < kDepthTile; ++i) {
        const Real value = row(i);
        const auto inside = (Real(limit) <= value) & (value <= nearest);
        least = select(inside, lane_min(value, least), least);
        members = members | (inside & (1 << i));
        greatest = select(value < limit, lane_max(value, greatest), greatest);
      }
      const auto column_bits = Real::Mask(0x100) << Real::Mask::counting();
      const uint32_t bits = (members | ((Real::Mask(0) < members) & column_bits)).all_bits();
      const uint32_t rows = bits & 0xff, columns = bits >> 8;
      const float near = greater(1 / nearest - truncation, 0), far = 1 / least.min() + truncation;
      // A wide band is cut up, or the box around it would grow with its cube.
      const float length = (far - near) / float(pieces);
      VX_KEEP_LOOP for (int piece = 0; piece < pieces; ++piece) {
        f(Frustum{float(left + lowest_bit(columns)), float(left + bit_length(columns)),
                  float(top + lowest_bit(rows)), float(top + bit_length(rows)),
                  near + float(piece) * length, near + float(piece + 1) * length});
      }
    }
  }

  // f(code, is_reached), for the blocks in the boxes of those. `is_reached()` makes a closer test.
  template <class F>
  VX_DEVICE void for_each_block(Index tile, F f) const {
    for_each_frustum(tile, [&](const Frustum& frustum) {
      const FrustumSides sides(camera, frustum);
      frustum.box(camera).for_each_block([&](Triple block) {
        f(code_of(block), [&] { return sides.reach(minus(centre_of(block), camera.position)); });
      });
    });
  }

  VX_FN static int bit_length(uint32_t byte) { return (bits_as<int32_t>(float(byte)) >> 23) - 126; }
};

inline void list_by_tiles(Executor& exec, Tiles tiles, const Index* starts, Entries entries) {
  for_each_on_gpu(
      exec, tiles.camera.tiles(), VX_KERNEL(Index tile) {
        Index at = starts[tile];
        tiles.for_each_block(tile, [&](int64_t code, auto is_reached) {
          entries.codes[at] = code;
          entries.numbers[at++] = is_reached() ? kNoRow : kLastRow;
        });
      });
}

// Neighbouring tiles mostly reach the same blocks, so a thread leaves out those that it has just
// listed. First appearances keep their order. Returns how many entries are left.
inline Index list_by_chunks(Executor& exec, Tiles tiles, const Index* starts, Entries entries) {
  const Index count = tiles.camera.tiles(), length = chunk_length(exec, count, 64);
  const Scratch<Index> memory(exec, ceil_div(count, length));
  Index* const kept = memory.get();
  for_each_chunk(
      exec, count, length, VX_KERNEL(Index begin, Index end) {
        constexpr int kRecentBits = 9;
        int64_t recent[1 << kRecentBits] = {};  // no block in range has the code 0
        Index at = starts[begin];
        for (Index tile = begin; tile < end; ++tile) {
          tiles.for_each_block(tile, [&](int64_t code, auto is_reached) {
            int64_t& last = recent[uint64_t(code) * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
            if (last != code && is_reached()) entries.codes[at++] = last = code;
          });
        }
        kept[begin / length] = at - starts[begin];
      });
  Index total = 0;
  for (Index begin = 0; begin < count; begin += length) {
    const Index size = kept[begin / length];
    std::memmove(entries.codes + total, entries.codes + starts[begin], size * sizeof(int64_t));
    total += size;
  }
  std::fill_n(entries.numbers, total, kNoRow);
  return total;
}

}  // namespace detail

Index count_frame_blocks(Executor& exec, DepthImage depth, Camera camera, double truncation,
                         float* inverse, Index* starts) {
  detail::invert_depths(exec, depth, inverse);
  const detail::Tiles tiles{inverse, detail::Pinhole(camera), float(truncation)};
  for_each_heavy<float>(
      exec, tiles.camera.tiles(), VX_KERNEL(Index tile) {
        Index count = 0;
        tiles.for_each_frustum(tile, [&](const detail::Frustum& frustum) {
          count += frustum.box(tiles.camera).count_blocks();
        });
        starts[tile] = count;
      });
  return detail::total_of_counts(exec, starts, tiles.camera.tiles());
}

Index list_frame_blocks(Executor& exec, const float* inverse, Camera camera, double truncation,
                        BlockList list) {
  using namespace detail;
  const Tiles tiles{inverse, Pinhole(camera), float(truncation)};
  const Scratch<int64_t> codes(exec, list.length);
  const Scratch<Row> numbers(exec, list.length);
  const Entries entries{codes.get(), numbers.get()};
  if (exec.cpu_schedule()) {
    list.length = list_by_chunks(exec, tiles, list.starts, entries);
  } else {
    list_by_tiles(exec, tiles, list.starts, entries);
  }
  return find_distinct_blocks(exec, entries, list);
}

}  // namespace vx
