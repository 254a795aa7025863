"""A value for each cell of a map."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlens.cloud import (
    Bounds,
    axis_units,
    check_same_place,
    check_units,
    crs_name,
    horizontal_crs,
    same_crs,
    same_horizontal_crs,
    vertical_crs,
    z_scale_in,
)
from voxlens.runtime import (
    Array,
    Call,
    as_path,
    check_format_version,
    coordinate_dtype,
    describe,
    describe_points,
    kernels,
    opaque_to_pytorch,
    point_array,
    positive_number,
    to_numpy,
)
from voxlens.survey._cells import Cells, edge_slack
from voxlens.survey._geotiff import read_geotiff, writing_geotiff
from voxlens.survey._picture import cells_to_draw, png_of_cells

_PICKLE_VERSION = 2


@dataclass(eq=False, repr=False)
class Raster:
    """A value for each square cell of a map. It shows itself in Jupyter.

    Attributes:
        values: (rows, columns). Row 0 is north, and column 0 is west.
        bounds: `(xmin, ymin, xmax, ymax)`, the outer edges of the cells.
        resolution: a cell's edge.
        crs: as WKT, or None. It has a vertical part only if the values are elevations.
        no_data: what integer values have in an empty cell, or None. Floats have NaN.
        z_scale: the factor that brings its heights into the unit of x, or None if the CRS gives
            that. A canopy in feet over a map in metres has 0.3048.

    `a - b` is a raster of floats over the cells that both cover. Another resolution or CRS, or no
    cell in common, is a `ValueError`.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    values: Any
    bounds: tuple[float, float, float, float]
    resolution: float
    crs: str | None = None
    no_data: int | None = None
    z_scale: float | None = None

    def __repr__(self) -> str:
        rows, columns = np.shape(self.values)
        crs = f"; crs: {crs_name(self.crs)}" if self.crs else ""
        return f"Raster({rows:,} rows x {columns:,} columns of {self.resolution:g}{crs})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": _PICKLE_VERSION, "bounds": tuple(self.bounds)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields: dict[str, Any] = state | {"bounds": Bounds(*state["bounds"])}
        check_format_version(fields.pop("version", 1), _PICKLE_VERSION)
        vars(self).update(fields)

    def at(self, points: Any, *, device: Any = None) -> Any:
        """The value under each point, bilinear between the centres of the cells around it.

        Empty cells are ignored, and beyond the outermost centres the value is constant.

        Args:
            points: a cloud, (n, 3) or (n, 2).

        Returns:
            (n,) floats, with NaN outside the raster and in an empty cell.

        >>> vx.Raster(np.array([[10.0, 20]]), (0, 0, 2, 1), 1).at([[1.25, 0.5], [3, 0.5]])
        array([17.5,  nan])
        """
        check_same_place(self, points, ("the raster", "points"))
        places = describe_points(points, "points")
        call = Call(device, places, self._checked()[0])
        return call.give(sampled(call, self, call.take(places, coordinate_dtype(places))))

    def __sub__(self, other: "Raster") -> "Raster":
        if not isinstance(other, Raster):
            return NotImplemented
        ours, theirs = _shared_cells(self, other)
        shared = ours.overlap(theirs)
        if min(shared.rows, shared.columns) <= 0:
            raise ValueError(
                f"the rasters have no cell in common: their bounds are {tuple(self.bounds)} and "
                f"{tuple(other.bounds)}"
            )
        with np.errstate(invalid="ignore"):
            values = (
                _as_floats(self)[ours.slices_of(shared)]
                - _as_floats(other)[theirs.slices_of(shared)]
            )
        both = np.array([self.bounds, other.bounds], float)
        box = Bounds(*both[:, :2].max(axis=0).tolist(), *both[:, 2:].min(axis=0).tolist())
        # A difference is not an elevation, so it keeps the unit but not the vertical CRS.
        known, given = self if self.crs else other, describe(self.values, "values")
        scale, crs = scale_of_values(known), horizontal_crs(known.crs)
        values = Call(given.device or "host", given).give(Array.from_numpy(values))
        return Raster(values, box, self.resolution, crs, z_scale=None if scale == 1 else scale)

    def volumes(self) -> tuple[float, float]:
        """`(cut, fill)`: the volumes of the negative and of the positive cells, both 0 or more.

        They are in the unit of x, cubed. Empty cells count for nothing.

        >>> before = vx.Raster(np.array([[5.0, 5, 5]]), (0, 0, 6, 2), 2)
        >>> after = vx.Raster(np.array([[4.0, 5, 8]]), (0, 0, 6, 2), 2)
        >>> (after - before).volumes()
        (4.0, 12.0)
        """
        self._checked()
        check_units(self)
        values, cell = _as_floats(self), self.resolution**2 * scale_of_values(self)
        cut, fill = (values.sum(where=side, dtype=float) for side in (values < 0, values > 0))
        return float(abs(cut) * cell), float(fill * cell)

    def write(self, path: str | os.PathLike, *, overwrite: bool = True) -> None:
        """Write a tiled, compressed GeoTIFF with overviews, whole or not at all.

        It needs the `survey` extra.
        float32 and float64 are kept, with NaN as no-data. Integers are 32-bit where they fit.
        An older file's overviews and statistics, such as `.ovr` and `.aux.xml`, are removed.

        Args:
            path: ends in `.tif` or `.tiff`.
            overwrite: whether to replace a file that exists, or raise `FileExistsError`.

        Raises:
            ValueError: `values` is not one real number for each cell of `bounds`, or `crs` is no
                coordinate reference system.
        """
        box, values = self._checked()[1], _storable(to_numpy(self.values, "values"))
        place = box, self.resolution, values.shape, values.dtype, self.crs
        no_data = np.nan if values.dtype.kind == "f" and self.no_data is None else self.no_data
        with writing_geotiff(
            as_path(path), *place, overwrite=overwrite, no_data=no_data, z_scale=self.z_scale
        ) as write:
            write(values, 0, 0)

    def _checked(self) -> tuple[Array, Bounds]:
        values, box = describe(self.values, "values"), Bounds.checked(self.bounds)
        side = positive_number(self.resolution, "resolution")
        # Values that were cropped without their bounds would land in the wrong place.
        shape = np.rint([(box.ymax - box.ymin) / side, (box.xmax - box.xmin) / side])
        if values.dtype.kind == "c" or not (values.size and np.array_equal(values.shape, shape)):
            raise ValueError(
                f"values is {values.dtype} of shape {values.shape}; expected real numbers of shape "
                f"({shape[0]:.0f}, {shape[1]:.0f}), as bounds and resolution give"
            )
        return values, box

    def _repr_png_(self) -> bytes:
        cells, _ = cells_to_draw(self.values, self.no_data)
        return png_of_cells(cells, self.bounds, axis_units(self)[0])


def _storable(values: np.ndarray) -> np.ndarray:
    """Return the values in a dtype that rasterio can write."""
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
    narrow = values.astype(np.int32)
    return narrow if np.array_equal(narrow, values) else values.astype(values.dtype.name)


@opaque_to_pytorch
def read_raster(path: str | os.PathLike) -> Raster:
    """Read a GeoTIFF that has one band of square cells. It needs the `survey` extra.

    Floats get NaN in empty cells, and integers keep their `no_data`. A band's scale and offset are
    applied.

    Args:
        path: a local file.

    Raises:
        ValueError: the file is no GeoTIFF, has several bands, is not placed on a map, or has cells
            that are turned or not square.

    >>> vx.rasterize([[0.5, 0.5, 3], [1.5, 0.5, 4]], 1).write("two.tif")
    >>> vx.read_raster("two.tif").values
    array([[3., 4.]])
    """
    return Raster(*read_geotiff(as_path(path)))


def scale_of_values(raster: Raster) -> float:
    """Return the factor that brings the raster's heights into the unit of x."""
    return raster.z_scale or z_scale_in(raster.crs)


def sampled(call: Call, raster: Raster, points: Array) -> Array:
    """Like `raster.at`, for points that are on the device already."""
    values, box = raster._checked()
    side, (rows, columns) = raster.resolution, values.shape
    if raster.no_data is not None:
        values = describe(_as_floats(raster), "values")
    dtype = np.result_type(values.dtype, points.dtype) if call.device.has_float64 else np.float32
    lattice = kernels.CellLattice(box.xmin / side, box.ymax / side, side, columns, rows)
    slack = edge_slack(np.divide(box, side), side, points.dtype).max()
    out, places = call.result((len(points),), dtype), point_array(call.take(points, dtype))
    call.run(kernels.sample_cells, lattice, call.take(values, dtype), places, float(slack), out)
    return out


def _as_floats(raster: Raster) -> np.ndarray:
    """Return the values as floats, with NaN in empty cells."""
    values = to_numpy(raster.values, "values")
    floats = values if values.dtype.kind == "f" else values.astype(np.float64)
    return floats if raster.no_data is None else np.where(values == raster.no_data, np.nan, floats)


def _shared_cells(first: Raster, second: Raster) -> tuple[Cells, Cells]:
    """Return both rasters' cells, on a lattice that starts at the first's south-west corner."""
    (ours, box), (theirs, other), side = first._checked(), second._checked(), first.resolution
    if not math.isclose(side, second.resolution, rel_tol=1e-9):
        raise ValueError(f"the resolutions differ: {side:g} and {second.resolution:g}")
    if first.crs and second.crs and not _have_one_crs(first.crs, second.crs):
        also = "another definition of " if crs_name(first.crs) == crs_name(second.crs) else ""
        raise ValueError(
            f"the CRS of one raster is {crs_name(first.crs)!r}, but that of the other is "
            f"{also}{crs_name(second.crs)!r}. Bring their clouds into one with to_crs"
        )
    if first.crs and second.crs and not math.isclose(*map(scale_of_values, (first, second))):
        raise ValueError("the rasters' heights have different units")
    east, north = (other.xmin - box.xmin) / side, (other.ymin - box.ymin) / side
    if max(abs(east - round(east)), abs(north - round(north))) > 1e-3:
        raise ValueError(
            f"the cells do not line up: one raster starts {east:.10g} cells east and {north:.10g} "
            "north of the other. Sample one at the other's centres with at"
        )
    return (
        Cells(side, 0, 0, ours.shape[1], ours.shape[0]),
        Cells(side, round(east), round(north), theirs.shape[1], theirs.shape[0]),
    )


def _have_one_crs(first: str, second: str) -> bool:
    """Compare the horizontal and vertical parts, since GeoTIFF rewrites a CRS's text."""
    verticals = vertical_crs(first), vertical_crs(second)
    return same_horizontal_crs(first, second) and same_crs(*verticals)
