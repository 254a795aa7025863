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
  static constexpr int kOwn = (Team::kSize + 1) / 2, kTile = kDigits * kOwn;

  struct Tallies {
    uint32_t counts[kDigits];
  };
  struct Staging {
    uint32_t of_teams[kTeams][kDigits], offsets[kDigits];
    uint32_t keys[kTile];
    Row values[kTile];
  };

  Pairs from, to;
  uint32_t* places;  // by digit, then by tile
  uint32_t* totals;  // of each digit
  Index count, tiles;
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

  VX_DEVICE void tally(Group group, Tallies& shared, Index tile) const {
    const int item = item_of(group), size = size_of(tile);
    const uint32_t* const keys = from.keys + tile * kTile;
    uint32_t own[kOwn];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) own[i] = keys[lesser(i * kDigits + item, size - 1)];
    shared.counts[item] = 0;
    group.barrier();
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      if (i * kDigits + item < size) group.add(shared.counts[digit_of(own[i])], 1);
    }
    group.barrier();
    places[item * tiles + tile] = shared.counts[item];
  }

  VX_DEVICE void scan(Group group, Tallies& shared, Index digit) const {
    const int item = item_of(group), each = static_cast<int>(ceil_div(tiles, kDigits));
    const int begin = item * each, end = lesser(begin + each, static_cast<int>(tiles));
    uint32_t* const row = places + digit * tiles;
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
  VX_DEVICE static uint32_t rank_in_team(Group group, uint32_t* counts, uint32_t digit) {
    const Team team = group.team;
    uint32_t alike = ~0u >> (32 - Team::kSize);
    VX_UNROLL for (int bit = 0; bit < kBits; ++bit) {
      const bool set = digit & 1 << bit;
      const uint32_t votes = team.ballot(set);
      alike &= set ? votes : ~votes;
    }
    const uint32_t earlier = popcount(alike & ((1u << team.lane()) - 1));
    uint32_t before = 0;
    if (earlier == 0) before = group.add(counts[digit], popcount(alike));
    return team.shuffle(before, lowest_bit(alike)) + earlier;
  }

  VX_DEVICE void scatter(Group group, Staging& shared, Index tile) const {
    const int item = item_of(group), size = size_of(tile);
    const int first = group.number() * kOwn * Team::kSize + group.team.lane();
    const Pairs source{from.keys + tile * kTile + first, from.values + tile * kTile + first};
    uint32_t* const counts = shared.of_teams[group.number()];
    // Padding has the last digit and comes last, so it stays last.
    uint32_t keys[kOwn], ranks[kOwn];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      keys[i] = first + i * Team::kSize < size ? source.keys[i * Team::kSize] : ~0u;
    }
    const uint32_t in_earlier_tiles = places[item * tiles + tile];
    VX_UNROLL for (int team = 0; team < kTeams; ++team) shared.of_teams[team][item] = 0;
    const uint32_t place = sum_before(group, shared.keys, totals[item]) + in_earlier_tiles;
    VX_UNROLL for (int i = 0; i < kOwn; ++i) ranks[i] =
        rank_in_team(group, counts, digit_of(keys[i]));
    group.barrier();

    uint32_t start = 0;
    VX_UNROLL for (int team = 0; team < kTeams; ++team) start += shared.of_teams[team][item];
    start = sum_before(group, shared.keys, start);
    shared.offsets[item] = place - start;
    VX_UNROLL for (int team = 0; team < kTeams; ++team) {
      const uint32_t here = shared.of_teams[team][item];
      shared.of_teams[team][item] = start;
      start += here;
    }
    group.barrier();

    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      ranks[i] += counts[digit_of(keys[i])];
      shared.keys[ranks[i]] = keys[i];
    }
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      keys[i] = first + i * Team::kSize < size ? source.values[i * Team::kSize] : 0;
    }
    VX_UNROLL for (int i = 0; i < kOwn; ++i) shared.values[ranks[i]] = static_cast<Row>(keys[i]);
    group.barrier();

    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      const int at = i * kDigits + item;
      if (at >= size) break;
      const uint32_t key = shared.keys[at], target = shared.offsets[digit_of(key)] + at;
      to.keys[target] = key;
      to.values[target] = shared.values[at];
    }
  }
};

inline void run_pass(Executor& exec, TilePass pass) {
  using Tallies = TilePass::Tallies;
  using Staging = TilePass::Staging;
  for_each_group<Tallies, TilePass::kTeams>(
      exec, pass.tiles,
      VX_KERNEL(Group group, Tallies & shared, Index tile) { pass.tally(group, shared, tile); });
  for_each_group<Tallies, TilePass::kTeams>(
      exec, TilePass::kDigits,
      VX_KERNEL(Group group, Tallies & shared, Index digit) { pass.scan(group, shared, digit); });
  for_each_group<Staging, TilePass::kTeams>(
      exec, pass.tiles,
      VX_KERNEL(Group group, Staging & shared, Index tile) { pass.scatter(group, shared, tile); });
}

}  // namespace vx::detail
