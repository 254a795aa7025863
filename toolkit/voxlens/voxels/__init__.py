"""Voxel grids, and downsampling: of a whole cloud, or of one that arrives in pieces."""

from voxlens.voxels._accumulator import VoxelAccumulator
from voxlens.voxels._downsample import pool_attribute, voxel_downsample
from voxlens.voxels._grid import VoxelGrid, centroids_of, firsts_of, placing_of, voxelize
from voxlens.voxels._lattice import Lattice, voxel_keys
from voxlens.voxels._reduction import KEEPS

__all__ = [
    "KEEPS",
    "Lattice",
    "VoxelAccumulator",
    "VoxelGrid",
    "centroids_of",
    "firsts_of",
    "placing_of",
    "pool_attribute",
    "voxel_downsample",
    "voxel_keys",
    "voxelize",
]
