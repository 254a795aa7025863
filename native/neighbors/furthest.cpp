#include <bit>

#include "neighbors/furthest_by_group.hpp"
#include "neighbors/furthest_by_threads.hpp"
#include "neighbors/furthest_in_registers.hpp"

namespace vx {
namespace detail {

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
