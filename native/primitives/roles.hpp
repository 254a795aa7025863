// The part that each point of a cloud may play, as bits. cloud/_roles.py says what they mean.
#pragma once

#include "primitives/points.hpp"

namespace vx {

inline constexpr int kFiniteRole = 1;
inline constexpr int kUsableRole = 2;
inline constexpr int kCandidateRole = 4;

// A byte for each point, or null where the cloud has no such attribute.
struct PointLabels {
  Optional<const uint8_t*> classes;
  Optional<const uint8_t*> withheld;
  Optional<const uint8_t*> return_numbers;
  Optional<const uint8_t*> return_counts;
};

// A point has its class's roles, out of 256, unless it is withheld, not finite or an early return.
// `box` gets the usable points' least and greatest corners, as six values of the points' type.
// Returns the roles that any point has.
int assign_roles(Executor& exec, PointArray points, PointLabels labels, const uint8_t* class_roles,
                 uint8_t* roles, void* box);

// Gives `role` to the usable points of a mask, and takes it from all others.
void replace_role(Executor& exec, uint8_t* roles, Index count, int role, const uint8_t* mask);

// The rows that have every role of `wanted` and none of `unwanted`. Returns how many.
Index rows_with_roles(Executor& exec, const uint8_t* roles, Index count, int wanted, int unwanted,
                      Row* rows);

}  // namespace vx
