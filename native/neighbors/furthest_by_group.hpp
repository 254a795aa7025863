// The GPU schedule of furthest-point sampling: a work-group for each cloud, and an item for each
// bucket. Barriers set the pace, so a round between them takes several samples.
//
// Why that is exact: each team puts up its furthest point, and a bound on the gaps of all its
// others. Gaps only shrink. So as long as the furthest of those leaders, with the samples taken in
// this round counted, is beyond every bound, it is the furthest of all.
#pragma once

#include "neighbors/furthest.hpp"

namespace vx::detail {

// Gaps sort in the order of their bits, and a team finds the greatest integer in one step.
template <class T>
VX_DEVICE T widest(Team team, T gap) {
  if constexpr (sizeof(T) == 4) {
    return bits_as<T>(team_max(team, bits_as<int32_t>(gap)));
  } else {
    return team_max(team, gap);
  }
}

// The furthest point of a set.
template <class T>
struct Leader {
  Point<T> at;
  T gap, others;
  Row index;

  VX_DEVICE static Leader none() { return {{}, -1, -1, kNoRow}; }

  VX_DEVICE void consider(const Site<T>& site, T its_gap) {
    others = greater(others, lesser(gap, its_gap));
    if (is_further(its_gap, Row(site.index), gap, index)) {
      *this = {{site.x, site.y, site.z}, its_gap, others, Row(site.index)};
    }
  }

  // The lane that has the furthest of the team's.
  VX_DEVICE int winner(Team team, T most) const {
    uint32_t lanes = team.ballot(gap == most);
    if (lanes & (lanes - 1))
      lanes = team.ballot(team_min(team, gap == most ? index : kLastRow) == index);
    return lowest_bit(lanes);
  }

  VX_DEVICE Point<T> point_of(Team team, int lane) const {
    return {team.shuffle(at.x, lane), team.shuffle(at.y, lane), team.shuffle(at.z, lane)};
  }

  VX_DEVICE Leader across(Team team) const {
    const T most = widest(team, gap);
    const int lane = winner(team, most);
    return {point_of(team, lane), most, widest(team, lane == team.lane() ? others : gap),
            team.shuffle(index, lane)};
  }
};

template <class T>
struct GroupSampler {
  static constexpr int kTeams = Team::kSize;

  struct Shared {
    Leader<T> leaders[kTeams];
    Point<T> samples[kTeams];
    int count;
  };

  Sampled<T> data;

  // Brings sites [begin, end) up to date with the samples that `reaching` has bits for.
  VX_DEVICE Leader<T> update(Team team, Index begin, Index end, const Shared& shared,
                             uint32_t reaching) const {
    Leader<T> leader = Leader<T>::none();
    for (Index i = begin + team.lane(); i < end; i += Team::kSize) {
      const Site<T> site = data.sites[i];
      T gap = data.gaps[i];
      for (uint32_t bits = reaching; bits; bits &= bits - 1) {
        gap = lesser(gap, gap_between<T>(site, shared.samples[lowest_bit(bits)]));
      }
      leader.consider(site, data.gaps[i] = gap);
    }
    return leader.across(team);
  }

  VX_DEVICE Box<T> box_of(Team team, Index begin, Index end) const {
    Box<T> box;
    for (Index i = begin + team.lane(); i < end; i += Team::kSize) box.cover(data.sites[i]);
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      box.low[axis] = team_min(team, box.low[axis]);
      box.high[axis] = team_max(team, box.high[axis]);
    }
    return box;
  }

  // One team runs this, with a leader in each lane. It returns how many samples it took.
  VX_DEVICE int take_samples(Team team, Shared& shared, Index cloud, Index done, int most) const {
    Leader<T> own = shared.leaders[team.lane()];
    const T bound = widest(team, own.others);
    int count = 0;
    for (; count < most; ++count) {
      const T gap = widest(team, own.gap);
      if (count > 0 && gap <= bound) break;
      const int lane = own.winner(team, gap);
      const Point<T> sample = own.point_of(team, lane);
      if (lane == team.lane()) {
        shared.samples[count] = sample;
        data.write(cloud, done + count, own.index);
      }
      own.gap = lesser(own.gap, gap_between<T>(own.at, sample));
    }
    return count;
  }

  VX_DEVICE void operator()(Group group, Shared& shared, Index cloud) const {
    const Team team = group.team;
    const Index wanted = data.job.samples.size(cloud);
    if (wanted == 0) return;
    const Index begin = data.batch.begin(cloud), end = data.batch.begin(cloud + 1);
    const Index length = ceil_div(end - begin, Team::kSize * kTeams * Team::kSize) * Team::kSize;
    // Buckets are dealt round the teams, so that those which one sample reaches are shared out.
    const auto start = [&](int lane) {
      return lesser(begin + (lane * kTeams + group.number()) * length, end);
    };
    const auto stop = [&](int lane) { return lesser(start(lane) + length, end); };

    Box<T> box;
    Leader<T> own = Leader<T>::none();
    for (int lane = 0; lane < Team::kSize && start(lane) < end; ++lane) {
      const Box<T> its_box = box_of(team, start(lane), stop(lane));
      const Leader<T> its_leader = update(team, start(lane), stop(lane), shared, 0);
      if (lane == team.lane()) box = its_box, own = its_leader;
    }
    const Row first = data.first(cloud);
    Index done = first != kNoRow;
    int count = done && data.points[first].finite();
    if (done && group.number() == 0 && team.lane() == 0) {
      shared.samples[0] = data.points[first];
      data.write(cloud, 0, first);
    }
    group.barrier();

    for (bool changed = true; done < wanted; changed = false) {
      uint32_t reaching = 0;
      for (int i = 0; i < count; ++i)
        reaching |= uint32_t{box.gap_to(shared.samples[i]) < own.gap} << i;
      for (uint32_t lanes = team.ballot(reaching != 0); lanes; lanes &= lanes - 1) {
        const int lane = lowest_bit(lanes);
        const Leader<T> leader =
            update(team, start(lane), stop(lane), shared, team.shuffle(reaching, lane));
        if (lane == team.lane()) own = leader;
        changed = true;
      }
      if (changed) {
        const Leader<T> leader = own.across(team);
        if (team.lane() == 0) shared.leaders[group.number()] = leader;
      }
      group.barrier();
      if (group.number() == 0) {
        const int taken =
            take_samples(team, shared, cloud, done, int(lesser(wanted - done, kTeams)));
        if (team.lane() == 0) shared.count = taken;
      }
      group.barrier();
      done += count = shared.count;
    }
  }
};

}  // namespace vx::detail
