"""Voxel grids and downsampling."""

from voxlens.voxels._attributes import finished, is_numeric, reductions_for
from voxlens.voxels._digits import as_digits, as_float_digits, mean_of_digits, needs_digits
from voxlens.voxels._downsample import KEEPS, check_keep, voxel_downsample
from voxlens.voxels._grid import VoxelGrid, voxelize
from voxlens.voxels._lattice import Lattice, voxel_keys

__all__ = [
    "KEEPS",
    "Lattice",
    "VoxelGrid",
    "as_digits",
    "as_float_digits",
    "check_keep",
    "finished",
    "is_numeric",
    "mean_of_digits",
    "needs_digits",
    "reductions_for",
    "voxel_downsample",
    "voxel_keys",
    "voxelize",
]
