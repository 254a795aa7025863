"""Exact neighbour search, interpolation and furthest-point sampling."""

from voxlens.neighbors._forest import (
    Forest,
    Queries,
    bound_below,
    exclusive_bound,
    inclusive_bound,
    spatial_order,
)
from voxlens.neighbors._furthest import furthest_points
from voxlens.neighbors._index import NeighborIndex
from voxlens.neighbors._interpolate import (
    blend,
    blend_linearly,
    blend_rows,
    checked_blend,
    interpolate,
    neighbor_weights,
)
from voxlens.neighbors._scaling import scaled, z_scaled, z_scales
from voxlens.neighbors._search import (
    checked_k,
    checked_radius,
    first_within,
    knn,
    nearest_each_way,
    prepared,
)
from voxlens.neighbors._triangles import triangles
from voxlens.runtime.kernels import MOST_NEIGHBORS

__all__ = [
    "MOST_NEIGHBORS",
    "Forest",
    "NeighborIndex",
    "Queries",
    "blend",
    "blend_linearly",
    "blend_rows",
    "bound_below",
    "checked_blend",
    "checked_k",
    "checked_radius",
    "exclusive_bound",
    "first_within",
    "furthest_points",
    "inclusive_bound",
    "interpolate",
    "knn",
    "nearest_each_way",
    "neighbor_weights",
    "prepared",
    "scaled",
    "spatial_order",
    "triangles",
    "z_scaled",
    "z_scales",
]
