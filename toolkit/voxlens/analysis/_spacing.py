"""Clusters of points that are near each other, and subsets of points that are not."""

from typing import Any

import numpy as np

from voxlens.analysis._neighborhoods import neighborhoods
from voxlens.neighbors import bound_below, checked_radius, inclusive_bound
from voxlens.runtime import kernels, opaque_to_pytorch, real_number, whole_number


@opaque_to_pytorch
def cluster(
    points: Any, radius: float, min_points: int = 1, *, splits: Any = None, device: Any = None
) -> Any:
    """Label clusters by DBSCAN.

    Core points within `radius` of each other are in one cluster. Any other point joins its nearest
    core point within `radius`, or is noise. Clusters are numbered by their first core point.

    Args:
        radius: 0 or more. A point at exactly this distance is within it.
        min_points: a core point has this many within `radius`, itself included. With 1, clusters
            are the connected components.
        splits: makes the points a batch. No cluster joins two clouds, and the numbers run on from
            one cloud to the next.

    Returns:
        (n,) int32, with -1 for noise and for non-finite points.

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


@opaque_to_pytorch
def thin(points: Any, spacing: float, *, splits: Any = None, device: Any = None) -> Any:
    """Choose points that keep their distance from each other.

    Points are considered in a fixed random order, so the result shows no scan lines, and is the
    same on every device.

    Args:
        spacing: a positive number. No two points that are kept are nearer than this, and every
            other finite point is nearer than this to one of them.

    Returns:
        their int32 indices, ascending.

    >>> len(vx.thin([[0.0, 0], [0.1, 0], [0.2, 0], [5, 0]], 1))
    2
    """
    if not (spacing := real_number(spacing, "spacing")) > 0:
        raise ValueError(f"spacing is {spacing}; expected a positive number")
    call, cloud = neighborhoods(points, splits, device)
    dtype, kept = cloud.forest.type, call.empty((cloud.points.batch.rows,), np.int32)
    count = call.run(kernels.thin, *cloud, bound_below(spacing, dtype), kept)
    return call.export(kept.rows(0, count))
