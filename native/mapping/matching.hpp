// Registration without a guess: matches between two clouds' histograms, and the rigid motions that
// they vote for. All of it is float32, on centred clouds.
#pragma once

#include "analysis/analysis.hpp"

namespace vx {

// For each of `count` rows of `queries`, finds the histogram with the greatest dot product. That is
// the nearest, since roots of histograms all have one length. The result has the product's bits
// above the complement of the row, so ties go to the lower row. It is 0 where none is positive.
void match_histograms(Executor& exec, const float* queries, Index count, const float* histograms,
                      Index rows, uint64_t* best);

// Six rows: the x, y and z of the matches' source points, and then those of their target points.
struct Matches {
  const float* coordinates;
  Index count;
  Index length;      // of a row, which is padded with NaN to a multiple of kColumnPadding
  double tolerance;  // a motion explains a match if it takes one point this near to the other
};

// Draws `count` triangles of matches whose sides are as long in both clouds, and writes the motion
// that lays one on the other: a rotation by rows, and a translation. It is NaN if none was found.
void propose_motions(Executor& exec, Matches matches, Index seed, Index count, float* motions);

// How many matches each motion explains.
void count_votes(Executor& exec, Matches matches, const float* motions, Index count, Row* votes);

}  // namespace vx
