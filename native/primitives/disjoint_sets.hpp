// Union-find, without locks. Only a root is ever linked, and only ever to a lower one, so a set's
// root is its least member whatever the order of the unions.
#pragma once

#include "backend/launch.hpp"

namespace vx {

struct DisjointSets {
  Row* parents;  // at first, each member itself

  VX_DEVICE Row root_of(Row member) const {
    for (Row parent = atomic_load(parents + member); parent != member;) {
      const Row above = atomic_load(parents + parent);
      if (above != parent) atomic_store(parents + member, above);
      member = parent;
      parent = above;
    }
    return member;
  }

  // Returns the root.
  VX_DEVICE Row unite(Row a, Row b) const {
    for (;;) {
      a = root_of(a);
      b = root_of(b);
      const Row low = lesser(a, b), high = greater(a, b);
      if (a == b || atomic_replace(parents + high, high, low) == high) return low;
    }
  }
};

}  // namespace vx
