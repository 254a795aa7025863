// Going through a batch of keys.
#pragma once

#include "hash/layouts.hpp"
#include "primitives/loops.hpp"

namespace vx {

// Calls visit(i, key, hash) for each key array[rows[i]]. A GPU hides memory latency behind other
// items. A CPU thread has to look ahead: it prefetches a key's bucket, later the stored key that
// the bucket points to, and only then visits. Fewer than `least_shared` keys are left to one
// thread.
template <class Table, class Rows, class Visit>
void for_each_key(Executor& exec, Table table, const void* array, Rows rows, Index count,
                  Visit visit, Index least_shared = 0) {
  if (!exec.cpu_schedule()) {
    return for_each_on_gpu(
        exec, count, VX_KERNEL(Index i) {
          const void* key = table.keys.at(array, rows[i]);
          visit(i, key, table.keys.hash(key));
        });
  }
  // Each chunk goes in order. So a key's first occurrence is nearly always visited first, and few
  // claims have to be taken over.
  for_each_chunk(
      exec, count, count < least_shared ? least_shared : 8192, VX_KERNEL(Index begin, Index end) {
        constexpr uint64_t kAhead = 32, kRing = 2 * kAhead;
        uint64_t hashes[kRing];
        const auto start = [&](Index i) {
          const uint64_t hash = table.keys.hash(table.keys.at(array, rows[i]));
          hashes[i % kRing] = hash;
          table.prefetch_bucket(hash);
        };
        for (Index i = begin; i < lesser(end, begin + kAhead); ++i) start(i);
        for (Index i = begin; i < end; ++i) {
          if (i + Index{kAhead} < end) {
            start(i + kAhead);
            table.prefetch_key(hashes[(i + kAhead / 2) % kRing]);
          }
          visit(i, table.keys.at(array, rows[i]), hashes[i % kRing]);
        }
      });
}

struct EveryRow {
  VX_FN Index operator[](Index i) const { return i; }
};

// For an operation that compares no keys, and so has none to prefetch.
template <class Table>
struct BucketsOnly : Table {
  VX_FN void prefetch_key(uint64_t) const {}
};

}  // namespace vx
