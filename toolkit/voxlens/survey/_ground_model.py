"""The ground's level at any place, from the points that are on it."""

from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, Role
from voxlens.neighbors import Forest, Queries, blend, blend_linearly, checked_blend, checked_radius
from voxlens.reduce import Grouping, number_distinct
from voxlens.runtime import Array, Batch, kernels, point_array
from voxlens.survey._cells import Cells
from voxlens.survey._scan import SurveyScan

RADIUS = 50.0  # metres
BLEND_K, BLEND_POWER = 10, 2.0
_CELLS_AT_ONCE = 1 << 22


class GroundModel:
    """The ground's level, interpolated from a scan's ground points.

    It is linear over their Delaunay triangles. If `k` or `power` is given, it is weighted by
    inverse distance instead. A level depends only on the ground within `radius`, and not on the
    order of the rows.
    """

    def __init__(
        self,
        scan: SurveyScan,
        k: int | None = None,
        power: float | None = None,
        radius: float | None = None,
    ) -> None:
        self.is_linear = k is None and power is None
        self._k, self._power = checked_blend(
            BLEND_K if k is None else k, BLEND_POWER if power is None else power
        )
        scan.check_lengths()
        self.radius = checked_radius(
            RADIUS / scan.metres_per_unit()[0] if radius is None else radius
        )
        self._scan, self._call, self._rows = scan, scan.call, scan.rows(Role.GROUND)
        points, rows = point_array(scan.points), self._rows
        self._call.run(kernels.order_by_place, points, not self.is_linear, rows, len(rows))

    def heights(self, start: int = 0, stop: int | None = None) -> Array:
        """Return the heights above the ground of the scan's points `start:stop`."""
        call, scan = self._call, self._scan
        stop = len(scan) if stop is None else stop
        forest, z = self._ground(scan.points.dtype)
        heights = call.fill(call.result((len(scan),), z.dtype), np.nan)
        if self.is_linear:  # the ground points are the corners, and need no search
            self._subtract(scan.points, self._rows, z, heights)
        points, heights = scan.points.rows(start, stop), heights.rows(start, stop)
        rows = scan.rows(Role.FINITE, Role.GROUND if self.is_linear else 0, start, stop)
        levels = self._levels(forest, z, self._places(points, rows))
        self._subtract(points, rows, levels, heights)
        return heights

    def heights_of(self, points: Array) -> Array:
        """Return the heights above the ground of other points, which have the scan's dtype."""
        rows, heights = self._call.iota(len(points)), self._call.empty((len(points),), points.dtype)
        levels = self._levels(*self._ground(points.dtype), self._places(points, rows))
        self._subtract(points, rows, levels, heights)
        return heights

    def over(self, cells: Cells, measured: Array) -> Array:
        """Return the ground's level at the centre of each cell.

        Outside the triangles, a cell gets a level only if it is `measured`, that is, if it holds a
        point.
        """
        call, lattice, origin = self._call, cells.lattice, (0.0, 0.0)
        dtype = np.dtype(np.float64 if call.device.has_float64 else np.float32)
        if dtype == np.float32:  # too coarse for map coordinates, so use a local origin
            origin = float(np.float32(cells.bounds.xmin)), float(np.float32(cells.bounds.ymax))
            lattice = lattice._replace(
                west=lattice.west - origin[0] / cells.resolution,
                north=lattice.north - origin[1] / cells.resolution,
            )
        forest, z = self._ground(dtype, origin)
        levels, measured = call.result((cells.size,), dtype), measured.view((cells.size,))
        for first in range(0, cells.size, _CELLS_AT_ONCE):
            stop = min(first + _CELLS_AT_ONCE, cells.size)
            places = call.empty((stop - first, 2), dtype)
            call.run(kernels.cell_centres, lattice, first, len(places), places)
            part = self._levels(forest, z, places, measured.rows(first, stop))
            call.write(levels.rows(first, stop), part)
        return levels.view((cells.rows, cells.columns))

    def _ground(
        self, dtype: np.dtype, origin: tuple[float, float] = (0.0, 0.0)
    ) -> tuple[Forest, Array]:
        """Return a tree over the ground points' x and y, relative to `origin`, and their z."""
        call, points = self._call, self._scan.points
        z = call.empty(self._rows.shape, points.dtype)
        places = call.take(self._places(points, self._rows, origin, z), dtype)
        z = call.take(z, dtype)
        forest = Forest(call, places, needs_tree=True)
        if self.is_linear and len(z):
            # Points with the same x and y make one corner, at their mean height.
            numbers, firsts = number_distinct(call, places)
            if len(firsts) < len(z):
                z = call.gather(Grouping(numbers, len(firsts)).reduce(call, z, "mean"), numbers)
        return forest, z

    def _levels(
        self, forest: Forest, z: Array, places: Array, measured: Array | None = None
    ) -> Array:
        call = self._call

        def blended(places: Array) -> Array:
            queries = Queries(places, Batch.of(places))
            return blend(call, forest, z, queries, self._k, self._power, self.radius)

        if not self.is_linear:
            return blended(places)
        levels = blend_linearly(call, forest, z, Queries(places, Batch.of(places)), self.radius)
        rows = call.empty(levels.shape, np.int32)
        if count := call.run(kernels.missing_values, levels, len(levels), measured, rows):
            rows = rows.rows(0, count)
            call.copy_rows(levels, rows, blended(call.gather(places, rows)), None)
        return levels

    def _places(
        self,
        points: Array,
        rows: Array,
        origin: tuple[float, float] = (0.0, 0.0),
        z: Array | None = None,
    ) -> Array:
        """Return the x and y of some `rows`, relative to `origin`. Their z is written to `z`."""
        places = self._call.empty((len(rows), 2), points.dtype)
        self._call.run(
            kernels.split_places, point_array(points), rows, len(rows), *origin, places, z
        )
        return places

    def _subtract(self, points: Array, rows: Array, levels: Array, heights: Array) -> None:
        given = point_array(points), rows, len(rows), levels
        self._call.run(kernels.subtract_levels, *given, self._scan.upward, heights)


class GroundSurface:
    """A `GroundModel` for part of a survey, such as a tile, with NumPy arrays in and out."""

    def __init__(
        self,
        cloud: PointCloud,
        mask: np.ndarray,
        device: Any,
        k: int | None = None,
        power: float | None = None,
        radius: float | None = None,
    ) -> None:
        scan = SurveyScan(cloud, device, whole=False)
        scan.set_ground(scan.call.constant(mask))
        self._scan, self._call, self._model = scan, scan.call, GroundModel(scan, k, power, radius)

    def heights(self, rows: slice = slice(None)) -> np.ndarray:
        start, stop, _ = rows.indices(len(self._scan))
        return self._call.give(self._model.heights(start, stop))

    def heights_of(self, points: np.ndarray) -> np.ndarray:
        given = self._call.constant(points, self._scan.points.dtype)
        return self._call.give(self._model.heights_of(given))

    def over(self, cells: Cells, measured: np.ndarray) -> np.ndarray:
        return self._call.give(self._model.over(cells, self._call.constant(measured)))
