// A weak hash can make inserting quadratic. This stops a batch that averages over 1,000 probes.
#pragma once

#include "backend/launch.hpp"
#include "hash/table.hpp"

namespace vx {

struct ProbeBudget {
  static constexpr uint32_t kStep = 64;  // nearly all searches are shorter, and go uncounted

  Index* spent;
  Index allowed;

  // A few keys can be unlucky in a good table, so small batches are allowed as much as 1,000 keys.
  static Index for_keys(Index count) { return kMostMeanProbes * greater(count, 1000); }

  // Call with 1, 2, 3, ... as a search goes on. Long searches are counted at longer intervals.
  VX_DEVICE bool allows(uint32_t probes) const {
    if (probes % kStep != 0) return true;
    const uint32_t step = probes > 16 * kStep ? 16 * kStep : kStep;
    return probes % step != 0 || atomic_add(spent, step) + step <= allowed;
  }
};

}  // namespace vx
