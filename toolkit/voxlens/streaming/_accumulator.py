from voxlens.voxels import VoxelAccumulator

__all__ = ["VoxelAccumulator"]
