#include "analysis/analysis.hpp"
#include "analysis/change.hpp"
#include "analysis/planes.hpp"
#include "bindings/bind.hpp"

namespace vx {

void bind_analysis(nb::module_& module) {
  VX_BIND(module, describe_nearest);
  VX_BIND(module, describe_within);
  VX_BIND(module, measure_change);
  VX_BIND(module, usable_points);
  VX_BIND(module, group_finite);
  VX_BIND(module, flag_outliers);
  VX_BIND(module, nth_neighbors);
  VX_BIND(module, flag_isolated);
  VX_BIND(module, cluster);
  VX_BIND(module, thin);
  VX_BIND(module, feature_histograms);
  VX_BIND(module, points_to_columns);
  VX_BIND(module, count_near_planes);
  VX_BIND(module, sum_near_planes);
  VX_BIND(module, flag_near_plane);
}

}  // namespace vx
