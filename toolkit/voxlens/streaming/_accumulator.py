"""Release 0.1.0 defined `VoxelAccumulator` here, and its pickles name this module."""

from voxlens.voxels import VoxelAccumulator

__all__ = ["VoxelAccumulator"]
