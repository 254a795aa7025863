"""Exact neighbour search and interpolation."""

from voxlens.neighbors._index import NeighborIndex, knn
from voxlens.neighbors._interpolate import interpolate

__all__ = ["NeighborIndex", "interpolate", "knn"]
