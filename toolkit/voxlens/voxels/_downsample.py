"""voxel_downsample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.voxels._grid import VoxelGrid, voxelize
from voxlens.voxels._reduction import Reduction, checked_reduce, pool_any, reductions_for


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
    reductions = reductions_for(cloud, checked_reduce(keep, reduce))
    grid = voxelize(cloud, voxel_size, origin=origin, device=device)
    if keep != "centroid":
        return cloud[grid.select(keep)]
    attributes = {name: _pooled(grid, cloud[name], each) for name, each in reductions.items()}
    return PointCloud(grid.centroids, attributes, cloud.crs, metadata=cloud.metadata)


def _pooled(grid: VoxelGrid, values: np.ndarray, reduction: Reduction) -> np.ndarray:
    if reduction.is_integer_mean:
        sums = grid.pool(reduction.terms(values), "sum")
        return reduction.finished(reduction.mean(sums, grid.counts))
    return reduction.finished(pool_any(grid.pool, values, reduction.how))
