// Furthest-point sampling of small clouds on a GPU. A work-group holds a whole cloud in registers,
// and updates every gap for every sample. That needs no sort, and one barrier a sample.
#pragma once

#include "neighbors/furthest.hpp"

namespace vx::detail {

template <class T>
struct RegisterSampler {
  static constexpr int kTeams = 16, kItems = kTeams * Team::kSize;
  static constexpr int kOwn = 32 / sizeof(T), kMostPoints = kItems * kOwn;

  // Gaps are kept as their bits, which order alike and have a one-step minimum.
  using Gap = SignedLike<T>;

  struct Furthest {
    Gap gap;
    Row place;

    VX_DEVICE Furthest across(Team team) const {
      const Gap most = team_max(team, gap);
      return {most, team_min(team, gap == most ? place : kLastRow)};
    }
  };

  // Two rows in turn, so that a team that is ahead overwrites nothing that another still reads.
  struct Shared {
    Furthest of_teams[2][kTeams];
  };

  Sampled<T> data;

  VX_DEVICE void operator()(Group group, Shared& shared, Index cloud) const {
    const Team team = group.team;
    const Row begin = Row(data.batch.begin(cloud)), size = Row(data.batch.size(cloud));
    const int item = group.number() * Team::kSize + team.lane();
    const int wanted = static_cast<int>(data.job.samples.size(cloud));
    constexpr Point<T> kNowhere{kNaN<T>, 0, 0};
    Point<T> own[kOwn];
    Gap gaps[kOwn];
    VX_UNROLL for (int i = 0; i < kOwn; ++i) {
      own[i] = i * kItems + item < size ? data.points[begin + i * kItems + item] : kNowhere;
      gaps[i] = own[i].finite() ? bits_as<Gap>(kInfinity<T>) : -1;
      if (gaps[i] < 0) own[i] = {};
    }
    Row last = data.first(cloud);
    for (int step = 0; step < wanted; ++step) {
      if (step > 0 || last == kNoRow) {
        const Point<T> sample = last == kNoRow ? kNowhere : data.points[last];
        const int used = size <= kMostPoints / 2 ? kOwn / 2 : kOwn;
        if (sample.finite()) {
          VX_UNROLL for (int i = 0; i < kOwn; ++i) {
            if (i == kOwn / 2 && i == used) break;
            gaps[i] = lesser(gaps[i], bits_as<Gap>(gap_between<T>(own[i], sample)));
          }
        }
        Furthest best{-1, kLastRow};
        VX_UNROLL for (int i = 0; i < kOwn; ++i) {
          if (i == kOwn / 2 && i == used) break;
          if (gaps[i] > best.gap) best = {gaps[i], i * kItems + item};
        }
        Furthest* const of_teams = shared.of_teams[step % 2];
        best = best.across(team);
        if (team.lane() == 0) of_teams[group.number()] = best;
        group.barrier();
        best = of_teams[team.lane() % kTeams].across(team);
        last = best.place == kLastRow ? kNoRow : begin + best.place;
      }
      if (item == 0) data.write(cloud, step, last);
    }
  }
};

}  // namespace vx::detail
