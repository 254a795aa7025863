"""Points with their attributes."""

from voxlens.cloud._cloud import PointCloud

__all__ = ["PointCloud"]
