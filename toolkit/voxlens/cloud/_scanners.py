"""Where each point was scanned from, by `metadata["poses"]` and the attribute `scan`."""

from typing import Any

import numpy as np

from voxlens.cloud._bounds import is_finite
from voxlens.cloud._cloud import PointCloud
from voxlens.cloud._motions import poses_in

# A scanner stands on the ground, near what it sees. In metres, which are E57's only unit.
_MOST_BELOW_ITS_POINTS, _FURTHEST_FROM_ITS_POINTS = 2.0, 1000.0


def scanner_positions(cloud: Any) -> np.ndarray | None:
    """Each point's scanner as (n, 3), with NaN if unknown. None if the cloud has no scanners."""
    if not isinstance(cloud, PointCloud) or "scan" not in cloud:
        return None
    if (poses := poses_in(cloud.metadata)) is None:
        return None
    scans = cloud["scan"]
    if scans.dtype.kind not in "iu" or scans.ndim != 1 or cloud.points.shape[1] != 3:
        return None
    known = (scans >= 0) & (scans < len(poses)) & is_finite(cloud.points)
    scans = np.where(known, scans.astype(np.int64), len(poses))
    places = np.vstack([poses[:, :3, 3], np.full(3, np.nan)])

    # A pose that turns nothing may be a mere offset, as exporters of merged clouds write it.
    is_unturned = np.append((poses[:, :3, :3] == np.eye(3)).all(axis=(1, 2)), False)
    if is_unturned.any():
        low, high = np.full(places.shape, np.inf), np.full(places.shape, -np.inf)
        for axis in range(3):
            np.fmin.at(low[:, axis], scans, cloud.points[:, axis])
            np.fmax.at(high[:, axis], scans, cloud.points[:, axis])
        is_far = np.maximum(low - places, places - high).max(axis=1) > _FURTHEST_FROM_ITS_POINTS
        is_buried = low[:, 2] - places[:, 2] > _MOST_BELOW_ITS_POINTS
        places[is_unturned & (is_far | is_buried)] = np.nan
    return places[scans]
