"""The contents of a map, on its device: a table whose block for each voxel holds its points."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from voxlens.cloud import Frame
from voxlens.hashing import BlockTable, Commit, Element
from voxlens.neighbors import bound_below
from voxlens.reduce import Grouping
from voxlens.runtime import Array, Call, kernels, point_array
from voxlens.voxels import Lattice


class MapVoxels:
    """The work of a `VoxelMap`, without its lock, its checks and its conversions.

    Points that go in or come out are on the device, have the map's dtype, and have z in the unit of
    x. `frame` records the CRS and the unit of z that the map's users see. Each change is whole or
    absent, since it is one change of the table.
    """

    def __init__(self, table: BlockTable, voxel_size: float, max_points: int, frame: Frame) -> None:
        self.table, self.max_points, self.frame = table, max_points, frame
        self.voxel_size, self.dtype = voxel_size, table.column("points").dtype
        self.lattice = Lattice.checked(voxel_size, 0, self.dtype, 3)
        # This is voxel_size / sqrt(max_points), written as in KISS-ICP so that it rounds alike.
        self.spacing = math.sqrt(voxel_size * voxel_size / max_points)
        self._too_near = bound_below(self.spacing, self.dtype)

    @classmethod
    def empty(cls, call: Call, voxel_size: float, max_points: int, dtype: np.dtype) -> "MapVoxels":
        # A block has a row for each axis, padded so that a CPU can load whole vectors from it.
        padded = math.ceil(max_points / kernels.MAP_LANES) * kernels.MAP_LANES
        columns = {"points": Element(dtype, (3, padded)), "counts": Element(np.dtype(np.int32), ())}
        return cls(BlockTable.empty(call, 3, columns), voxel_size, max_points, Frame())

    @classmethod
    def from_entries(
        cls,
        call: Call,
        entries: Mapping[str, np.ndarray],
        voxel_size: float,
        max_points: int,
        frame: Frame,
    ) -> "MapVoxels":
        """The inverse of `voxels.table.entries(call)`."""
        table = BlockTable.from_entries(call, entries, ["points", "counts"])
        return cls(table, voxel_size, max_points, frame)

    @property
    def native(self) -> kernels.StoredMap:
        """The map as kernels take it. Adding points makes it stale."""
        return self._native(self.table)

    def _native(self, table: BlockTable) -> kernels.StoredMap:
        points, counts = table.column("points"), table.column("counts")
        return kernels.StoredMap(table.view(), points, counts, self.max_points, self.lattice)

    def add(self, call: Call, points: Array) -> None:
        cloud = point_array(points)
        inverse, firsts, _ = self.lattice.number_voxels(call, cloud)
        if not len(firsts):
            return
        keys = self.lattice.keys_of(call, cloud, firsts)
        order = starts = None
        if call.gpu_schedule:
            order, starts = Grouping(inverse, len(keys), in_order=True).members(call)

        def join_voxels(table: BlockTable, rows: Array) -> list[Commit]:
            # The kernel writes new points beyond each voxel's count, where nothing reads them. They
            # become part of the map only when the commit stores the new counts.
            arrivals = kernels.Arrivals(cloud, inverse, order, starts, rows, len(rows))
            counts = call.empty((len(rows),), np.int32)
            call.run(kernels.join_voxels, self._native(table), arrivals, self._too_near, counts)
            return [partial(call.copy_rows, table.column("counts"), rows, counts, None)]

        self.table.insert(call, keys, prepare=join_voxels)

    def remove_far(self, call: Call, origin: tuple[float, ...], distance: float) -> None:
        self.table.remove(call, self._rows_by_distance(call, origin, distance, far=True))

    def _rows_by_distance(
        self, call: Call, origin: tuple[float, ...], distance: float, *, far: bool
    ) -> Array:
        """The rows whose first point is at least `distance` from `origin`, or else the others."""
        rows = self.table.rows_in_use(call)
        flags = call.empty((len(rows),), bool)
        with np.errstate(over="ignore"):
            squared = float(self.dtype.type(distance) * self.dtype.type(distance))
        call.run(kernels.flag_far_voxels, self.native, rows, len(rows), origin, squared, flags)
        return call.gather(rows, call.positions(flags, far))

    def count_points(self, call: Call) -> int:
        _, total = self._starts(call, self.table.rows_in_use(call))
        return total

    def points(self, call: Call) -> Array:
        return self._points_of(call, self.table.rows_in_use(call))

    def points_around(self, call: Call, centre: np.ndarray, radius: float) -> Array:
        """All the points within `radius` of `centre`, and some that are a little further."""
        reach = radius + 2 * self.voxel_size  # which is more than a voxel's diagonal
        rows = self._rows_by_distance(call, tuple(centre.tolist()), reach, far=False)
        return self._points_of(call, rows)

    def _points_of(self, call: Call, rows: Array) -> Array:
        starts, total = self._starts(call, rows)
        points = call.result((total, 3), self.dtype)
        call.run(kernels.list_map_points, self.native, rows, len(rows), starts, points)
        return points

    def _starts(self, call: Call, rows: Array) -> tuple[Array, int]:
        """Where each row's points start in a list of all the points, and that list's length."""
        starts = call.empty((len(rows) + 1,), np.int64)
        return starts, call.run(kernels.count_map_points, self.native, rows, len(rows), starts)

    def nearest(self, call: Call, queries: Array, points: Array, distances: Array) -> None:
        """Find each query's nearest point in the 27 voxels around it."""
        ids, asked = call.empty((len(queries),), np.int64), point_array(queries)
        call.run(kernels.nearest_in_map, self.native, asked, math.inf, 1, points, ids, distances)
