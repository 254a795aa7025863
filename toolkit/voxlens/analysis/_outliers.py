"""Statistical outliers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis._neighborhoods import descriptions, neighborhoods
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.reduce import Grouping
from voxlens.runtime import Array, Call, kernels, opaque_to_pytorch, real_number, whole_number


@opaque_to_pytorch
def outliers(
    points: Any, k: int = 8, sigmas: float = 2.0, *, splits: Any = None, device: Any = None
) -> Any:
    """Find the points that are unusually far from their neighbours, as PDAL does.

    A point is an outlier if its mean distance to the nearest other points is far above its cloud's
    mean of that. So is a point that is not finite, withheld, or of the noise classes 7 and 18, and
    those take no part. In an aerial scan this also marks tree crowns and wires: use `isolated`.

    Args:
        k: how many other points, from 1 to 255.
        sigmas: how far above, in sample standard deviations. A finite number.
        splits: makes the points a batch, in which each cloud has its own threshold.

    Returns:
        (n,) bool, true for outliers.

    >>> vx.outliers([[0.0, 0], [1, 0], [2, 0], [3, 0], [50, 0]], k=2, sigmas=1)
    array([False, False, False, False,  True])
    """
    if not math.isfinite(sigmas := real_number(sigmas, "sigmas")):
        raise ValueError(f"sigmas is {sigmas}; expected a finite number")
    call, distances, batch = _mean_distances(points, k, splits, device)
    clouds, flags = call.empty(distances.shape, np.int32), call.result(distances.shape, bool)
    call.run(kernels.group_finite, distances, batch, clouds)
    grouping = Grouping(clouds, batch.clouds + 1)
    means, spreads = (grouping.reduce(call, distances, how) for how in ("mean", "std"))
    statistics = clouds, means, spreads, grouping.counts(call)
    call.run(kernels.flag_outliers, distances, len(distances), *statistics, sigmas, flags)
    return call.give(flags)


class DistanceStatistics(NamedTuple):
    """What sets the threshold of `outliers`, for code that has the mean distances on the host.

    Attributes:
        points: how many have a mean distance.
        mean: of those distances.
        squares: the sum of their squared deviations from the mean.
    """

    points: int = 0
    mean: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, distances: np.ndarray) -> "DistanceStatistics":
        known = distances[np.isfinite(distances)].astype(np.float64)
        if not len(known):
            return cls()
        return cls(len(known), float(known.mean()), float(known.var() * len(known)))

    @classmethod
    def joined(cls, parts: Sequence["DistanceStatistics"]) -> "DistanceStatistics":
        points, means, squares = np.transpose(parts)
        mean = points @ means / max(points.sum(), 1)
        between_parts = points @ (means - mean) ** 2
        return cls(int(points.sum()), float(mean), float(squares.sum() + between_parts))

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / max(self.points - 1, 1))

    def threshold(self, sigmas: float) -> float:
        return self.mean + sigmas * self.deviation


def mean_neighbor_distances(points: Any, k: int, *, device: Any = None) -> Any:
    """The values that `outliers` compares. A point that takes no part has NaN, and a lone one 0."""
    call, distances, _ = _mean_distances(points, k, None, device)
    return call.give(distances)


def _mean_distances(
    points: Any, k: Any, splits: Any, device: Any
) -> tuple[Call, Array, kernels.Splits]:
    k = whole_number(k, "k", 1, MOST_NEIGHBORS - 1)
    call, cloud = neighborhoods(points, splits, device, usable_only=True)
    distances = call.result((cloud.points.batch.rows,), cloud.forest.type)
    out = descriptions(mean_distance=distances)
    call.run(
        kernels.describe_nearest, *cloud, math.inf, k + 1, kernels.Viewpoints(None, False), out
    )
    return call, distances, cloud.points.batch
