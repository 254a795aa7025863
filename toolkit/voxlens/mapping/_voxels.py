"""A map's voxels on a device: a hash table whose values are each voxel's points and their count."""

import copy
import math
from collections.abc import Callable

import numpy as np

from voxlens.hashing import Element, Options, Store, insert
from voxlens.neighbors import bound_below
from voxlens.reduce import Grouping
from voxlens.runtime import Array, Call, interruptible, kernels, point_array
from voxlens.voxels import Lattice


class Voxels:
    """Its changing methods are for use within a `whole_change`."""

    def __init__(self, store: Store, voxel_size: float, max_points: int) -> None:
        self.store, self.dtype = store, store.values[0].dtype
        self.max_points = max_points
        self.lattice = Lattice.checked(voxel_size, 0, self.dtype, 3)
        # KISS-ICP's expression, so that it rounds alike.
        spacing = math.sqrt(voxel_size * voxel_size / self.max_points)
        self._too_near = bound_below(spacing, self.dtype)

    @classmethod
    def empty(cls, call: Call, voxel_size: float, max_points: int, dtype: np.dtype) -> "Voxels":
        key = Element(np.dtype(np.int64), (3,))
        padded = max_points + -max_points % kernels.MAP_LANES
        values = [Element(dtype, (3, padded)), Element(np.dtype(np.int32), ())]
        options = Options.checked("linear", "default", None, True)
        return cls(Store.empty(call, options, 0, key, values), voxel_size, max_points)

    @property
    def native(self) -> kernels.StoredMap:
        return self._native(self.store)

    def _native(self, store: Store) -> kernels.StoredMap:
        points, counts = store.values
        return kernels.StoredMap(store.view(), points, counts, self.max_points, self.lattice)

    def add(self, call: Call, points: Array) -> None:
        cloud = point_array(points)
        with interruptible():
            inverse, firsts = (call.empty((len(points),), np.int32) for _ in range(2))
            count, _ = call.run(kernels.number_voxels, cloud, self.lattice, inverse, firsts)
            if not count:
                return
            grouping = Grouping(inverse, count, in_order=True)
            order, starts = grouping.members(call) if call.gpu_schedule else (None, None)
            keys, rows = call.empty((count, 3), np.int64), call.empty((count,), np.int32)
            call.run(kernels.voxel_keys, cloud, firsts, count, self.lattice, keys, None)

        def join(store: Store) -> Callable[[], object]:
            arrivals = kernels.Arrivals(cloud, inverse, order, starts, rows, count)
            counts = call.empty((count,), np.int32)
            call.run(kernels.join_voxels, self._native(store), arrivals, self._too_near, counts)
            return lambda: call.copy_rows(store.values[1], rows, counts, None)

        self.store = insert(call, self.store, keys, [None, None], rows, update=join)

    def remove_far(self, call: Call, origin: tuple[float, ...], distance: float) -> None:
        with interruptible():
            rows = self.store.active_rows(call)
            far = call.empty((len(rows),), bool)
            with np.errstate(over="ignore"):
                least = float(self.dtype.type(distance) * self.dtype.type(distance))
            call.run(kernels.flag_far_voxels, self.native, rows, len(rows), origin, least, far)
            gone = call.gather(rows, call.positions(far))
        self.store.remove(call, gone)

    def _listing(self, call: Call) -> tuple[Array, Array, int]:
        rows = self.store.active_rows(call)
        starts = call.empty((len(rows) + 1,), np.int64)
        return (
            rows,
            starts,
            call.run(kernels.count_map_points, self.native, rows, len(rows), starts),
        )

    def count(self, call: Call) -> int:
        return self._listing(call)[2]

    def points(self, call: Call) -> Array:
        rows, starts, total = self._listing(call)
        points = call.result((total, 3), self.dtype)
        call.run(kernels.list_map_points, self.native, rows, len(rows), starts, points)
        return points

    def nearest(
        self,
        call: Call,
        queries: Array,
        bound: float,
        points: Array,
        distances: Array | None = None,
    ) -> Array:
        """Fills in the nearest points, and returns their places."""
        places = call.empty((len(queries),), np.int64)
        found = points, places, distances
        call.run(kernels.nearest_in_map, self.native, point_array(queries), bound, *found)
        return places

    def key_set(self, call: Call) -> Store:
        """A copy without the points, slot for slot."""
        keys = copy.copy(self.store)
        keys.values = []
        return keys.cloned(call)
