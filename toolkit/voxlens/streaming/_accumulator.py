from voxlens.voxels import VoxelAccumulator  # noqa: F401 - where release 0.1.0's pickles look
