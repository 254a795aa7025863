// Storing a row where several may compete, with one winner whatever order they come in.
#pragma once

#include "backend/launch.hpp"

namespace vx {

// Leaves the lowest row in an entry that starts as kNoRow. If the entry is taken already, this
// also sets `repeated`, which starts as kNoRow too.
VX_DEVICE void keep_first(Row& entry, Index row, Row* repeated) {
  // Without its sign, kNoRow is above every row.
  const uint32_t before = atomic_min(reinterpret_cast<uint32_t*>(&entry), uint32_t(row));
  if (before != uint32_t(kNoRow)) atomic_store(repeated, 0);
}

}  // namespace vx
