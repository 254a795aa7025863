// Furthest-point sampling. Points are kept in compact buckets, each knowing its furthest point.
// A new sample changes a bucket only if it is nearer to the bucket's box than that point is to the
// earlier samples, so after the first few samples nearly every bucket is skipped.
#pragma once

#include "neighbors/tree.hpp"
#include "primitives/loops.hpp"

namespace vx::detail {

// A point's gap is its squared distance to the nearest sample, or negative if it is not finite.
template <class T>
VX_FN bool is_further(T gap, Row index, T other_gap, Row other_index) {
  return (gap > other_gap) | ((gap == other_gap) & (index < other_index));
}

template <class T, class A, class B>
VX_FN T gap_between(const A& a, const B& b) {
  return squared_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

template <class T>
struct Box {
  T low[3] = {kInfinity<T>, kInfinity<T>, kInfinity<T>};
  T high[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};

  VX_FN void cover(const Site<T>& site) {
    const T at[3] = {site.x, site.y, site.z};
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      low[axis] = lesser(low[axis], at[axis]);
      high[axis] = greater(high[axis], at[axis]);
    }
  }

  VX_FN void cover(const Box& other) {
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      low[axis] = lesser(low[axis], other.low[axis]);
      high[axis] = greater(high[axis], other.high[axis]);
    }
  }

  VX_FN T gap_to(Point<T> p) const {
    const auto along = [&](T x, int axis) {
      return greater(greater(low[axis] - x, x - high[axis]), 0);
    };
    return squared_length(along(p.x, 0), along(p.y, 1), along(p.z, 2));
  }
};

// The state that the CPU and the GPU schedules share.
template <class T>
struct Sampled {
  Points<T> points;
  Splits batch;
  Sampling job;
  Site<T>* sites;  // each cloud's, along a curve
  T* gaps;

  // Returns the row of a cloud's first sample. kNoRow means that the first finite point is to be
  // found, in the same way as later samples.
  VX_FN Row first(Index cloud) const {
    const Index place = job.firsts ? job.firsts[cloud] : job.first,
                row = batch.begin(cloud) + place;
    const bool exists = place >= 0 && place < batch.size(cloud);
    return exists && (job.pointnet || points[row].finite()) ? static_cast<Row>(row) : kNoRow;
  }

  VX_FN void write(Index cloud, Index step, Row row) const {
    const Index index = job.pointnet ? greater(row - batch.begin(cloud), 0) : row;
    job.indices[job.samples.begin(cloud) + step] = static_cast<Row>(index);
  }

  // The row that `write` was given, in a cloud that has a finite point.
  VX_FN Index written(Index cloud, Index step) const {
    return job.indices[job.samples.begin(cloud) + step] + (job.pointnet ? batch.begin(cloud) : 0);
  }
};

}  // namespace vx::detail
