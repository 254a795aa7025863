"""A voxel map that grows, registration with a guess or without one, and odometry."""

# ruff: noqa: F401
# `__all__` is for users. The rest is for the volume and the widgets.
from voxlens.mapping._global import register_global
from voxlens.mapping._map import VoxelMap, contents_of
from voxlens.mapping._odometry import Odometry
from voxlens.mapping._poses import checked_rigid
from voxlens.mapping._register import register
from voxlens.mapping._registration import Registration

__all__ = ["Odometry", "Registration", "VoxelMap", "register", "register_global"]
