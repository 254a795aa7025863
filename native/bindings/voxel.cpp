#include "voxel/voxel.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_voxel(nb::module_& module) {
  VX_BIND(module, number_voxels);
  VX_BIND(module, check_key_range);
  VX_BIND(module, voxel_keys);
  VX_BIND(module, voxel_centers);
  VX_BIND(module, locate);
  VX_BIND(module, adjacent_voxels);
  VX_BIND(module, centroid_distances);
}

}  // namespace vx
