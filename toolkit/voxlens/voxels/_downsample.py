"""`voxel_downsample`, for a cloud that is all in memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, warn_of_withheld, without_withheld
from voxlens.reduce import index_reduce
from voxlens.runtime import opaque_to_pytorch
from voxlens.voxels._grid import VoxelGrid, voxelize
from voxlens.voxels._reduction import (
    Reduction,
    checked_reduce,
    pool_any,
    reduction_for,
    reductions_for,
)


@opaque_to_pytorch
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

    [An attribute's meaning](attributes.md) decides what becomes of it. Measurements go by mean, and
    labels and identifiers by mode. A pulse's fields come from the voxel's first point. NaN and a
    LAS file's no-data take no part, and withheld points are left out, with a warning.

    Args:
        voxel_size: as in `voxelize`. So is `origin`.
        keep: `"centroid"`; or `"first"`, `"nearest"`, `"lowest"` or `"highest"`, which keep whole,
            real points as in `VoxelGrid.select`.
        reduce: reductions by attribute, such as `{"intensity": "max"}`, in place of the above:
            `"sum"`, `"mean"`, `"min"`, `"max"`, `"first"` or `"mode"`. An integer sum that its
            dtype cannot hold comes back as int64.

    Returns:
        a `PointCloud` with the same CRS and metadata, in the order of `voxelize`'s voxels.

    Raises:
        ValueError: `reduce` names an attribute that is absent, or comes with another `keep` than
            `"centroid"`.

    >>> cloud = vx.PointCloud(np.zeros((3, 3)), {"label": [2, 2, 6], "intensity": [250, 250, 253]})
    >>> vx.voxel_downsample(cloud, 1).attributes
    {'label': array([2]), 'intensity': array([251])}
    """
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    reductions = reductions_for(cloud, checked_reduce(keep, reduce))
    kept = without_withheld(cloud)
    grid = voxelize(kept, voxel_size, origin=origin, device=device)
    warn_of_withheld(len(cloud) - len(kept))
    if keep != "centroid":
        return kept[grid.select(keep)]
    attributes = {name: _pooled(grid, kept[name], each) for name, each in reductions.items()}
    return PointCloud(grid.centroids, attributes, cloud.crs, metadata=cloud.metadata)


def pool_attribute(grid: VoxelGrid, cloud: PointCloud, name: str) -> np.ndarray:
    """Reduce one attribute as `voxel_downsample` does. The grid must be that of the cloud."""
    return _pooled(grid, cloud[name], reduction_for(cloud, name))


def _pooled(grid: VoxelGrid, values: np.ndarray, reduction: Reduction) -> np.ndarray:
    pool: Callable[..., np.ndarray] = grid.pool
    counts = None
    if (missing := reduction.missing(values)) is not None:
        pool = _pool_without(grid, missing)
        counts = pool(~missing, reduce="sum")
    if reduction.is_integer_mean:
        sums = pool(reduction.terms(values), reduce="sum")
        pooled = reduction.mean(sums, grid.counts if counts is None else counts)
    else:
        pooled = pool_any(pool, values, reduction.how)
    all_missing = None if counts is None else counts == 0
    return reduction.finished(pooled, all_missing, lambda: pool(values, reduce="first"))


def _pool_without(grid: VoxelGrid, missing: np.ndarray) -> Callable[..., np.ndarray]:
    """Return a function like `grid.pool` that leaves out the values marked in `missing`.

    It pools one column at a time, since each column may miss different rows.
    """
    columns = missing.reshape(len(missing), -1).T
    rows = [np.flatnonzero(~column & (grid.inverse >= 0)) for column in columns]

    def pool(values: np.ndarray, reduce: str) -> np.ndarray:
        rest = values.shape[missing.ndim :]
        values = values.reshape(len(values), len(rows), *rest)
        pooled = [
            index_reduce(
                values[at, j], grid.inverse[at], len(grid), reduce=reduce, device=grid.device
            )
            for j, at in enumerate(rows)
        ]
        return np.stack(pooled, axis=1).reshape(len(grid), *missing.shape[1:], *rest)

    return pool
