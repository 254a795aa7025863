#include "neighbors/neighbors.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_neighbors(nb::module_& module) {
  VX_BIND(module, forest_bytes);
  VX_BIND(module, build_forest);
  VX_BIND(module, forest_points);
  VX_BIND(module, forest_order);
  VX_BIND(module, spatial_order);
  VX_BIND(module, search);
  VX_BIND(module, count_neighbors);
  VX_BIND(module, measure_lists);
  VX_BIND(module, triangles);
  VX_BIND(module, interpolation_weights);
  VX_BIND(module, blend_rows);
  VX_BIND(module, blend_channels);
  VX_BIND(module, flatten_indices);
  VX_BIND(module, furthest_points);
}

}  // namespace vx
