"""Another name for `voxlens.VoxelAccumulator`, which programs and pickles of release 0.1.0 use."""

from voxlens.voxels import VoxelAccumulator

__all__ = ["VoxelAccumulator"]
