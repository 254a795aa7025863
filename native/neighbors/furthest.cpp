// Furthest-point sampling. Points are kept in compact buckets, each knowing its furthest point.
// A new sample changes a bucket only if it is nearer to the bucket's box than that point is to the
// earlier samples, so after the first few samples nearly every bucket is skipped.
#include <bit>

#include "neighbors/neighbors.hpp"
#include "primitives/loops.hpp"

namespace vx {
namespace detail {

template <class T>
struct Furthest {
  T distance;  // squared; negative for a point that cannot be chosen
  Row index;

  VX_FN void consider(Furthest other) {
    if (other.distance > distance || (other.distance == distance && other.index < index)) {
      *this = other;
    }
  }

  template <class AnyTeam>
  VX_DEVICE Furthest across(AnyTeam team) const {
    const T most = team_max(team, distance);
    return {most, team_min(team, distance == most ? index : kLastRow)};
  }
};

template <class T>
struct Sampler {
  struct Member {
    Point<T> point;
    Furthest<T> nearest_sample;
  };
  struct Bucket {
    T low[3], high[3];
    Furthest<T> furthest;
  };

  Points<T> points;
  const Row* order;
  Member* all_members;
  Bucket* all_buckets;
  Index count, bucket_size, bucket_count, samples;
  Row* out;
  Index first_step = 0, last_step = 0;

  VX_DEVICE void fill_bucket(Index number) const {
    const Index batch = number / bucket_count, begin = number % bucket_count * bucket_size;
    Bucket bucket{{kInfinity<T>, kInfinity<T>, kInfinity<T>},
                  {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>},
                  {-1, 0}};
    for (Index i = batch * count + begin; i < batch * count + lesser(begin + bucket_size, count);
         ++i) {
      const Point<T> p = points[order[i]];
      const Furthest<T> unsampled{p.finite() ? kInfinity<T> : -1, Row(order[i] - batch * count)};
      all_members[i] = Member{p, unsampled};
      if (!p.finite()) continue;
      const T at[3] = {p.x, p.y, p.z};
      for (int axis = 0; axis < 3; ++axis) {
        bucket.low[axis] = lesser(bucket.low[axis], at[axis]);
        bucket.high[axis] = greater(bucket.high[axis], at[axis]);
      }
      bucket.furthest.consider(unsampled);
    }
    all_buckets[number] = bucket;
  }

  VX_DEVICE static bool is_touched(const Bucket& bucket, Point<T> sample) {
    const auto gap = [&](T x, int axis) {
      return greater(greater(bucket.low[axis] - x, x - bucket.high[axis]), 0);
    };
    return squared_length(gap(sample.x, 0), gap(sample.y, 1), gap(sample.z, 2)) <
           bucket.furthest.distance;
  }

  template <class AnyTeam>
  VX_DEVICE Furthest<T> update(AnyTeam team, Member* members, Index bucket, Point<T> sample) const {
    Furthest<T> furthest{-1, 0};
    const Index end = lesser((bucket + 1) * bucket_size, count);
    for (Index i = bucket * bucket_size + team.lane(); i < end; i += AnyTeam::kSize) {
      Member member = members[i];
      const Point<T> p = member.point;
      const T distance = squared_length(p.x - sample.x, p.y - sample.y, p.z - sample.z);
      member.nearest_sample.distance = lesser(member.nearest_sample.distance, distance);
      members[i].nearest_sample.distance = member.nearest_sample.distance;
      furthest.consider(member.nearest_sample);
    }
    return furthest.across(team);
  }

  // A bucket or member is always handled by the same lane, so lanes share nothing through memory.
  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index batch) const {
    Bucket* const buckets = all_buckets + batch * bucket_count;
    Row chosen = first_step > 0 ? out[batch * samples + first_step] : 0;
    for (Index step = first_step;; ++step) {
      if (team.lane() == 0) out[batch * samples + step] = chosen;
      if (step == last_step) return;
      const Point<T> sample = points[batch * count + chosen];
      const bool usable = sample.finite();
      Furthest<T> furthest{-1, 0};
      for (Index first = 0; first < bucket_count; first += AnyTeam::kSize) {
        const Index own = lesser(first + team.lane(), bucket_count - 1);
        const bool owns = own == first + team.lane();
        uint32_t touched = team.ballot(owns && usable && is_touched(buckets[own], sample));
        for (; touched; touched &= touched - 1) {
          const int lane = lowest_bit(touched);
          const Furthest<T> updated =
              update(team, all_members + batch * count, first + lane, sample);
          if (lane == team.lane()) buckets[own].furthest = updated;
        }
        if (owns) furthest.consider(buckets[own].furthest);
      }
      chosen = furthest.across(team).index;
    }
  }
};

template <class T>
void sample_furthest(Executor& exec, PointArray points, Index samples, Row* out) {
  // Half the square root balances testing the boxes against updating the few buckets touched.
  const Index size = greater(Index{1} << (std::bit_width(uint64_t(points.count)) / 2) >> 1, 32);
  const Index buckets = ceil_div(points.count, size);
  const Scratch<Row> order(exec, points.total());
  spatial_order(exec, points, static_cast<int>(size), order.get());
  const Scratch<typename Sampler<T>::Member> members(exec, points.total());
  const Scratch<typename Sampler<T>::Bucket> boxes(exec, points.batches * buckets);
  Sampler<T> sampler{points.as<T>(), order.get(), members.get(), boxes.get(), points.count,
                     size,           buckets,     samples,       out};
  for_each(exec, points.batches * buckets, VX_KERNEL(Index i) { sampler.fill_bucket(i); });
  // In rounds, between which Ctrl-C is heard. The first samples touch the most points.
  Index steps = exec.on_cpu() ? ceil_div(1 << 24, points.count) : samples;
  do {
    sampler.first_step = sampler.last_step;
    sampler.last_step = lesser(sampler.first_step + steps, samples - 1);
    steps = lesser(2 * steps, ceil_div(1 << 24, buckets));
    if (exec.cpu_schedule()) {
      for_each_task(exec, points.batches, VX_KERNEL(Index batch) { sampler(Solo{}, batch); });
    } else {
      for_each_team(exec, points.batches, sampler);
    }
  } while (sampler.last_step < samples - 1);
}

}  // namespace detail

void furthest_points(Executor& exec, PointArray points, Index samples, Row* out) {
  with_real(points.coordinates.type,
            [&]<class T>(T) { detail::sample_furthest<T>(exec, points, samples, out); });
}

}  // namespace vx
