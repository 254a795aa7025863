"""A voxel map that grows, and registration against it or against points."""

from voxlens.mapping._icp import Registration
from voxlens.mapping._map import VoxelMap
from voxlens.mapping._register import register

__all__ = ["Registration", "VoxelMap", "register"]
