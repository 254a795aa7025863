"""voxel_downsample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.runtime import one_of
from voxlens.voxels._attributes import finished, is_numeric, reductions_for
from voxlens.voxels._digits import as_digits, mean_of_digits
from voxlens.voxels._grid import SELECTIONS, VoxelGrid, voxelize

KEEPS = ("centroid", *SELECTIONS)


def voxel_downsample(
    cloud: Any,
    voxel_size: Any,
    *,
    origin: Any = 0,
    keep: str = "centroid",
    reduce: Mapping[str, str] | None = None,
    device: Any = None,
) -> PointCloud:
    """One point for each voxel, with every attribute in its own dtype.

    Floats, `colors`, `intensity`, `nir` and scan angles go by mean (integers rounded half to even),
    and normals are averaged and renormalised. Booleans, text, other integers and names that contain
    `class` or `label` go by mode.

    Args:
        cloud: a `PointCloud`, or points.
        voxel_size: as in `voxelize`. So is `origin`.
        keep: `"centroid"`, or one of `VoxelGrid.select`'s choices to keep whole, real points.
        reduce: reductions by attribute, such as `{"intensity": "max"}`, in place of the above.
            An integer sum that its dtype cannot hold comes back as int64.
        device: where to compute.

    >>> cloud = vx.PointCloud(np.zeros((3, 3)), {"label": [2, 2, 6], "intensity": [250, 250, 253]})
    >>> vx.voxel_downsample(cloud, 1).attributes
    {'label': array([2]), 'intensity': array([251])}
    """
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    check_keep(keep, reduce)
    reductions = reductions_for(cloud.attributes, reduce)
    grid = voxelize(cloud, voxel_size, origin=origin, device=device)
    if keep != "centroid":
        return cloud[grid.select(keep)]
    attributes = {
        name: _pooled(grid, name, cloud[name], reduction) for name, reduction in reductions.items()
    }
    return PointCloud(grid.centroids, attributes, cloud.crs, metadata=cloud.metadata)


def check_keep(keep: Any, reduce: Any) -> None:
    if one_of(keep, "keep", KEEPS) != "centroid" and reduce:
        raise ValueError(f"reduce is given, but keep={keep!r} keeps whole points as they are")


def _pooled(grid: VoxelGrid, name: str, values: np.ndarray, reduction: str) -> np.ndarray:
    if reduction == "mean" and values.dtype.kind in "biu":
        return _integer_means(grid, values)
    if is_numeric(values):
        return finished(name, reduction, grid.pool(values, reduction), values.dtype)
    texts, codes = np.unique(values, return_inverse=True)
    return texts[grid.pool(codes.reshape(values.shape), reduction)]


def _integer_means(grid: VoxelGrid, values: np.ndarray) -> np.ndarray:
    """From integer sums, which need no doubles on the device and lose no digits of a timestamp."""
    counts = grid.counts.reshape(-1, *[1] * (values.ndim - 1))
    if values.dtype.itemsize < 8:
        return np.rint(grid.pool(values, "sum") / counts).astype(values.dtype)
    return mean_of_digits(
        grid.pool(as_digits(values), "sum"), counts.astype(np.int64), values.dtype
    )
