#include "mapping/mapping.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_mapping(nb::module_& module) {
  VX_BIND(module, join_voxels);
  VX_BIND(module, flag_far_voxels);
  VX_BIND(module, count_map_points);
  VX_BIND(module, list_map_points);
  VX_BIND(module, nearest_in_map);
  VX_BIND(module, normals_in_map);
  VX_BIND(module, move_points);
  VX_BIND(module, sum_pairs);
}

}  // namespace vx
