#include "reduce/reduce.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_reduce(nb::module_& module) {
  VX_BIND(module, reduce_by_ranges);
  VX_BIND(module, group_by_index);
  VX_BIND(module, group_by_counting);
  VX_BIND(module, reduce_groups);
  VX_BIND(module, group_sizes);
  VX_BIND(module, add_atomically);
  VX_BIND(module, reduce_to_extremes);
  VX_BIND(module, reduce_to_mode);
  VX_BIND(module, add_few);
  VX_BIND(module, add_few_floats);
  VX_BIND(module, reduce_to_quantile);
  VX_BIND(module, best_positions);
  VX_BIND(module, deviations);
  VX_BIND(module, spreads);
}

}  // namespace vx
