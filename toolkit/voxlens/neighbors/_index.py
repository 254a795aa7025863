"""NeighborIndex and knn."""

from typing import Any

import numpy as np

from voxlens.cloud import warn_of_units
from voxlens.neighbors._forest import MOST_NEIGHBORS, Forest, inclusive_bound
from voxlens.runtime import (
    Array,
    Call,
    Device,
    coordinate_dtype,
    describe_points,
    real_number,
    whole_number,
)


class NeighborIndex:
    """A search tree over points, built once on the device.

    Results are exact, ordered by squared distance and then by index, and the same on every device.
    A non-finite point is never a neighbour, and a non-finite query has none.

    Args:
        points: (n, 3) or (n, 2), or a `PointCloud`. The index keeps its own copy.
        device: where to build and search.

    >>> index = vx.NeighborIndex([[0.0, 0, 0], [3, 4, 0]])
    >>> index.knn([[3.0, 4, 0]], k=3)
    (array([[ 0.,  5., inf]]), array([[ 1,  0, -1]], dtype=int32))
    """

    def __init__(self, points: Any, *, device: Any = None) -> None:
        cloud = describe_points(points, "points")
        warn_of_units(points)
        call = Call(device, cloud)
        self._device = call.device
        self._forest = Forest(call, call.take(cloud, coordinate_dtype(cloud)))

    @property
    def device(self) -> Device:
        """Where the index lives."""
        return self._device

    def __len__(self) -> int:
        return self._forest.count

    def __repr__(self) -> str:
        return f"NeighborIndex({len(self):,} points, {self._forest.dtype}, on {self._device})"

    def __reduce__(self) -> tuple:
        raise TypeError("a NeighborIndex cannot be pickled: pickle its points, and build it again")

    def knn(self, queries: Any, k: int) -> tuple[Any, Any]:
        """`(distances, indices)`, each (m, k), padded with inf and -1. k is at most 256."""
        k = whole_number(k, "k", 1, MOST_NEIGHBORS)
        return _nearest(*self._prepare(queries), k)

    def radius(
        self, queries: Any, radius: float, max_neighbors: int | None = None
    ) -> tuple[Any, Any, Any]:
        """`(distances, indices, splits)`: query i owns `splits[i]:splits[i + 1]`, nearest first.

        A point is in when its returned distance is at most `radius`, rounded to that dtype.

        >>> vx.NeighborIndex([[0.0, 0], [1, 0], [5, 0]]).radius([[1.0, 0], [9, 0]], 1)
        (array([0., 1.]), array([1, 0], dtype=int32), array([0, 2, 2]))
        """
        radius = checked_radius(radius)
        most = len(self)
        if max_neighbors is not None:
            most = min(most, whole_number(max_neighbors, "max_neighbors", 1, 2**63))
        call, forest, asked = self._prepare(queries)
        found = forest.within(call, asked, inclusive_bound(radius, forest.dtype), most)
        return call.give(found[0]), call.give(found[1]), call.give(found[2])

    def _prepare(self, queries: Any) -> tuple[Call, Forest, Array]:
        asked = describe_points(queries, "queries", dims=self._forest.dims)
        call = Call.on(self._device, asked)
        forest = self._forest.in_dtype(call, coordinate_dtype(asked))
        return call, forest, call.take(asked, forest.dtype)


def knn(points: Any, queries: Any, k: int, *, device: Any = None) -> tuple[Any, Any]:
    """`NeighborIndex(points).knn(queries, k)`, for points that are searched once.

    >>> vx.knn([[0.0, 0], [1, 0], [5, 0]], [[4.0, 0]], k=2)
    (array([[1., 3.]]), array([[2, 1]], dtype=int32))
    """
    k = whole_number(k, "k", 1, MOST_NEIGHBORS)
    cloud = describe_points(points, "points")
    warn_of_units(points)
    asked = describe_queries(queries, cloud)
    call, dtype = Call(device, cloud, asked), coordinate_dtype(cloud, asked)
    forest = Forest(call, call.take(cloud, dtype), len(asked))
    return _nearest(call, forest, call.take(asked, dtype), k)


def describe_queries(queries: Any, points: Array) -> Array:
    return describe_points(queries, "queries", dims=points.shape[-1] if len(points) else 0)


def checked_radius(radius: Any) -> float:
    radius = real_number(radius, "radius")
    if not radius >= 0:
        raise ValueError(f"radius is {radius}; expected 0 or more")
    return radius


def _nearest(call: Call, forest: Forest, queries: Array, k: int) -> tuple[Any, Any]:
    shape = (len(queries), k)
    distances, indices = call.result(shape, forest.dtype), call.result(shape, np.int32)
    forest.search(call, queries, distances, indices)
    return call.give(distances), call.give(indices)
