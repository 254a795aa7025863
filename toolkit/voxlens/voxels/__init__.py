"""Voxel grids and downsampling."""

from voxlens.voxels._downsample import voxel_downsample
from voxlens.voxels._grid import VoxelGrid, voxelize
from voxlens.voxels._lattice import voxel_keys

__all__ = ["VoxelGrid", "voxel_downsample", "voxel_keys", "voxelize"]
