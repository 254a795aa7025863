"""A voxel map that grows, and registration against it or against points."""

from voxlens.mapping._map import VoxelMap
from voxlens.mapping._register import Registration, register

__all__ = ["Registration", "VoxelMap", "register"]
