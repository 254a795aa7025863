// M3C2: the distance between two clouds along cylinders. Lague, Brodu and Leroux, ISPRS Journal of
// Photogrammetry and Remote Sensing 82 (2013).
#pragma once

#include "neighbors/neighbors.hpp"

namespace vx {

// A bound is the greatest squared distance that counts.
struct Cylinders {
  Optional<const void*> normals;  // of any length; if null, they are fitted within `normal_bound`
  bool has_one_normal;
  double normal_bound;
  double bound;  // from the axis
  double depth;  // each way along it
  double registration_error;
};

// What to write for each core point. The reals are of the points' type.
struct Changes {
  void* distance;
  void* uncertainty;
  uint8_t* significant;
  Row* count_before;
  Row* count_after;
  void* spread_before;
  void* spread_after;
  void* normals;  // of three columns
};

// `core` may be the own points of `before`.
void measure_change(Executor& exec, Forest before, Forest after, Queries core, Cylinders cylinders,
                    Changes out);

}  // namespace vx
