"""Raster and rasterize."""

import importlib
import io
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlens.cloud import (
    Bounds,
    PointCloud,
    check_pickle_version,
    crs_name,
    horizontal_crs,
    is_finite,
    is_missing,
    no_data_of,
)
from voxlens.io import as_path
from voxlens.reduce import checked_reduction
from voxlens.runtime import positive_number, to_numpy
from voxlens.survey._cells import Cells, reduce_cells
from voxlens.survey._geotiff import writing_geotiff
from voxlens.survey._points import call_for, given_back

_PICKLE_VERSION = 2
_NO_ELEVATIONS = ("count", "sum", "std", "argmin", "argmax")  # though they are taken of z


@dataclass(eq=False, repr=False)
class Raster:
    """A value for each square cell of a map. It shows itself in Jupyter.

    Attributes:
        values: (rows, columns). Row 0 is north, and column 0 is west.
        bounds: `(xmin, ymin, xmax, ymax)`, the outer edges of the cells.
        resolution: a cell's edge.
        crs: as WKT, or None. It has a vertical part only if the values are elevations.
        no_data: what integer values have in an empty cell, or None. Floats have NaN.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    values: Any
    bounds: tuple[float, float, float, float]
    resolution: float
    crs: str | None = None
    no_data: int | None = None

    def __repr__(self) -> str:
        rows, columns = np.shape(self.values)
        crs = f"; crs: {crs_name(self.crs)}" if self.crs else ""
        return f"Raster({rows:,} rows x {columns:,} columns of {self.resolution:g}{crs})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": _PICKLE_VERSION, "bounds": tuple(self.bounds)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields: dict[str, Any] = state | {"bounds": Bounds(*state["bounds"])}
        check_pickle_version(fields.pop("version", 1), _PICKLE_VERSION)
        vars(self).update(fields)

    def write(self, path: str | os.PathLike, *, overwrite: bool = True) -> None:
        """Write a tiled, compressed GeoTIFF, whole or not at all. It needs the `survey` extra.

        float32 and float64 are kept, with NaN as no-data. Integers are 32-bit where they fit.
        An older file's overviews and statistics, such as `.ovr` and `.aux.xml`, are removed.

        Args:
            path: ends in `.tif` or `.tiff`.
            overwrite: whether to replace a file that exists, or raise `FileExistsError`.

        Raises:
            ValueError: `values` is not one real number for each cell of `bounds`, or `crs` is no
                coordinate reference system.
        """
        values, box = to_numpy(self.values, "values"), Bounds.checked(self.bounds)
        side = positive_number(self.resolution, "resolution")
        # Values that were cropped without their bounds would land in the wrong place.
        shape = np.rint([(box.ymax - box.ymin) / side, (box.xmax - box.xmin) / side])
        if values.dtype.kind not in "biuf" or not np.array_equal(values.shape, shape):
            raise ValueError(
                f"values is {values.dtype} of shape {values.shape}; expected real numbers of shape "
                f"({shape[0]:.0f}, {shape[1]:.0f}), as bounds and resolution give"
            )
        values = _storable(values)
        place = box, side, values.shape, values.dtype, self.crs
        no_data = np.nan if values.dtype.kind == "f" and self.no_data is None else self.no_data
        with writing_geotiff(as_path(path), *place, overwrite=overwrite, no_data=no_data) as write:
            write(values, 0, 0)

    def _repr_png_(self) -> bytes:
        from matplotlib.figure import Figure

        figure, picture = Figure((6, 4.5), layout="constrained"), io.BytesIO()
        importlib.import_module("voxlens.plot").raster(self, ax=figure.add_subplot())
        figure.savefig(picture, format="png", dpi=90, bbox_inches="tight")
        return picture.getvalue()


def _storable(values: np.ndarray) -> np.ndarray:
    """In a dtype that rasterio takes."""
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    narrow = values.astype(np.int32)
    return narrow if np.array_equal(narrow, values) else values.astype(values.dtype.name)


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

    Args:
        cloud: every finite point counts, whatever its class.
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
        ValueError: the attribute is absent; there are neither finite points nor `bounds`; or there
            would be over 268 million cells, and over 100 for each point.

    >>> vx.rasterize([[0.5, 0.5, 3], [0.7, 0.2, 4], [1.5, 1.5, 9]], 1).values
    array([[nan,  9.],
           [ 4., nan]])
    """
    call, reduce = call_for(cloud, device), checked_reduction(reduce)
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    no_data, is_elevation = None, False
    if isinstance(values, str):
        is_elevation = values.lower() == "z" and reduce not in _NO_ELEVATIONS
        if reduce == "count" and values == "z" and cloud.points.shape[1] == 2:
            values = "x"
        values, no_data = cloud[values], no_data_of(cloud, values)
    values = to_numpy(values, "values")
    if values.shape != (len(cloud),) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"values is {values.dtype} of shape {values.shape}; expected one number for each of "
            f"{len(cloud):,} points"
        )
    finite = is_finite(cloud.points)
    if bounds is not None:
        cells = Cells.covering(Bounds.checked(bounds), resolution, len(cloud))
    else:
        cells = cells_of(cloud.points, finite, resolution)
    counted = finite & ~is_missing(values, no_data)
    grid = reduced(cells, cloud.points, values, counted, reduce, call.device)
    # Under a vertical CRS, GDAL shifts and scales the values when it reprojects them.
    crs = cloud.crs if is_elevation else horizontal_crs(cloud.crs)
    empty = -1 if reduce in ("argmin", "argmax") else None
    return Raster(given_back(call, grid), cells.bounds, cells.resolution, crs, empty)


def cells_of(points: np.ndarray, chosen: np.ndarray, resolution: Any) -> Cells:
    box = Bounds.of(points, chosen)
    if box is None:
        raise ValueError("there are no finite points to make a raster of")
    return Cells.holding(box, resolution, len(points))


def reduced(
    cells: Cells, points: np.ndarray, values: np.ndarray, counted: np.ndarray, how: str, device: Any
) -> np.ndarray:
    """Points that do not count go to a spare cell, which is quicker than copying the others."""
    numbers, size = cells.numbers(points), cells.rows * cells.columns
    numbers[~counted] = size
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    flat = reduce_cells(values, numbers, size + 1, how, device)
    return flat[:size].reshape(cells.rows, cells.columns)
