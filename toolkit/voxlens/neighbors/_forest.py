"""Search trees on a device, one for each batch, and the searches over them."""

import math

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Call, kernels, point_array
from voxlens.runtime.kernels import Listing, Neighbors, Queries

MOST_NEIGHBORS = 256


class Forest:
    """`queries` is how many a batch will ever be asked, where that is known."""

    def __init__(self, call: Call, points: Array, queries: int | None = None) -> None:
        _, self.batches, self.count, self.dims = point_array(points)
        self.dtype = points.dtype
        self._flat = self._is_quicker_flat(call, math.inf if queries is None else queries)
        shape = kernels.Forest(None, self.dtype, self.batches, self.count, self._flat)
        memory = call.empty((call.run(kernels.forest_bytes, shape),), np.uint8)
        self._native = kernels.Forest(memory, *shape[1:])
        self._widened: Forest | None = None
        call.run(kernels.build_forest, self._native, point_array(points))

    def _is_quicker_flat(self, call: Call, queries: float) -> bool:
        if self.count <= 32:
            return True
        pairs = self.batches * self.count * queries
        if call.gpu_schedule:
            return self.count <= 2048 and pairs <= (1e5 if call.device.is_cpu else 3e8)
        return pairs <= 1e5 or queries <= 16

    def in_dtype(self, call: Call, dtype: np.dtype) -> "Forest":
        """Itself, or for wider queries a float64 copy of itself."""
        if dtype.itemsize <= self.dtype.itemsize:
            return self
        if self._widened is None:
            points = call.empty((self.count, 3), self.dtype)
            call.run(kernels.forest_points, self._native, points)
            self._widened = Forest(call, call.take(points, dtype))
        return self._widened

    def search(
        self,
        call: Call,
        queries: Array,
        distances: Array,
        indices: Array,
        listing: Listing = Listing.DISTANCES,
        bound: float = math.inf,
    ) -> None:
        """Fills the two arrays, whose last axis is k."""
        order = self._order(call, queries)
        out = Neighbors(distances, indices, indices.shape[-1], None, listing)
        call.run(kernels.search, self._native, Queries(point_array(queries), order), bound, out)

    def within(
        self, call: Call, queries: Array, bound: float, most: int
    ) -> tuple[Array, Array, Array]:
        """Counts first, so that exactly the result is allocated, or refused before it is made."""
        order = self._order(call, queries)
        asking = Queries(point_array(queries), order)
        splits = call.result((len(queries) + 1,), np.int64)
        entry_bytes = self.dtype.itemsize + 4
        room = call.obtainable_bytes(len(queries) * most * entry_bytes) // entry_bytes
        total, longest = call.run(
            kernels.count_neighbors, self._native, asking, bound, most, min(room, MOST_ROWS), splits
        )
        if total > min(room, MOST_ROWS):
            raise MemoryError(
                f"this radius finds at least {total} neighbours ({total * entry_bytes} bytes), "
                f"and {min(room, MOST_ROWS)} fit: use a smaller radius, max_neighbors, "
                "or fewer queries at a time"
            )
        distances, indices = call.result((total,), self.dtype), call.result((total,), np.int32)
        out = Neighbors(distances, indices, longest, splits, Listing.DISTANCES)
        call.run(kernels.search, self._native, asking, bound, out)
        return distances, indices, splits

    def _order(self, call: Call, queries: Array) -> Array | None:
        """Queries near each other walk the tree alike, so they are taken together."""
        crowd = 32 if call.device.is_cpu else 1024
        if self._flat or queries.shape[-2] <= crowd:
            return None
        order = call.empty(queries.shape[:-1], np.int32)
        call.run(kernels.spatial_order, point_array(queries), crowd, order)
        return order


def inclusive_bound(radius: float, dtype: np.dtype) -> float:
    """The greatest squared distance whose rounded root is at most `radius`, all in `dtype`."""
    with np.errstate(over="ignore", under="ignore"):
        reach, up = dtype.type(radius), dtype.type(np.inf)
        bound = reach * reach
        while np.sqrt(bound) > reach:
            bound = np.nextafter(bound, -up)
        while bound < up and np.sqrt(np.nextafter(bound, up)) <= reach:
            bound = np.nextafter(bound, up)
    return float(bound)


def exclusive_bound(radius: float, dtype: np.dtype) -> float:
    """The greatest squared distance below the square of `radius`, as PointNet++ compares."""
    with np.errstate(over="ignore", under="ignore"):
        square = dtype.type(radius) * dtype.type(radius)
        return float(np.nextafter(square, dtype.type(0))) if square > 0 else -1.0
