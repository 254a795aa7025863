// Moving and converting array elements.
#pragma once

#include <vector>

#include "backend/executor.hpp"
#include "primitives/dtype.hpp"

namespace vx {

void fill_bytes(Executor& exec, void* to, uint8_t byte, Index bytes);

// Every element gets the low bytes of `bits`.
void fill(Executor& exec, Typed to, uint64_t bits, Index count);

void iota(Executor& exec, Row* to, Index count);

// Within the device's reach. `transfer` also crosses to and from the host, and waits.
void copy_bytes(Executor& exec, void* to, const void* from, Index bytes);
void transfer(Executor& exec, void* to, const void* from, Index bytes);

// to[to_rows[i]] = from[from_rows[i]]. A negative target is skipped; a negative source, and
// every source where `from` is null, reads the row `fallback`, or zeros if that is null.
void copy_rows(Executor& exec, void* to, Indices to_rows, Optional<const void*> from,
               Indices from_rows, Index count, Index row_bytes, Optional<const void*> fallback);

// Strides are in bytes.
void copy_strided(Executor& exec, void* to, std::vector<Index> to_strides, const void* from,
                  std::vector<Index> from_strides, std::vector<Index> shape, int item_bytes);

// As NumPy's astype, except that floats do not become integers.
void convert(Executor& exec, Typed to, Typed from, Index count);

// The least and greatest of some integers. A uint64 past int64 counts as negative.
std::pair<int64_t, int64_t> integer_range(Executor& exec, Typed values, Index count);

// A copy of the indices, with -1 for those outside [0, size).
void indices_within(Executor& exec, Indices indices, Index count, Index size, Row* out);

// The positions at which a mask is `wanted`; returns how many.
Index positions_of(Executor& exec, const uint8_t* mask, Index count, bool wanted, Row* positions);

}  // namespace vx
