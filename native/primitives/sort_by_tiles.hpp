// A pass of the radix sort, for a GPU.
//
// Each work-group counts the digits in its tile, and a scan turns the counts into places. Then the
// group sorts its tile in shared memory, so that it writes each digit's pairs as one run. No group
// waits for another, which costs a second reading of the keys.
#pragma once

#include "backend/launch.hpp"
#include "primitives/sort.hpp"

namespace vx::detail {

struct TilePass {
  // A group has an item for each digit.
  static constexpr int kBits = 8, kDigits = 1 << kBits, kTeams = kDigits / Team::kSize;
  // Longer tiles write longer runs. These fill CUDA's shared memory, and an Intel GPU's registers.
  static constexpr int kOwn = Team::kSize == 32 ? 22 : 8, kTile = kDigits * kOwn;

  struct Tallies {
    uint32_t counts[kDigits];
  };
  struct alignas(8) Seen {
    uint32_t lanes, count;  // that have a digit now, and keys that had it before
  };
  struct Staging {
    union {
      Seen seen[kTeams][kDigits];
      uint32_t pairs[2][kTile];
    };
    uint32_t offsets[kDigits], partial_sums[2][kTeams];
  };

  Pairs from, to;
  // Tiles are counted in strips, so that the table to scan stays small.
  uint32_t* in_strip;      // by tile, then by digit: the keys in the strip's earlier tiles
  uint32_t* before_strip;  // by digit, then by strip
  uint32_t* totals;        // of each digit
  Index count;
  int tiles, strips, strip_length;
  int shift;

  VX_FN uint32_t digit_of(uint32_t key) const { return key >> shift & (kDigits - 1); }
  VX_FN int size_of(Index tile) const { return int(lesser(count - tile * kTile, kTile)); }
  VX_DEVICE static int item_of(Group group) {
    return group.number() * Team::kSize + group.team.lane();
  }

  // The sum of the earlier items' values.
  VX_DEVICE static uint32_t sum_before(Group group, uint32_t* of_teams, uint32_t value) {
    const int lane = group.team.lane();
    uint32_t sum = value;
    VX_UNROLL for (int step = 1; step < Team::kSize; step *= 2) {
      const uint32_t earlier = group.team.shuffle(sum, greater(lane - step, 0));
      sum += lane >= step ? earlier : 0;
    }
    if (lane == Team::kSize - 1) of_teams[group.number()] = sum;
    group.barrier();
    for (int team = 0; team < group.number(); ++team) sum += of_teams[team];
    return sum - value;
  }

  VX_DEVICE void tally(Group group, Tallies& shared, Index strip) const {
    const int item = item_of(group);
    uint32_t so_far = shared.counts[item] = 0;
    for (Index tile = strip * strip_length; tile < lesser((strip + 1) * strip_length, tiles);
         ++tile) {
      const int size = size_of(tile);
      const uint32_t* const keys = from.keys + tile * kTile;
      uint32_t own[kOwn];
      VX_UNROLL for (int i = 0; i < kOwn; ++i) own[i] = keys[lesser(i * kDigits + item, size - 1)];
      in_strip[tile * kDigits + item] = so_far;
      group.barrier();
      VX_UNROLL for (int i = 0; i < kOwn; ++i) {
        if (i * kDigits + item < size) group.add(shared.counts[digit_of(own[i])], 1);
      }
      group.barrier();
      so_far = shared.counts[item];
    }
    before_strip[item * strips + strip] = so_far;
  }

  VX_DEVICE void scan(Group group, Tallies& shared, Index digit) const {
    const int item = item_of(group), each = static_cast<int>(ceil_div(strips, kDigits));
    const int begin = item * each, end = lesser(begin + each, strips);
    uint32_t* const row = before_strip + digit * strips;
    uint32_t sum = 0;
    for (int i = begin; i < end; ++i) sum += row[i];
    sum = sum_before(group, shared.counts, sum);
    for (int i = begin; i < end; ++i) {
      const uint32_t here = row[i];
      row[i] = sum;
      sum += here;
    }
    if (item == kDigits - 1) totals[digit] = sum;
  }

  // How many of the team's keys so far have this lane's digit.
  VX_DEVICE static uint32_t rank_in_team(Group group, Seen& of_digit) {
    const uint32_t own = 1u << group.team.lane();
    group.add(of_digit.lanes, own);
    group.team.barrier();
    const Seen seen = of_digit;
    const uint32_t rank = seen.count + popcount(seen.lanes & (own - 1));
    group.team.barrier();
    if (seen.lanes / 2 < own) of_digit = {0, rank + 1};
    group.team.barrier();
    return rank;
  }

  VX_DEVICE void scatter(Group group, Staging& shared, Index tile) const {
    const int item = item_of(group), size = size_of(tile);
    const int first = group.number() * kOwn * Team::kSize + group.team.lane();
    const Pairs source{from.keys + tile * kTile + first, from.values + tile * kTile + first};
    Seen* const seen = shared.seen[group.number()];
    // Padding has the last digit and comes last, so it stays last.
    uint32_t keys[kOwn], ranks[kOwn];
    Row values[kOwn];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      keys[i] = first + i * Team::kSize < size ? source.keys[i * Team::kSize] : ~0u;
    }
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      values[i] = first + i * Team::kSize < size ? source.values[i * Team::kSize] : 0;
    }
    const uint32_t in_earlier_tiles =
        before_strip[item * strips + int(tile) / strip_length] + in_strip[tile * kDigits + item];
    VX_UNROLL for (int team = 0; team < kTeams; ++team) shared.seen[team][item] = {};
    const uint32_t place =
        sum_before(group, shared.partial_sums[0], totals[item]) + in_earlier_tiles;
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      ranks[i] = rank_in_team(group, seen[digit_of(keys[i])]);
    }
    group.barrier();

    uint32_t start = 0;
    VX_UNROLL for (int team = 0; team < kTeams; ++team) start += shared.seen[team][item].count;
    start = sum_before(group, shared.partial_sums[1], start);
    shared.offsets[item] = place - start;
    VX_UNROLL for (int team = 0; team < kTeams; ++team) {
      const uint32_t here = shared.seen[team][item].count;
      shared.seen[team][item].count = start;
      start += here;
    }
    group.barrier();

    VX_UNROLL for (int i = 0; i < kOwn; ++i) ranks[i] += seen[digit_of(keys[i])].count;
    group.barrier();
    VX_UNROLL for (int i = 0; i < kOwn; ++i) shared.pairs[0][ranks[i]] = keys[i];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) shared.pairs[1][ranks[i]] = values[i];
    group.barrier();

    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      const int at = i * kDigits + item;
      const uint32_t key = shared.pairs[0][at], target = shared.offsets[digit_of(key)] + at;
      const Row value = static_cast<Row>(shared.pairs[1][at]);
      if (at < size) to.keys[target] = key, to.values[target] = value;
    }
  }
};

inline void run_pass(Executor& exec, TilePass pass) {
  using Tallies = TilePass::Tallies;
  using Staging = TilePass::Staging;
  for_each_group<Tallies, TilePass::kTeams>(
      exec, pass.strips,
      VX_KERNEL(Group group, Tallies & shared, Index strip) { pass.tally(group, shared, strip); });
  for_each_group<Tallies, TilePass::kTeams>(
      exec, TilePass::kDigits,
      VX_KERNEL(Group group, Tallies & shared, Index digit) { pass.scan(group, shared, digit); });
  for_each_group<Staging, TilePass::kTeams>(
      exec, pass.tiles,
      VX_KERNEL(Group group, Staging & shared, Index tile) { pass.scatter(group, shared, tile); });
}

}  // namespace vx::detail
