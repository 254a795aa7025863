"""Choosing a voxel size that suits a cloud, and measuring what that size loses."""

import math
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, check_units, z_scale
from voxlens.display import sample_rows
from voxlens.inspection._summaries import in_one_unit
from voxlens.neighbors import knn
from voxlens.voxels import VoxelGrid, voxelize

_SAMPLED = 2000
_NEIGHBORS = 16


def choose_voxel_size(points: Any, device: Any = None) -> float:
    """Return 1, 2 or 5 times a power of ten, such that a voxel holds a handful of points."""
    check_units(points)
    points = in_one_unit(PointCloud(points).points, z_scale(points))
    if not np.isfinite(points).all():
        points = points[np.isfinite(points).all(axis=1)]
    reach = _reach(points, device)
    if reach == 0:  # most points are duplicates, so measure between the distinct ones
        extent = float(np.ptp(points, axis=0).max()) if len(points) else 0
        if extent / 1e9 < np.finfo(points.dtype).tiny:
            return 1.0
        fine = voxelize(points, extent / 1e9, origin=points[0], device=device)
        reach = _reach(points[fine.select("first")], device)
    return _round_size(reach) if 0 < reach < math.inf else 1.0


def _reach(points: np.ndarray, device: Any) -> float:
    """Return the median radius that holds a point's neighbours."""
    if len(points) < 2:
        return 0
    sample = points[sample_rows(len(points), _SAMPLED)]
    k = min(_NEIGHBORS, max(len(points) // 4, 2))
    return float(np.median(knn(points, sample, k, device=device)[0][:, -1]))


def _round_sizes_near(length: float) -> list[float]:
    exponent = math.floor(math.log10(length))
    return [float(f"{digit}e{exponent + step}") for step in (-1, 0, 1) for digit in (1, 2, 5)]


def _round_size(length: float) -> float:
    """Return the nearest of 1, 2 or 5 times a power of ten, by ratio."""
    return min(_round_sizes_near(length), key=lambda size: abs(math.log(size / length)))


def next_round_size(size: float, direction: int) -> float:
    """Return the first round size above `size`, or below it for a direction of -1."""
    beyond = (other for other in _round_sizes_near(size) if direction * (other - size) > 0)
    return min(beyond) if direction > 0 else max(beyond)


def interpolation_errors(grid: VoxelGrid, points: Any) -> np.ndarray:
    """Return each point's last coordinate as restored from the voxels, minus the true one.

    The error is NaN for a point that the grid left out.
    """
    z = PointCloud(points).points[:, -1]
    errors = grid.interpolate(grid.pool(z))
    with np.errstate(invalid="ignore"):
        errors -= z
    return errors
