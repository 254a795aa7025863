#include "reduce/reduce.hpp"
#include "bindings/bind.hpp"

namespace vx {

// clang-format off
template <> struct Wire<Source> : AsTuple<Source, Typed, Index, Index, void*, int> {};
template <> struct Wire<Destination> : AsTuple<Destination, void*, Index, bool, Row*> {};
template <> struct Wire<Groups> : AsTuple<Groups, Row*, Row*, Row*, Index> {};
template <> struct Wire<Pairs> : AsTuple<Pairs, uint32_t*, Row*> {};
// clang-format on

void bind_reduce(nb::module_& module) {
  VX_BIND(module, reduce_by_ranges);
  VX_BIND(module, group_by_index);
  VX_BIND(module, reduce_groups);
  VX_BIND(module, group_sizes);
  VX_BIND(module, add_atomically);
  VX_BIND(module, reduce_to_mode);
}

}  // namespace vx
