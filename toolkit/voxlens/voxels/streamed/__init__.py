"""Downsampling points that come in pieces: what the accumulator and jobs over tiles share."""

from voxlens.voxels.streamed._recipe import Recipe
from voxlens.voxels.streamed._unfinished import Downsampled, Unfinished, group_positions
from voxlens.voxels.streamed._voxel_table import FIRST, Feed, VoxelTable

__all__ = ["FIRST", "Downsampled", "Feed", "Recipe", "Unfinished", "VoxelTable", "group_positions"]
