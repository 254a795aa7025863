"""Reducing the points in each cell of a map."""

from typing import Any

import numpy as np

from voxlens.cloud import Bounds, PointCloud, Role, horizontal_crs, is_missing, no_data_of
from voxlens.reduce import checked_reduction, reduce_checked, result_dtype
from voxlens.runtime import Array, Call, describe, opaque_to_pytorch
from voxlens.survey._cells import Cells
from voxlens.survey._raster import Raster
from voxlens.survey._scan import SurveyScan

# Even when these reduce z, their results are not elevations.
_NO_ELEVATIONS = ("count", "sum", "std", "argmin", "argmax")
_EMPTY = {"count": 0, "argmin": -1, "argmax": -1}


@opaque_to_pytorch
def rasterize(
    cloud: Any,
    resolution: float,
    values: Any = "z",
    reduce: str = "max",
    *,
    bounds: Any = None,
    device: Any = None,
) -> Raster:
    """Reduce the values of the points in each cell, which is `floor(coordinate / resolution)`.

    A point within rounding of a cell's edge is in the cell that starts there.

    Args:
        cloud: withheld points and the noise classes 7 and 18 are left out.
        resolution: a cell's edge, in the cloud's units.
        values: an attribute's name, or a number for each point. NaN and no-data take no part.
        reduce: as in `index_reduce`.
        bounds: `(xmin, ymin, xmax, ymax)`, which grows to whole cells. A point on the east or north
            edge of those is outside. By default the cells that span the points.

    Returns:
        a `Raster` of floats, with NaN in empty cells; float64 if the values are integers. `"count"`
        gives int64 and 0 instead, and `"argmin"` and `"argmax"` int32 and -1. Its CRS
        is the cloud's for elevations of `"z"`, and else the horizontal part of that.

    Raises:
        ValueError: the attribute is absent; there are neither usable points nor `bounds`; or there
            would be over 268 million cells, and over 100 for each point.

    >>> vx.rasterize([[0.5, 0.5, 3], [0.7, 0.2, 4], [1.5, 1.5, 9]], 1).values
    array([[nan,  9.],
           [ 4., nan]])
    """
    reduce, name = checked_reduction(reduce), values if isinstance(values, str) else None
    given = describe(values, "values") if name is None else None
    scan = SurveyScan(cloud, device, given, dims=0)
    if given is None:
        is_flat_count = reduce == "count" and name == "z" and scan.points.shape[1] == 2
        given = _named_values(cloud, scan, "x" if is_flat_count else values)
    if given.shape != (len(scan),) or given.dtype.kind not in "biuf":
        raise ValueError(
            f"values is {given.dtype} of shape {given.shape}; expected one number for each of "
            f"{len(scan):,} points"
        )
    cells = cells_of(scan, resolution, bounds)
    grid = scan.call.give(reduce_cells(scan.call, cells, scan.points, scan.bits, given, reduce))
    # Under a vertical CRS, GDAL shifts and scales the values when it reprojects them.
    is_elevation = name in ("z", "Z") and reduce not in _NO_ELEVATIONS
    crs = scan.crs if is_elevation else horizontal_crs(scan.crs)
    no_data = -1 if reduce in ("argmin", "argmax") else None
    return Raster(grid, cells.bounds, cells.resolution, crs, no_data)


def _named_values(cloud: Any, scan: SurveyScan, name: str) -> Array:
    axes = list("xyz"[: scan.points.shape[1]])
    has_attributes = isinstance(cloud, PointCloud)
    if name.lower() in axes and not (has_attributes and name in cloud):
        return scan.coordinate(axes.index(name.lower()))
    if not has_attributes:
        raise ValueError(f"values is {name!r}, but bare points have only {', '.join(axes)}")
    values, no_data = cloud[name], no_data_of(cloud, name)
    if no_data is not None:
        values = np.where(is_missing(values, no_data), np.nan, values)
    return describe(values, "values")


def cells_of(scan: SurveyScan, resolution: Any, bounds: Any = None) -> Cells:
    """Return the cells that cover `bounds`, or without bounds those that hold the usable points."""
    if bounds is not None:
        return Cells.covering(Bounds.checked(bounds), resolution, len(scan))
    if scan.box is None:
        raise ValueError(
            "there are no finite points to make a raster of, other than withheld ones and noise"
        )
    return Cells.holding(scan.box, resolution, len(scan), scan.points.dtype)


def reduce_cells(
    call: Call, cells: Cells, points: Array, roles: Array, values: Array, how: str
) -> Array:
    """Reduce the values of the usable points in each cell.

    The other points go to a spare cell, which is quicker than copying the usable ones.
    """
    dtype = values.dtype
    if dtype.kind != "f":
        dtype = np.dtype(np.float64 if call.device.has_float64 else np.float32)
    values = call.take(values, dtype)
    wide_enough = call.take(values, np.promote_types(dtype, np.float32))
    numbers, size = cells.number(call, points, roles, wide_enough), cells.size + 1
    empty = result_dtype(dtype, how).type(_EMPTY.get(how, np.nan))
    flat = reduce_checked(call, values, numbers, size, (0, size), how, empty)
    return flat.view((cells.rows, cells.columns))


def reduced(
    cells: Cells, points: np.ndarray, values: np.ndarray, counted: np.ndarray, how: str, device: Any
) -> np.ndarray:
    """Like `reduce_cells`, with NumPy arrays in and out. The mask `counted` selects the points."""
    call = Call(device)
    roles = call.constant(np.where(counted, np.uint8(Role.USABLE), np.uint8(0)))
    grid = reduce_cells(call, cells, call.constant(points), roles, Array.from_numpy(values), how)
    return call.give(grid)
