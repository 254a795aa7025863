#include "bindings/bind.hpp"
#include "hash/inspect.hpp"

namespace vx {

void bind_hash(nb::module_& module) {
  VX_BIND(module, find);
  VX_BIND(module, claim);
  VX_BIND(module, withdraw_claims);
  VX_BIND(module, commit);
  VX_BIND(module, number_distinct);
  VX_BIND(module, place_in_slots);
  VX_BIND(module, place_in_slabs);
  VX_BIND(module, remove_rows);
  VX_BIND(module, keep_one_mention);
  VX_BIND(module, hash_keys);
  VX_BIND(module, probe_lengths);
  VX_BIND(module, trace);
  VX_BIND(module, miss_lengths);
  VX_BIND(module, slot_states);
}

}  // namespace vx
