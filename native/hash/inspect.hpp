// Measurements of a real table, made by the same searches that `find` runs.
#pragma once

#include "hash/table.hpp"

namespace vx {

// Each hash is and-ed with `mask`.
void hash_keys(Executor& exec, KeyFormat format, const void* keys, Index count, uint64_t mask,
               uint64_t* hashes);

void probe_lengths(Executor& exec, TableView table, const void* keys, Index count, Row* lengths);

// Four numbers a probe: the slot or slab, its state, and whether the fingerprint and key matched.
void trace(Executor& exec, TableView table, const void* key, Index* steps);

// For each bucket, the probes after which a search for an absent key ends.
void miss_lengths(Executor& exec, TableView table, Row* lengths);

void slot_states(Executor& exec, TableView table, Index slots, SlotState* states);

}  // namespace vx
