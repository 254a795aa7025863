"""Clusters of points that are near each other, and subsets of points that are not."""

from typing import Any

import numpy as np

from voxlens.analysis._neighborhoods import neighborhoods
from voxlens.neighbors import bound_below, checked_radius, inclusive_bound
from voxlens.runtime import kernels, real_number, whole_number


def cluster(
    points: Any, radius: float, min_points: int = 1, *, splits: Any = None, device: Any = None
) -> Any:
    """(n,) int32 labels by DBSCAN, with -1 for noise.

    Core points within `radius` of each other are in one cluster. Any other point joins its nearest
    core point within `radius`, or is noise. Clusters are numbered by their first core point.

    Args:
        points: (n, 3) or (n, 2), or a `PointCloud`. Non-finite points are noise.
        radius: a point at exactly this distance is within it.
        min_points: a core point has this many within `radius`, itself included. With 1, clusters
            are the connected components.
        splits: makes the points a batch. No cluster joins two clouds, and the numbers run on from
            one cloud to the next.
        device: where to compute.

    >>> vx.cluster([[0.0, 0], [9, 0], [1, 0], [5, 5], [9, 1]], 1.5, min_points=2)
    array([ 0,  1,  0, -1,  1], dtype=int32)
    """
    radius, min_points = checked_radius(radius), whole_number(min_points, "min_points", 1)
    call, cloud = neighborhoods(points, splits, device)
    labels = call.result((cloud.points.batch.rows,), np.int32)
    call.run(
        kernels.cluster, *cloud, inclusive_bound(radius, cloud.forest.type), min_points, labels
    )
    return call.give(labels)


def thin(points: Any, spacing: float, *, splits: Any = None, device: Any = None) -> Any:
    """Ascending indices of points of which no two are nearer than `spacing`.

    Every other finite point is nearer than `spacing` to one of them. Points are considered in a
    fixed random order, so the result shows no scan lines, and is the same on every device.
    With `splits`, each cloud of the batch is thinned by itself.

    >>> len(vx.thin([[0.0, 0], [0.1, 0], [0.2, 0], [5, 0]], 1))
    2
    """
    if not (spacing := real_number(spacing, "spacing")) > 0:
        raise ValueError(f"spacing is {spacing}; expected a positive number")
    call, cloud = neighborhoods(points, splits, device)
    dtype, kept = cloud.forest.type, call.empty((cloud.points.batch.rows,), np.int32)
    count = call.run(kernels.thin, *cloud, bound_below(spacing, dtype), kept)
    return call.export(kept.rows(0, count))
