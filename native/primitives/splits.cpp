#include "primitives/splits.hpp"

#include <random>

#include "primitives/loops.hpp"

namespace vx {

void number_clouds(Executor& exec, Splits batch, Row* clouds) {
  if (!exec.cpu_schedule()) {
    return for_each_on_gpu(
        exec, batch.rows, VX_KERNEL(Index i) { clouds[i] = Row(batch.cloud_of(i)); });
  }
  for_each_chunk(
      exec, batch.rows, chunk_length(exec, batch.rows), VX_KERNEL(Index i, Index end) {
        for (Index cloud = batch.cloud_of(i); i < end; ++cloud) {
          for (const Index last = lesser(batch.begin(cloud + 1), end); i < last; ++i)
            clouds[i] = Row(cloud);
        }
      });
}

void mend_splits(Executor& exec, Splits batch, Index* starts) {
  for_each(
      exec, 1, VX_KERNEL(Index) {
        Index start = starts[0] = 0;
        for (Index cloud = 1; cloud < batch.clouds; ++cloud) {
          start = starts[cloud] = lesser(greater(start, batch.starts[cloud]), batch.rows);
        }
        starts[batch.clouds] = batch.rows;
      });
}

void select_splits(Executor& exec, Splits batch, const Row* rows, Index count, Index* starts) {
  for_each_scalar(
      exec, batch.clouds + 1, VX_KERNEL(Index cloud) {
        starts[cloud] =
            partition_point(0, count, [&](Index i) { return rows[i] < batch.begin(cloud); });
      });
}

void random_ranks(Executor& exec, Splits batch, uint64_t seed, Row* ranks) {
  std::mt19937_64 engine(seed);  // whose numbers the standard fixes
  const uint32_t a = engine(), b = engine(), c = engine(), d = engine();
  for_each_scalar(
      exec, batch.rows, VX_KERNEL(Index i) {
        // Each round permutes the numbers of 31 bits. No row is kLastRow, so it can take that turn.
        uint32_t x = static_cast<uint32_t>(i - batch.begin(batch.cloud_of(i)));
        const uint32_t rounds[] = {a, b, c, d};
        do {
          VX_UNROLL for (int round = 0; round < 4; ++round) {
            x = (x + rounds[round]) * 0x2c1b3c6du & kLastRow;
            x ^= x >> 15;
          }
        } while (x == kLastRow);
        ranks[i] = static_cast<Row>(x);
      });
}

}  // namespace vx
