"""A search tree that is built once and searched many times."""

import math
from typing import Any

import numpy as np

from voxlens.cloud import Frame, check_units
from voxlens.neighbors._forest import Forest, Queries, inclusive_bound
from voxlens.neighbors._scaling import z_scaled
from voxlens.neighbors._search import checked_k, checked_radius
from voxlens.runtime import (
    Batch,
    Call,
    Device,
    call_for_pickle,
    coordinate_dtype,
    describe_points,
    describe_splits,
    opaque_to_pytorch,
    whole_number,
)

_PICKLE_VERSION = 2


@opaque_to_pytorch
class NeighborIndex:
    """A search tree over points, built once on the device.

    Results are exact, ordered by squared distance and then by index, and the same on every device.
    A non-finite point is never a neighbour, and a non-finite query has none. An index pickles.

    Args:
        points: the index keeps its own copy.
        splits: makes the points a batch. Each method then needs the `splits` of its queries, with
            as many clouds, and searches cloud by cloud.
        device: where to build and search.

    >>> index = vx.NeighborIndex([[0.0, 0, 0], [3, 4, 0]])
    >>> index.knn([[3.0, 4, 0]], k=3)
    (array([[ 0.,  5., inf]]), array([[ 1,  0, -1]], dtype=int32))
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(self, points: Any, *, splits: Any = None, device: Any = None) -> None:
        cloud, given = describe_points(points, "points"), describe_splits(splits)
        check_units(points)
        call = Call(device, cloud, given)
        batch = Batch.checked(call, given, cloud, keep=True)
        self._device, self._frame = call.device, Frame.of(points)
        taken = call.take(cloud, coordinate_dtype(cloud))
        self._forest = Forest(call, z_scaled(call, taken, self._frame.z_scale), batch)

    @property
    def device(self) -> Device:
        """Where the index lives."""
        return self._device

    def __len__(self) -> int:
        return self._forest.batch.rows

    def __repr__(self) -> str:
        batch = self._forest.batch
        clouds = "" if batch.starts is None else f" in {batch.clouds:,} clouds"
        return (
            f"NeighborIndex({len(self):,} points{clouds}, {self._forest.dtype}, on {self._device})"
        )

    def __getstate__(self) -> dict[str, Any]:
        call, forest = Call.on(self._device), self._forest
        points = np.array(call.read(forest.points(call))[:, : forest.dims])
        return {
            "version": _PICKLE_VERSION,
            "points": points,  # with z in the unit of x
            "frame": tuple(self._frame),
            "splits": forest.batch.stored(),
            "device": self._device.name,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        device = call_for_pickle(state, "index", _PICKLE_VERSION).device
        NeighborIndex.__init__(self, state["points"], splits=state["splits"], device=device)
        self._frame = Frame(*state.get("frame", ()))  # version 1 stored no CRS

    def knn(
        self, queries: Any, k: int, *, splits: Any = None, radius: float = math.inf
    ) -> tuple[Any, Any]:
        """Find each query's nearest points.

        Args:
            k: how many, from 1 to 256.
            radius: points further away are left out.

        Returns:
            `(distances, indices)`, each (m, k), nearest first and padded with inf and -1.
        """
        k, radius = checked_k(k), checked_radius(radius)
        call, forest, asking = self._prepare(queries, splits)
        found = forest.search(call, asking, k, inclusive_bound(radius, forest.dtype), result=True)
        return call.give(found[0]), call.give(found[1])

    def radius(
        self, queries: Any, radius: float, max_neighbors: int | None = None, *, splits: Any = None
    ) -> tuple[Any, Any, Any]:
        """List the points near each query.

        Args:
            radius: a point is in if its returned distance is at most this, rounded to that dtype.
            max_neighbors: keeps only this many of each query's nearest. By default all.

        Returns:
            `(distances, indices, splits)`. Query i owns entries `splits[i]:splits[i + 1]` of the
            first two, nearest first. `splits` is (m + 1,) int64.

        Raises:
            MemoryError: the lists would not fit. It is raised before they are made.

        >>> vx.NeighborIndex([[0.0, 0], [1, 0], [5, 0]]).radius([[1.0, 0], [9, 0]], 1)
        (array([0., 1.]), array([1, 0], dtype=int32), array([0, 2, 2]))
        """
        radius, most = checked_radius(radius), self._most(max_neighbors, "max_neighbors")
        call, forest, asking = self._prepare(queries, splits)
        found = forest.within(call, asking, inclusive_bound(radius, forest.dtype), most)
        return call.give(found[0]), call.give(found[1]), call.give(found[2])

    def count(
        self, queries: Any, radius: float, *, splits: Any = None, limit: int | None = None
    ) -> Any:
        """Count the points near each query. It lists nothing, and is quick however many they are.

        Args:
            radius: as in the method `radius`.
            limit: stops counting at this number, 1 or more.

        Returns:
            (m,) int32.

        >>> vx.NeighborIndex([[0.0, 0], [1, 0], [5, 0]]).count([[1.0, 0], [9, 0]], 1)
        array([2, 0], dtype=int32)
        """
        radius, most = checked_radius(radius), self._most(limit, "limit")
        call, forest, asking = self._prepare(queries, splits)
        return call.give(forest.count(call, asking, inclusive_bound(radius, forest.dtype), most))

    def _most(self, limit: Any, name: str) -> int:
        longest = self._forest.batch.longest
        return longest if limit is None else min(longest, whole_number(limit, name, 1, 2**63))

    def _prepare(self, queries: Any, splits: Any) -> tuple[Call, Forest, Queries]:
        asked = describe_points(queries, "queries", dims=self._forest.dims)
        z_scale = self._frame.z_scale_of(queries, ("the index", "queries"))
        given = describe_splits(splits)
        call = Call.on(self._device, asked, given)
        batch = self._forest.batch.for_queries(call, given, asked, "splits")
        forest = self._forest.in_dtype(call, coordinate_dtype(asked))
        return call, forest, Queries(z_scaled(call, call.take(asked, forest.dtype), z_scale), batch)
