#include "volume/volume.hpp"

#include "bindings/bind.hpp"

namespace vx {

void bind_volume(nb::module_& module) {
  VX_BIND(module, pixels_with_readings);
  VX_BIND(module, unproject_pixels);
  VX_BIND(module, count_frame_blocks);
  VX_BIND(module, list_frame_blocks);
  VX_BIND(module, fit_pixel_planes);
  VX_BIND(module, fuse_frame);
  VX_BIND(module, localize_sweep);
  VX_BIND(module, number_local_cells);
  VX_BIND(module, fit_cell_planes);
  VX_BIND(module, make_surfels);
  VX_BIND(module, count_surfel_blocks);
  VX_BIND(module, list_surfel_blocks);
  VX_BIND(module, fuse_surfels);
  VX_BIND(module, sample_distances);
  VX_BIND(module, render_volume);
  VX_BIND(module, find_surface_blocks);
  VX_BIND(module, count_mesh);
  VX_BIND(module, write_mesh);
}

}  // namespace vx
