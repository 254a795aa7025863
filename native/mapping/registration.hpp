// Moving points, and the sums over pairs of them that align two clouds and judge the result.
#pragma once

#include <array>

#include "voxel/voxel.hpp"

namespace vx {

struct Motion {
  std::array<double, 9> rotation;  // by rows
  std::array<double, 3> translation;
};

// 2-D points come out with z = 0.
void move_points(Executor& exec, PointArray points, Motion motion, void* moved);

// Flags the points within `range` of the origin, but not at it, that enter another voxel than the
// point before them. A scan line stays in a voxel for many points, so this leaves few to hash.
void flag_voxel_entries(Executor& exec, PointArray points, double range, Lattice lattice,
                        uint8_t* flags);

// A steady screw motion: a rotation vector and a velocity, for one unit of time.
struct Twist {
  std::array<double, 3> rotation, velocity;
};

// Moves each point along the twist for its own time, which is from -1 to 1.
void deskew_points(Executor& exec, PointArray points, Twist twist, const void* times, void* moved);

// Writes each neighbourhood's shape from its eigenvalues: see surfaces.hpp. It is 0, for no
// surface, also where the sum of the two greater ones is over `widest`.
void classify_shapes(Executor& exec, Typed eigenvalues, Index count, bool planar, double widest,
                     uint8_t* shapes);

struct Normals {
  Optional<const void*> vectors;
  Optional<const uint8_t*> shapes;  // if null, all count as flat
};

struct Partners {
  PointArray moved;  // the source, centred on the origin and then moved by `motion`
  Motion motion;
  Normals normals;  // the source's, before the motion
  Indices indices;  // of each source point's partner; negative if it has none
  const void* target;
  Normals target_normals;
  bool indexed;  // whether point i's partner is target[indices[i]], or target[i]
  Optional<const void*> plane_normal;  // of the plane that holds the target, if it is a 2-D scan
};

// How a pair's residual r is measured. Its cost is r' W r, with the information matrix W below. n
// is the target's normal. For a 2-D scan, the last two also measure the distance to its plane.
//   kPoint      I
//   kPlane      n n'
//   kGicp       the inverse of the sum of the two surfaces' covariances
enum class Metric { kPoint, kPlane, kGicp };

// The sums over the pairs from which toolkit/voxlens/mapping/_steps.py makes a Gauss-Newton step.
// p is a source point's offset from the source's centre. J is the Jacobian of that point for a
// small rotation about the centre, followed by a translation. w is the pair's robust weight.
template <class T>
struct PairSums {
  T hessian[21];           // w J' W J: the upper triangle, row by row
  T negative_gradient[6];  // -w J' W r
  T weight;                // w
  T moments[9];            // w times the x, y, z, xx, yy, zz, xy, xz and yz of p
};

// Cuts the points into `runs` equal stretches, and writes a PairSums for each. The weights are
// Geman and McClure's, which fall to a quarter where the residual's length is `scale`.
void sum_pairs(Executor& exec, Partners partners, Metric metric, double scale, Index runs,
               void* sums);

// The lengths and the angle by which a pair is judged.
struct Tolerances {
  double bound;       // the greatest squared distance at which it counts as a pair
  double loss_scale;  // as for sum_pairs
  double near;        // the greatest distance at which the source point is near the target
  // A near pair agrees if it is this near to the partner's plane, with normals this parallel...
  double off_plane, cosine;
  double coincident;     // ...or if the points themselves are this near
  double chance;         // the odds that two unrelated normals are that parallel
  bool both_on_surface;  // whether a point is near only if its partner is on a surface too
};

// The sums from which toolkit/voxlens/mapping/_verdict.py judges a pose. m is the source's normal,
// and S is (n m' + m n') / 2. Only points on surfaces are in the matrices.
template <class T>
struct AgreementSums {
  T crossing[21];       // w J' S J, over the pairs
  T flat_crossing[21];  // the same, over those that are flat at both ends
  T weight;             // as in PairSums
  T moments[9];
  T near[21];      // J' m m' J, over the near points
  T agreeing[21];  // J' S J, over those that agree, less what chance would give
  T far[21];       // J' m m' J, over the points that are not near
  T agreeing_points;
  T pairs;              // 1, even for a pair that is on no surface
  T squared_distances;  // r' r, likewise
};

// Writes an AgreementSums for each of `runs` stretches.
void sum_agreement(Executor& exec, Partners partners, Tolerances tolerances, Index runs,
                   void* sums);

}  // namespace vx
