"""A job's result on a whole scan, with all that is needed to explain one point of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from voxlens.cloud import PointCloud, is_finite
from voxlens.jobs._definition import Job, Results
from voxlens.jobs._layer import Layer
from voxlens.neighbors import NeighborIndex
from voxlens.runtime import counted

T = TypeVar("T")


class Neighbors(NamedTuple):
    """Some points, nearest first."""

    rows: np.ndarray
    distances: np.ndarray

    def first(self, count: int) -> "Neighbors":
        return Neighbors(self.rows[:count], self.distances[:count])

    def without(self, row: int) -> "Neighbors":
        others = self.rows != row
        return Neighbors(self.rows[others], self.distances[others])


@dataclass(frozen=True, eq=False)
class LaterPoints:
    """The later scan of a job that compares two. Its fields are like those of a `Result`."""

    points: np.ndarray
    index: Callable[[], NeighborIndex]


@dataclass(frozen=True, eq=False)
class Result:
    """The values of one layer, and what they were computed from.

    Attributes:
        outputs: all that the function returned. Directions are those of `points`.
        arguments: the function's, by keyword. A default length is given in the cloud's unit.
        cloud: the scan, turned so that z is up if the job needs that. Withheld points are NaN.
        points: the scan as it is drawn: never turned, and with z in the unit of x.
        takes_part: a mask of the points that have the role which the job takes.
        ground: the mask that a job with `needs_ground` was given.
        index: returns an index of the `points` that take part. It is built on the first call.
        later: the scan that it was compared with, if the job `compares`.
        sample: the rows that stand for the whole scan in a chart.
        up: the unit vector that points up among `points`.
        unit: the name of the unit of x and y.
        height_unit: the name of the unit of z in `cloud`.
    """

    job: Job
    layer: Layer
    outputs: Results
    arguments: dict[str, Any]
    cloud: PointCloud
    points: np.ndarray
    takes_part: np.ndarray
    ground: np.ndarray | None
    index: Callable[[], NeighborIndex]
    later: LaterPoints | None
    sample: np.ndarray
    up: np.ndarray
    unit: str
    height_unit: str
    device: str
    _cache: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @property
    def values(self) -> np.ndarray:
        """The output that the layer shows, with a row for each point."""
        return self.outputs[self.layer.writes]

    def once(self, compute: Callable[["Result"], T]) -> T:
        """Return `compute(result)`, and keep it, so that only the first click waits for it."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]

    def nearest(self, point: int, k: int, radius: float = math.inf) -> Neighbors:
        """Return the k nearest of the points that take part. The point itself is one of them."""
        (distances,), (rows,) = self.index().knn(self.points[[point]], k, radius=radius)
        return Neighbors(rows[rows >= 0], distances[rows >= 0])

    def nearest_others(self, point: int, k: int) -> Neighbors:
        return self.nearest(point, k + 1).without(point).first(k)

    @property
    def finite_count(self) -> int:
        return self.once(_count_finite)

    @property
    def marked_count(self) -> int:
        """How many of the points that are drawn are true in a mask."""
        return self.once(_count_marked)

    def share(self, count: int) -> str:
        """Return a number of points and their share of the scan, such as "12 points, 0.4%"."""
        return f"{counted(count, 'point')}, {count / self.finite_count:.1%}"


def blanked(cloud: PointCloud, mask: np.ndarray) -> PointCloud:
    """Return the cloud with NaN for the masked points, as a tile gives them to a job."""
    if not mask.any():
        return cloud
    points = np.where(mask[:, None], np.nan, cloud.points)
    return PointCloud(points, cloud.attributes, cloud.crs, metadata=cloud.metadata)


def _count_marked(result: Result) -> int:
    return int((result.values & is_finite(result.points)).sum())


def _count_finite(result: Result) -> int:
    return int(is_finite(result.points).sum())
