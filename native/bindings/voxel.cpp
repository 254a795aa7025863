#include "voxel/voxel.hpp"
#include "bindings/bind.hpp"
#include "voxel/convolution.hpp"

namespace vx {

void bind_voxel(nb::module_& module) {
  VX_BIND(module, number_voxels);
  VX_BIND(module, check_key_range);
  VX_BIND(module, voxel_keys);
  VX_BIND(module, voxel_centers);
  VX_BIND(module, locate);
  VX_BIND(module, adjacent_voxels);
  VX_BIND(module, centroid_distances);
  VX_BIND(module, first_site_outside);
  VX_BIND(module, number_sites);
  VX_BIND(module, submanifold_map);
  VX_BIND(module, number_windows);
  VX_BIND(module, link_windows);
  VX_BIND(module, reverse_map);
  VX_BIND(module, list_pairs);
  VX_BIND(module, sort_by_gaps);
  VX_BIND(module, convolve_rows);
  VX_BIND(module, sum_outer_products);
}

}  // namespace vx
