#include "bindings/bind.hpp"
#include "mapping/map.hpp"
#include "mapping/matching.hpp"
#include "mapping/registration.hpp"

namespace vx {

void bind_mapping(nb::module_& module) {
  VX_BIND(module, join_voxels);
  VX_BIND(module, flag_far_voxels);
  VX_BIND(module, count_map_points);
  VX_BIND(module, list_map_points);
  VX_BIND(module, nearest_in_map);
  VX_BIND(module, normals_in_map);
  VX_BIND(module, move_points);
  VX_BIND(module, flag_voxel_entries);
  VX_BIND(module, deskew_points);
  VX_BIND(module, classify_shapes);
  VX_BIND(module, sum_pairs);
  VX_BIND(module, sum_agreement);
  VX_BIND(module, match_histograms);
  VX_BIND(module, propose_motions);
  VX_BIND(module, count_votes);
}

}  // namespace vx
