"""Voxel grids, their neighbour maps, and downsampling of a whole cloud or of one in pieces."""

from voxlens.voxels._accumulator import VoxelAccumulator
from voxlens.voxels._downsample import pool_attribute, voxel_downsample
from voxlens.voxels._grid import VoxelGrid, centroids_of, firsts_of, placing_of, voxelize
from voxlens.voxels._lattice import Lattice, voxel_keys
from voxlens.voxels._narrow_products import convolve_rows, outer_products
from voxlens.voxels._neighbor_maps import check_neighbors, pairs_of, reverse_of, sort_by_gaps
from voxlens.voxels._reduction import KEEPS
from voxlens.voxels._windows import Sites, Window

__all__ = [
    "KEEPS",
    "Lattice",
    "Sites",
    "VoxelAccumulator",
    "VoxelGrid",
    "Window",
    "centroids_of",
    "check_neighbors",
    "convolve_rows",
    "firsts_of",
    "outer_products",
    "pairs_of",
    "placing_of",
    "pool_attribute",
    "reverse_of",
    "sort_by_gaps",
    "voxel_downsample",
    "voxel_keys",
    "voxelize",
]
