"""Isolated points, and statistical outliers."""

from typing import Any

import numpy as np

from voxlens.analysis import (
    ISOLATION_RADIUS,
    isolated,
    isolation,
    mean_neighbor_distances,
    outliers,
)
from voxlens.cloud import PointCloud, Role
from voxlens.jobs._definition import Job, Reach, Surroundings
from voxlens.jobs._explain_noise import explain_isolated, explain_outlier
from voxlens.jobs._layer import Layer
from voxlens.jobs._parameters import Kind, Parameter
from voxlens.neighbors import MOST_NEIGHBORS

_RADIUS = Parameter(
    "isolation_radius",
    Kind.LENGTH,
    "Least radius",
    "a point needs company within this distance, or more where the scan is sparse",
    keyword="radius",
    metres=ISOLATION_RADIUS,
)
_COUNT = Parameter(
    "isolation_count",
    Kind.COUNT,
    "Others needed",
    "a point with fewer others within the radius is isolated",
    keyword="count",
    most=MOST_NEIGHBORS - 1,
)


def _reach_of_isolation(cloud: PointCloud, radius: float | None, count: int) -> Reach:
    return Reach(_RADIUS.length_in(cloud, radius), neighbors=count + 1)


def _isolated_on_tile(
    tile: Surroundings, radius: float | None, count: int, device: Any
) -> np.ndarray:
    """Each point's radius grows with the spacing around it, so a few need distant points."""
    radius, k = _RADIUS.length_in(tile.cloud(), radius), count + 1
    distance = min(radius + 3 * tile.neighborhood_size(k), tile.buffer)
    tile.borrow_buffer(distance)
    found = isolation(tile.cloud(), radius, count, device)
    far = np.flatnonzero((tile.has(Role.USABLE) & (found.reaches > distance))[tile.own])
    if not len(far):
        return found.mask[tile.own]

    # A point's nearest, and then theirs, settle its radius. What lies within that decides.
    places = tile.cloud().points[tile.own][far, :2]
    nearest = tile.borrow_nearest(places, k)
    tile.borrow_nearest(tile.cloud().points[np.unique(nearest[nearest >= 0]), :2], k)
    if len(tile.cloud()) > len(found.mask):
        found = isolation(tile.cloud(), radius, count, device)
    tile.borrow_within(places, found.radii[tile.own][far])
    if len(tile.cloud()) > len(found.mask):
        found = isolation(tile.cloud(), radius, count, device)
    return found.mask[tile.own]


ISOLATED = Job(
    name="isolated",
    summary="a mask of birds, false echoes and strays",
    function=isolated,
    writes=("isolated",),
    parameters=(_RADIUS, _COUNT),
    reach=_reach_of_isolation,
    takes=Role.USABLE,
    needs_metres=True,
    on_tile=_isolated_on_tile,
    layers=(Layer("isolated", "isolated", explain_isolated, mask_names=("kept", "isolated")),),
)


def _reach_of_outliers(cloud: PointCloud, k: int, sigmas: float) -> Reach:
    return Reach(neighbors=k + 1)


def _mean_distances_on_tile(tile: Surroundings, k: int, sigmas: float, device: Any) -> np.ndarray:
    """The threshold comes from all tiles together, so one tile can only measure its points."""
    tile.borrow_neighborhoods(k + 1)
    return mean_neighbor_distances(tile.cloud(), k, device=device)[tile.own]


OUTLIERS = Job(
    name="outliers",
    summary="class 7 or 18 for isolated points, or with --sigmas for statistical outliers",
    function=outliers,
    writes=("outlier",),
    parameters=(
        Parameter(
            "outlier_k",
            Kind.COUNT,
            "Other points, k",
            "how many neighbours a point's mean distance is taken over, with --sigmas",
            keyword="k",
            most=MOST_NEIGHBORS - 1,
        ),
        Parameter(
            "sigmas",
            Kind.NON_NEGATIVE,
            "Deviations",
            "mark the points whose mean distance is this many standard deviations above the "
            "survey's mean",
            on_tiles="mark only isolated points, by the options of isolated",
        ),
    ),
    reach=_reach_of_outliers,
    takes=Role.USABLE,
    on_tile=_mean_distances_on_tile,
    layers=(Layer("outliers", "outlier", explain_outlier, mask_names=("kept", "outlier")),),
)
