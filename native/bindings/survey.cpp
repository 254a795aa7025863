#include "bindings/bind.hpp"
#include "survey/heights.hpp"
#include "survey/rasters.hpp"

namespace vx {

void bind_survey(nb::module_& module) {
  VX_BIND(module, order_by_place);
  VX_BIND(module, split_places);
  VX_BIND(module, subtract_levels);
  VX_BIND(module, missing_values);
  VX_BIND(module, number_cells);
  VX_BIND(module, mark_cells);
  VX_BIND(module, cell_centres);
  VX_BIND(module, sample_cells);
  VX_BIND(module, close_grid);
  VX_BIND(module, close_pits);
  VX_BIND(module, list_holes);
  VX_BIND(module, scatter_cells);
  VX_BIND(module, fill_notches);
  VX_BIND(module, raise_heights);
}

}  // namespace vx
