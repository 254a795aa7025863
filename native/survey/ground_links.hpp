// Which neighbours a cell's lowest point joins without a step.
#pragma once

#include "survey/ground_cells.hpp"

namespace vx::detail {

inline constexpr int kLinks = 8;
inline constexpr float kRoughness = 0.4f;  // of a bare slope at most, as a share of the tolerance
inline constexpr int kMaybeGround = kBareCell | kDoubtfulCell | kPitCell;

struct Links {
  Row cells[kLinks];
  int count = 0;
};

// Returns the neighbours that are about level with the cell, if most of them are. Vegetation is
// rough, though a few of its points may line up.
VX_DEVICE Links level_links(const GroundGrid& grid, Index cell, Rules rules) {
  const NearestCells<kLinks> near(grid, lowest_point(grid, cell), kMaybeGround, rules.link, false);
  Links links;
  for (int k = 0; k < near.count; ++k) {
    if (magnitude(near[k].z) > rules.tolerance + 2 * rules.slope * near[k].run()) continue;
    links.cells[links.count++] = near.cell(k);
  }
  if (links.count <= kLinks / 2) links.count = 0;
  return links;
}

// Returns all the cell's neighbours, if they lie with it on one plane that is too steep for them to
// be level.
VX_DEVICE Links sloping_links(const GroundGrid& grid, Index cell, Rules rules) {
  const int among = kMaybeGround | kObjectCell;
  const NearestCells<kLinks> near(grid, lowest_point(grid, cell), among, rules.link, false);
  PlaneFit fit;
  fit.add({0, 0, 0});
  for (int k = 0; k < near.count; ++k) fit.add(near[k]);
  const Plane plane = fit.plane(0.01f);
  const float slope = plane.slope(),
              limit = kRoughness * rules.tolerance * square_root(1 + slope * slope);
  float furthest = magnitude(plane.height);
  Links links;
  for (int k = 0; k < near.count; ++k) {
    furthest = greater(furthest, magnitude(plane.above(near[k])));
    links.cells[k] = near.cell(k);
  }
  if (near.count > kLinks / 2 && slope > 2 * rules.slope && furthest <= limit)
    links.count = near.count;
  return links;
}

}  // namespace vx::detail
