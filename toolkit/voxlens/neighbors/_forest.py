"""Search trees on a device, one for each cloud, and the searches over them."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Batch, Call, kernels, point_array
from voxlens.runtime.kernels import Listing, Neighbors


class Queries(NamedTuple):
    points: Array  # in the forest's dtype
    batch: Batch
    own: bool = False  # whether they are the forest's own points, which it has sorted already
    order: Array | None = None  # as from `spatial_order`, if that is known

    def rows(self, call: Call, start: int, stop: int) -> "Queries":
        if stop - start == self.batch.rows:
            return self
        return Queries(self.points.rows(start, stop), self.batch.cut(call, start, stop))


class Forest:
    """A search tree for each cloud of a batch.

    `queries` is the total number of queries, if that is known, and `k` the neighbours that each
    wants. Where brute force would be quicker, the forest is flat: just a list of the points.
    `needs_tree` rules that out.
    """

    def __init__(
        self,
        call: Call,
        points: Array,
        batch: Batch | None = None,
        queries: float = math.inf,
        k: int = 1,
        *,
        needs_tree: bool = False,
    ) -> None:
        self.batch = batch or Batch.of(points)
        self.dims, self.dtype = points.shape[-1], points.dtype
        flat = not needs_tree and self._is_quicker_flat(call, queries, k)
        shape = kernels.Forest(None, self.dtype, self.batch, flat)
        memory = call.empty((call.run(kernels.forest_bytes, shape),), np.uint8)
        self.native = shape._replace(memory=memory)
        self._widened: Forest | None = None
        call.run(kernels.build_forest, self.native, point_array(points, self.batch))

    def _is_quicker_flat(self, call: Call, queries: float, k: int) -> bool:
        size = self.batch.longest
        if size <= 32:
            return True
        if call.gpu_schedule:
            small = size <= (2048 if k <= 3 else 256)
            return small and size * queries <= (1e5 if call.device.is_cpu else 3e8)
        return size * queries <= 1e5 or queries <= 16 * self.batch.clouds

    def points(self, call: Call) -> Array:
        """Return the points as (n, 3), with NaN for those that were not finite."""
        points = call.empty((self.batch.rows, 3), self.dtype)
        call.run(kernels.forest_points, self.native, points)
        return points

    def in_dtype(self, call: Call, dtype: np.dtype) -> "Forest":
        """Return this forest, or a cached float64 copy if the queries' `dtype` is wider."""
        if dtype.itemsize <= self.dtype.itemsize:
            return self
        widened = self._widened or Forest(call, call.take(self.points(call), dtype), self.batch)
        if not call.capturing:  # a CUDA graph builds nothing until it is replayed
            self._widened = widened
        return widened

    def ordered(self, call: Call, queries: Queries) -> kernels.Queries:
        """Sort the queries in space, since near ones take the same path through the tree."""
        points = point_array(queries.points, queries.batch)
        if queries.own or self.native.flat or queries.batch.longest <= 32:
            return kernels.Queries(points, None, queries.own)
        order = spatial_order(call, points) if queries.order is None else queries.order
        return kernels.Queries(points, order, False)

    def order(self, call: Call) -> Array | None:
        """Return the order that it sorted its points in, or None if it is flat."""
        if self.native.flat:
            return None
        order = call.empty((self.batch.rows,), np.int32)
        call.run(kernels.forest_order, self.native, order)
        return order

    def search(
        self,
        call: Call,
        queries: Queries,
        k: int,
        bound: float = math.inf,
        listing: Listing = Listing.DISTANCES,
        *,
        result: bool = False,
    ) -> tuple[Array, Array]:
        """Return (m, k) distances and indices. `bound` is the greatest squared distance allowed."""
        asking = self.ordered(call, queries)
        allocate, shape = call.result if result else call.empty, (queries.batch.rows, k)
        distances, indices = allocate(shape, self.dtype), allocate(shape, np.int32)
        out = Neighbors(distances, indices, k, None, listing)
        call.run(kernels.search, self.native, asking, bound, out)
        return distances, indices

    def count(self, call: Call, queries: Queries, bound: float, most: int) -> Array:
        counts = call.result((queries.batch.rows,), np.int32)
        call.run(
            kernels.count_neighbors, self.native, self.ordered(call, queries), bound, most, counts
        )
        return counts

    def within(
        self, call: Call, queries: Queries, bound: float, most: int
    ) -> tuple[Array, Array, Array]:
        """Return the distances, indices and splits of each query's `most` nearest within `bound`.

        It counts first, so that it allocates exactly the result, or refuses before it runs out of
        memory.
        """
        rows, entry_bytes = queries.batch.rows, self.dtype.itemsize + 4
        asking, splits = self.ordered(call, queries), call.result((rows + 1,), np.int64)
        room = min(call.obtainable_bytes(rows * most * entry_bytes) // entry_bytes, MOST_ROWS)
        total, longest = call.run(
            kernels.measure_lists, self.native, asking, bound, most, room, splits
        )
        if total > room:
            raise MemoryError(
                f"this radius finds at least {total} neighbours ({total * entry_bytes} bytes), "
                f"and {room} fit: use a smaller radius, max_neighbors, or fewer queries at a time"
            )
        distances, indices = call.result((total,), self.dtype), call.result((total,), np.int32)
        out = Neighbors(distances, indices, longest, splits, Listing.DISTANCES)
        call.run(kernels.search, self.native, asking, bound, out)
        return distances, indices, splits


def spatial_order(call: Call, points: kernels.PointArray, crowd: int | None = None) -> Array:
    """Each cloud's rows along a space-filling curve.

    Up to `crowd` points that are close together may be in any order. The default suits a search.
    """
    order = call.empty((points.batch.rows,), np.int32)
    call.run(kernels.spatial_order, points, crowd or (32 if call.device.is_cpu else 1024), order)
    return order


def inclusive_bound(radius: float, dtype: np.dtype) -> float:
    """The greatest squared distance whose rounded root is at most `radius`, all in `dtype`."""
    if radius == math.inf:
        return radius
    with np.errstate(over="ignore", under="ignore"):
        reach, up = dtype.type(radius), dtype.type(np.inf)
        bound = reach * reach
        while np.sqrt(bound) > reach:
            bound = np.nextafter(bound, -up)
        while bound < up and np.sqrt(np.nextafter(bound, up)) <= reach:
            bound = np.nextafter(bound, up)
    return float(bound)


def bound_below(distance: float, dtype: np.dtype) -> float:
    """The greatest squared distance whose rounded root is less than a positive `distance`."""
    with np.errstate(over="ignore", under="ignore"):
        return inclusive_bound(float(np.nextafter(dtype.type(distance), dtype.type(0))), dtype)


def exclusive_bound(radius: float, dtype: np.dtype) -> float:
    """The greatest squared distance below the square of `radius`, as PointNet++ compares."""
    with np.errstate(over="ignore", under="ignore"):
        square = dtype.type(radius) * dtype.type(radius)
        return float(np.nextafter(square, dtype.type(0))) if square > 0 else -1.0
