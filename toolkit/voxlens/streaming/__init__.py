"""Downsampling more points than fit in memory."""

from voxlens.streaming._accumulator import VoxelAccumulator

__all__ = ["VoxelAccumulator"]
