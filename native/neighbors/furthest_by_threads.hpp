// The CPU schedule. Each sample depends on the last, so the work is shared out in rounds.
//
// In a round, one thread takes the buckets with the greatest gaps, and samples from those alone.
// Gaps only shrink, so that is exact for as long as the next sample beats the best bucket that was
// left out. All the threads then apply the round's samples to the other buckets.
#pragma once

#include <algorithm>

#include "neighbors/furthest.hpp"
#include "neighbors/list_results.hpp"

namespace vx::detail {

template <class T>
struct ThreadSampler {
  static constexpr int kLeaders = 128;  // the buckets that a round samples from
  static constexpr int kMostInRound = 256;
  static constexpr int kGroupBits = 5;  // so many buckets are one thread's task

  struct Furthest {
    T gap = -1;
    Row index = kNoRow;

    VX_FN bool beats(const Furthest& other) const {
      return is_further(gap, index, other.gap, other.index);
    }
    VX_FN void consider(const Furthest& other) {
      if (other.gap >= gap && other.beats(*this)) *this = other;
    }
  };
  struct Bucket {
    Box<T> box;
    Furthest furthest;
    Index samples_seen = 0;
  };
  struct Round {
    Index begin, end;  // among the cloud's samples
  };

  Sampled<T> data;
  Bucket* buckets;
  Round* rounds;  // each cloud's latest
  int bits;       // a bucket has 2^bits points

  // Calls f(site, gap) for each point of a bucket.
  template <class F>
  VX_DEVICE void for_each_member(Index cloud, Index bucket, F f) const {
    const Splits& batch = data.batch;
    const Index begin = batch.begin(cloud) + ((bucket - batch.first_piece(cloud, bits)) << bits);
    const Index end = lesser(begin + (Index{1} << bits), batch.begin(cloud + 1));
    for (Index i = begin; i < end; ++i) f(data.sites[i], data.gaps[i]);
  }

  VX_DEVICE void fill(Index number) const {
    Bucket bucket;
    for_each_member(data.batch.cloud_of_piece(number, bits), number,
                    [&](const Site<T>& site, T gap) {
                      bucket.box.cover(site);
                      bucket.furthest.consider({gap, Row(site.index)});
                    });
    buckets[number] = bucket;
  }

  VX_DEVICE void apply(Index cloud, Index number, Point<T> sample) const {
    Bucket& bucket = buckets[number];
    if (!(bucket.box.gap_to(sample) < bucket.furthest.gap)) return;
    Furthest updated;
    for_each_member(cloud, number, [&](const Site<T>& site, T& gap) {
      gap = lesser(gap, gap_between<T>(site, sample));
      updated.consider({gap, Row(site.index)});
    });
    bucket.furthest = updated;
  }

  // The furthest point of the best bucket that is not among the leaders.
  VX_DEVICE Furthest runner_up(Index first, Index end) const {
    if (end - first <= 2 * kLeaders) return {};
    T negated_gaps[kLeaders + 1];
    Row indices[kLeaders + 1];
    Heap<T> best;
    best.start(kLeaders + 1, negated_gaps, indices);
    for (Index number = first; number < end; ++number) {
      const Furthest& next = buckets[number].furthest;
      if (best.size <= kLeaders || next.beats({-negated_gaps[0], indices[0]})) {
        best.add(-next.gap, next.index);
      }
    }
    return {-negated_gaps[0], indices[0]};
  }

  VX_DEVICE void take_samples(Index cloud) const {
    Index step = rounds[cloud].end;
    const Index begin = step, stop = lesser(begin + kMostInRound, data.job.samples.size(cloud));
    rounds[cloud].begin = begin;
    if (begin == stop) return;
    const Index first = data.batch.first_piece(cloud, bits);
    const Index end = data.batch.first_piece(cloud + 1, bits);
    const Furthest left_out = runner_up(first, end);
    Index leaders[2 * kLeaders];
    int count = 0;
    Furthest next;
    for (Index number = first; number < end; ++number) {
      if (!buckets[number].furthest.beats(left_out)) continue;
      leaders[count++] = number;
      next.consider(buckets[number].furthest);
    }
    for (; step < stop && !left_out.beats(next); ++step) {
      const Row given = step == 0 ? data.first(cloud) : kNoRow;
      const Row row = given == kNoRow ? next.index : given;
      data.write(cloud, step, row);
      if (row == kNoRow || !data.points[row].finite()) continue;
      const Point<T> sample = data.points[row];
      Furthest best;
      for (int i = 0; i < count; ++i) {
        apply(cloud, leaders[i], sample);
        best.consider(buckets[leaders[i]].furthest);
      }
      next = best;
    }
    for (int i = 0; i < count; ++i) buckets[leaders[i]].samples_seen = step;
    rounds[cloud].end = step;
  }

  // Applies the latest round's samples to a group of buckets.
  VX_DEVICE void catch_up(Index group) const {
    const Splits& batch = data.batch;
    const Index cloud = batch.cloud_of_piece(group, bits + kGroupBits);
    const Round round = rounds[cloud];
    if (round.begin == round.end || round.end == data.job.samples.size(cloud)) return;
    const Index first = batch.first_piece(cloud, bits) +
                        ((group - batch.first_piece(cloud, bits + kGroupBits)) << kGroupBits);
    const Index end = lesser(first + (1 << kGroupBits), batch.first_piece(cloud + 1, bits));
    Box<T> box;
    T reach = -1;
    for (Index number = first; number < end; ++number) {
      if (buckets[number].samples_seen == round.end) continue;
      box.cover(buckets[number].box);
      reach = greater(reach, buckets[number].furthest.gap);
    }
    if (reach <= 0) return;
    for (Index step = round.begin; step < round.end; ++step) {
      const Point<T> sample = data.points[data.written(cloud, step)];
      if (!sample.finite() || !(box.gap_to(sample) < reach)) continue;
      for (Index number = first; number < end; ++number) {
        if (buckets[number].samples_seen < round.end) apply(cloud, number, sample);
      }
    }
  }
};

template <class T>
void sample_by_threads(Executor& exec, Sampled<T> data, int bits) {
  using Sampler = ThreadSampler<T>;
  const Splits batch = data.batch;
  const Scratch<typename Sampler::Bucket> buckets(exec, batch.pieces(bits));
  const Scratch<typename Sampler::Round> rounds(exec, batch.clouds);
  std::fill_n(rounds.get(), batch.clouds, typename Sampler::Round{});
  const Sampler sampler{data, buckets.get(), rounds.get(), bits};
  for_each_chunk(
      exec, batch.pieces(bits), 16, VX_KERNEL(Index begin, Index end) {
        for (Index i = begin; i < end; ++i) sampler.fill(i);
      });
  const auto is_finished = [&] {
    return std::all_of(rounds.get(), rounds.get() + batch.clouds,
                       [](const auto& round) { return round.begin == round.end; });
  };
  for (;;) {
    for_each_task(exec, batch.clouds, VX_KERNEL(Index cloud) { sampler.take_samples(cloud); });
    if (is_finished()) return;
    if (batch.longest >> bits <= Sampler::kLeaders) continue;  // every bucket is a leader
    for_each_task(
        exec, batch.pieces(bits + Sampler::kGroupBits),
        VX_KERNEL(Index group) { sampler.catch_up(group); });
  }
}

}  // namespace vx::detail
