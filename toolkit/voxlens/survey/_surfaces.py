"""Rasters of the tops of things: the surface model and the canopy height model."""

import math
from typing import Any

import numpy as np

from voxlens.cloud import horizontal_crs
from voxlens.runtime import Array, kernels, opaque_to_pytorch
from voxlens.survey._cells import Cells
from voxlens.survey._finish import Finish
from voxlens.survey._heights import heights_of, scan_with_ground
from voxlens.survey._raster import Raster
from voxlens.survey._rasterize import cells_of, reduce_cells
from voxlens.survey._scan import SurveyScan


@opaque_to_pytorch
def surface(cloud: Any, resolution: float, *, bounds: Any = None, device: Any = None) -> Raster:
    """The z of the highest thing in each cell, with holes filled and pits closed.

    No cell is below its highest point. One that is not surrounded by points within 5 m, or four
    cells, stays NaN. `rasterize` gives the highest points as they are.

    Args:
        cloud: withheld points and the noise classes 7 and 18 are left out.
        resolution: a cell's edge, in the cloud's units.
        bounds: as in `rasterize`.

    Raises:
        ValueError: as in `rasterize`; the points have no z; or the CRS is geographic or geocentric.

    >>> roof = [[x, y, 9] for x in range(3) for y in range(3) if (x, y) != (1, 1)]
    >>> vx.surface(roof, 1).values[1].round(6)
    array([9., 9., 9.])
    """
    scan = SurveyScan(cloud, device)
    cells = cells_of(scan, resolution, bounds)
    heights = _raised(scan, scan.call.take(scan.coordinate(2), copy=True), scan.upward)
    values = scan.call.give(_raised(scan, _finished(scan, heights, cells), scan.upward))
    return Raster(values, cells.bounds, cells.resolution, scan.crs)


@opaque_to_pytorch
def canopy(
    cloud: Any, resolution: float, ground: Any = None, *, bounds: Any = None, device: Any = None
) -> Raster:
    """Like `surface`, but for the heights above the ground. No cell is negative.

    Args:
        resolution: a cell's edge, in the cloud's units.
        ground: as in `height_above_ground`.
        bounds: as in `rasterize`.

    Returns:
        a `Raster` in z's unit, with the horizontal part of the cloud's CRS.

    Raises:
        ValueError: as in `surface` and `height_above_ground`.

    >>> points = [[0, 0, 50], [2, 0, 52], [0, 1, 50], [2, 1, 52], [1, 0.5, 63]]
    >>> vx.canopy(points, 1, [True, True, True, True, False]).values[1]
    array([ 0., 12.,  0.])
    """
    scan = scan_with_ground(cloud, ground, device)
    cells = cells_of(scan, resolution, bounds)
    heights = _raised(scan, heights_of(scan, ground), 1, least=0)
    values = scan.call.give(_finished(scan, heights, cells))
    crs, z_scale = horizontal_crs(scan.crs), None if scan.z_scale == 1 else scan.z_scale
    return Raster(values, cells.bounds, cells.resolution, crs, z_scale=z_scale)


def _raised(scan: SurveyScan, values: Array, sign: int, least: float = -math.inf) -> Array:
    """Set the values to `max(sign * values, least)` in place, and return them."""
    scan.call.run(kernels.raise_heights, values, values.size, sign, least)
    return values


def _finished(scan: SurveyScan, heights: Array, cells: Cells) -> Array:
    """Return the whole survey's finished raster within `cells`, with NaN beyond the survey."""
    call, finish = scan.call, Finish(cells.resolution, *scan.metres_per_unit())
    around = shared = cells._replace(columns=0)
    if scan.box:
        whole = Cells.spanning(scan.box, cells.resolution, scan.points.dtype)
        around, shared = whole.overlap(cells.grown(finish.halo)), whole.overlap(cells)
    if min(shared.rows, shared.columns) <= 0:
        return call.fill(call.result((cells.rows, cells.columns), heights.dtype), np.nan)
    highest = reduce_cells(call, around, scan.points, scan.bits, heights, "max")
    finished = finish.run(call, highest, around)
    if around == cells:
        return finished
    out = call.fill(call.result((cells.rows, cells.columns), heights.dtype), np.nan)
    call.write(cells.view(out, shared), around.view(finished, shared))
    return out
