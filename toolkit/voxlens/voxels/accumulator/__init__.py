"""Downsampling in memory that follows the voxels, and the steps that a job over tiles shares."""

from voxlens.voxels.accumulator._accumulator import VoxelAccumulator
from voxlens.voxels.accumulator._passes import Feed, accumulated, merged
from voxlens.voxels.accumulator._recipe import Recipe
from voxlens.voxels.accumulator._unfinished import Downsampled, group_positions

__all__ = [
    "Downsampled",
    "Feed",
    "Recipe",
    "VoxelAccumulator",
    "accumulated",
    "group_positions",
    "merged",
]
