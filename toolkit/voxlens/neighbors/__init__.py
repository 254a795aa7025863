"""Exact neighbour search and interpolation."""

from voxlens.neighbors._forest import MOST_NEIGHBORS, Forest, exclusive_bound
from voxlens.neighbors._index import NeighborIndex, checked_radius, describe_queries, knn
from voxlens.neighbors._interpolate import (
    blend,
    blend_rows,
    checked_blend,
    interpolate,
    weighted_neighbors,
)

__all__ = [
    "MOST_NEIGHBORS",
    "Forest",
    "NeighborIndex",
    "blend",
    "blend_rows",
    "checked_blend",
    "checked_radius",
    "describe_queries",
    "exclusive_bound",
    "interpolate",
    "knn",
    "weighted_neighbors",
]
