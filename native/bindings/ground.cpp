#include "survey/ground.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_ground(nb::module_& module) {
  VX_BIND(module, crop_candidates);
  VX_BIND(module, find_lowest_points);
  VX_BIND(module, mark_low_noise);
  VX_BIND(module, open_grid);
  VX_BIND(module, label_fallen_cells);
  VX_BIND(module, count_cells);
  VX_BIND(module, mark_halls);
  VX_BIND(module, grow_ground);
  VX_BIND(module, remove_spikes);
  VX_BIND(module, judge_points);
}

}  // namespace vx
