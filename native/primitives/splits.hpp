// A batch of clouds in one array. One cloud is a batch of one, and a dense batch has equal steps.
#pragma once

#include "backend/executor.hpp"

namespace vx {

struct Splits {
  Optional<const Index*> starts;  // of each cloud, and the end of the last; null for equal steps
  Index clouds, rows;
  Index longest;  // no cloud has more rows

  VX_FN Index begin(Index cloud) const { return starts ? starts[cloud] : cloud * longest; }
  VX_FN Index size(Index cloud) const { return begin(cloud + 1) - begin(cloud); }
  VX_DEVICE Index cloud_of(Index row) const {
    return partition_point(1, clouds, [&](Index cloud) { return begin(cloud) <= row; }) - 1;
  }

  // Numbers for pieces of 2^bits rows, into which each cloud is cut. A cloud has at least one, and
  // its last may be unused. That spares a scan, and lets the host size memory without the starts.
  VX_FN Index pieces(int bits) const { return (rows >> bits) + clouds; }
  VX_FN Index first_piece(Index cloud, int bits) const { return (begin(cloud) >> bits) + cloud; }
  VX_DEVICE Index cloud_of_piece(Index piece, int bits) const {
    return partition_point(1, clouds, [&](Index c) { return first_piece(c, bits) <= piece; }) - 1;
  }
};

// Each row's cloud.
void number_clouds(Executor& exec, Splits batch, Row* clouds);

// For starts that nobody could check: the nearest that rise from 0 to the number of rows.
void mend_splits(Executor& exec, Splits batch, Index* starts);

// The starts of a selection of `count` of the batch's rows, which ascend.
void select_splits(Executor& exec, Splits batch, const Row* rows, Index count, Index* starts);

// A random rank below kLastRow for each row. No two in a cloud are equal, and they depend only on
// the seed and the row's place in its cloud.
void random_ranks(Executor& exec, Splits batch, uint64_t seed, Row* ranks);

}  // namespace vx
