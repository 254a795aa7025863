"""A tile's normals and features, which are those that `vx.features` gives the survey as one."""

from typing import Any

import numpy as np

from voxlens.analysis import features
from voxlens.cloud import PointCloud, is_finite
from voxlens.neighbors import knn
from voxlens.tiles._distant import Lookup

K = 16

Shapes = dict[str, np.ndarray]


def shapes_of(
    own: PointCloud, points: np.ndarray, rows: slice, names: list[str], device: Any
) -> Shapes:
    """Of a tile, whose points are these `rows` among those that it has borrowed."""
    cloud = PointCloud(points, crs=own.crs, metadata=own.metadata)
    if "scan" in own and own["scan"].dtype.kind in "iu" and own["scan"].ndim == 1:
        # Borrowed points are of no scan, since their files' numbers mean other scanners.
        cloud["scan"] = np.full(len(cloud), -1)
        cloud["scan"][rows] = own["scan"]
    shapes = features(cloud, K, names=names, device=device)
    return {name: values[rows] for name, values in shapes.items()}


def reaching_beyond(
    buffer: float, own: PointCloud, points: np.ndarray, eigenvalues: np.ndarray, device: Any
) -> np.ndarray:
    """The tile's rows whose K nearest, among it and what it borrowed, are not within the buffer."""
    if is_finite(points).sum() < K:
        return np.flatnonzero(is_finite(own.points))
    # No two of K points are further apart than the root of 2 K times their total variance.
    rows = np.flatnonzero(2 * K * (eigenvalues @ np.ones(3)) > buffer**2)
    if not len(rows):
        return rows
    distances = knn(PointCloud(points, crs=own.crs), own.points[rows], K, device=device)[0]
    return rows[distances[:, -1] > buffer]


def mend_from_all_tiles(shapes: Shapes, rows: np.ndarray, lookup: Lookup) -> None:
    """Gives these rows the shapes of their true neighbourhoods."""
    own = lookup.own
    cloud, own_rows = lookup.joined(lookup.nearest(own.points[rows], K).parts)
    if len(cloud) == len(own):
        return
    for name, values in shapes_of(own, cloud.points, own_rows, list(shapes), lookup.device).items():
        shapes[name][rows] = values[rows]
