"""Two scans of one place: whether they can be compared, and in cylinders of what radius."""

import math

import numpy as np

from voxlens.analysis import m3c2
from voxlens.cloud import (
    Extent,
    PointCloud,
    check_comparable,
    horizontal_crs,
    in_degrees,
    same_crs,
)
from voxlens.display import sample_rows

_SAMPLED = 2000
_FEWEST, _WANTED, _MOST = 12, 15, 18  # points of the sparser scan in the median cylinder
_TRIALS = 4


def with_crs_of(other: PointCloud, cloud: PointCloud) -> PointCloud:
    """Return `cloud`. If it has no CRS it is taken to have the other's, as the functions do."""
    if cloud.crs or not other.crs:
        return cloud
    return PointCloud(cloud.points, cloud.attributes, other.crs, metadata=cloud.metadata)


def check_pair(before: PointCloud, after: PointCloud) -> None:
    """Refuse what `m3c2` would, except two scans in the same degrees: those are projected."""
    for name, cloud in (("before", before), ("after", after)):
        if cloud.points.shape[1] != 3:
            raise ValueError(f"{name} has points of shape {cloud.points.shape}; expected (n, 3)")
    ours, theirs = before.crs, after.crs
    # A system without z matches one that has it.
    alike = (ours, theirs), (horizontal_crs(ours), theirs), (ours, horizontal_crs(theirs))
    if not (in_degrees(before) and any(same_crs(*pair) for pair in alike)):
        check_comparable(before=before, after=after)


def overlap(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether the boxes of two scans meet, but for a gap across a floor or a wall."""
    ours, theirs = Extent.of(before), Extent.of(after)
    gaps = np.maximum(np.subtract(theirs.low, ours.high), np.subtract(ours.low, theirs.high))
    sides = np.subtract(ours.high, ours.low)
    gaps[sides.argmin()] -= np.ptp(sides)
    return bool((gaps <= 0).all())


def choose_cylinder_radius(
    before: PointCloud, after: PointCloud, start: float, device: str
) -> float:
    """Return a radius of two digits at which most cylinders hold enough of the sparser scan.

    It tries real cylinders, since a spacing says little of foliage, or of the part that both cover.
    """
    radius, core = start, before[sample_rows(len(before), _SAMPLED)]
    for _ in range(_TRIALS):
        change = m3c2(before, after, radius, core=core, device=device)
        has_both = np.isfinite(change["distance"])
        if not has_both.any():
            break
        count = min(np.median(change[name][has_both]) for name in ("count_before", "count_after"))
        if _FEWEST <= count <= _MOST:
            break
        radius = float(f"{radius * math.sqrt(_WANTED / count):.2g}")
    return radius
