#include <bit>

#include "neighbors/furthest_by_group.hpp"
#include "neighbors/furthest_in_registers.hpp"

namespace vx {
namespace detail {

// The CPU schedule: a thread for each cloud.
template <class T>
struct ThreadSampler {
  struct Furthest {
    T gap = -1;
    Row index = kNoRow;

    VX_FN void consider(T its_gap, Row its_index) {
      if (its_gap >= gap && is_further(its_gap, its_index, gap, index))
        *this = {its_gap, its_index};
    }
  };
  struct Bucket {
    Box<T> box;
    Furthest furthest;
  };

  Sampled<T> data;
  Bucket* buckets;
  Row* latest;  // each cloud's last sample so far
  int bits;     // a bucket has 2^bits points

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
                      bucket.furthest.consider(gap, Row(site.index));
                    });
    buckets[number] = bucket;
  }

  VX_DEVICE Row furthest_after(Index cloud, Row last) const {
    const Point<T> sample = last == kNoRow ? Point<T>{kNaN<T>, 0, 0} : data.points[last];
    const bool usable = sample.finite();
    Furthest furthest;
    const Index end = data.batch.first_piece(cloud + 1, bits);
    for (Index number = data.batch.first_piece(cloud, bits); number < end; ++number) {
      Bucket& bucket = buckets[number];
      if (usable && bucket.box.gap_to(sample) < bucket.furthest.gap) {
        Furthest updated;
        for_each_member(cloud, number, [&](const Site<T>& site, T& gap) {
          gap = lesser(gap, gap_between<T>(site, sample));
          updated.consider(gap, Row(site.index));
        });
        bucket.furthest = updated;
      }
      furthest.consider(bucket.furthest.gap, bucket.furthest.index);
    }
    return furthest.index;
  }

  VX_DEVICE void sample(Index cloud, Index step, Index stop) const {
    Row last = step > 0 ? latest[cloud] : data.first(cloud);
    for (stop = lesser(stop, data.job.samples.size(cloud)); step < stop; ++step) {
      if (step > 0 || last == kNoRow) last = furthest_after(cloud, last);
      data.write(cloud, step, last);
    }
    latest[cloud] = last;
  }
};

template <class T>
void sample_by_threads(Executor& exec, Sampled<T> data, int bits) {
  const Splits batch = data.batch;
  const Scratch<typename ThreadSampler<T>::Bucket> buckets(exec, batch.pieces(bits));
  const Scratch<Row> latest(exec, batch.clouds);
  const ThreadSampler<T> sampler{data, buckets.get(), latest.get(), bits};
  for_each_chunk(
      exec, batch.pieces(bits), 64, VX_KERNEL(Index begin, Index end) {
        for (Index i = begin; i < end; ++i) sampler.fill(i);
      });
  // The work is done in rounds, so that Ctrl-C is noticed between them. The first samples touch the
  // most points.
  constexpr Index kWork = 1 << 24;
  for (Index step = 0, steps = ceil_div(kWork, batch.longest + 1);
       step < data.job.samples.longest;) {
    for_each_task(
        exec, batch.clouds, VX_KERNEL(Index cloud) { sampler.sample(cloud, step, step + steps); });
    step += steps;
    steps = lesser(2 * steps, ceil_div(kWork, (batch.longest >> bits) + (Index{8} << bits)));
  }
}

template <class T>
void sample_furthest(Executor& exec, PointArray array, Sampling job) {
  const Splits batch = array.batch;
  using Small = RegisterSampler<T>;
  if (!exec.cpu_schedule() && batch.longest <= Small::kMostPoints) {
    const Small sampler{{array.as<T>(), batch, job, nullptr, nullptr}};
    return for_each_group<typename Small::Shared, Small::kTeams>(exec, batch.clouds, sampler);
  }
  // Half the square root balances testing the boxes against updating the few buckets touched.
  const int bits = greater(int(std::bit_width(uint64_t(batch.longest))) / 2 - 1, 5);
  const Scratch<Row> sorted(exec, batch.rows);
  spatial_order(exec, array, exec.on_cpu() ? 1 << bits : 256, sorted.get());
  const Scratch<Site<T>> sites(exec, batch.rows);
  const Scratch<T> gaps(exec, batch.rows);
  const Sampled<T> data{array.as<T>(), batch, job, sites.get(), gaps.get()};
  const Row* const order = sorted.get();
  for_each_scalar(
      exec, batch.rows, VX_KERNEL(Index i) {
        const Site<T> site = data.sites[i] = Site<T>::of(data.points[order[i]], order[i]);
        data.gaps[i] = site.finite() ? kInfinity<T> : -1;
      });
  if (exec.cpu_schedule()) return sample_by_threads(exec, data, bits);
  for_each_group<typename GroupSampler<T>::Shared>(exec, batch.clouds, GroupSampler<T>{data});
}

}  // namespace detail

void furthest_points(Executor& exec, PointArray points, Sampling job) {
  with_real(points.coordinates.type,
            [&]<class T>(T) { detail::sample_furthest<T>(exec, points, job); });
}

}  // namespace vx
