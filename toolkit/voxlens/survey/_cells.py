"""A rectangle of the lattice whose cells are `floor(coordinate / resolution)`."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds
from voxlens.runtime import MOST_ROWS, Array, Call, kernels, point_array, positive_number

# A raster is refused if it has too many cells both in all and for each point. A file is written in
# windows, so it may have more.
MOST_IN_MEMORY, MOST_IN_A_FILE = 2**28, 2**31
MOST_FOR_EACH_POINT = 100


class Cells(NamedTuple):
    """A rectangle of cells. `west` and `south` are the lattice numbers of its south-west cell."""

    resolution: float
    west: int
    south: int
    columns: int
    rows: int

    @classmethod
    def holding(
        cls, box: Bounds, resolution: Any, points: int, dtype: Any, *, in_file: bool = False
    ) -> "Cells":
        """Return the cells that hold every point in `box`, or refuse an absurd number of them.

        `points` is the number of points, and `dtype` is the dtype of their coordinates.
        """
        resolution = positive_number(resolution, "resolution")
        edges = _cells_at(np.array(box), resolution, dtype) + np.array([0, 0, 1, 1])
        return cls._between(edges, box, resolution, points, in_file)

    @classmethod
    def spanning(cls, box: Bounds, resolution: float, dtype: Any) -> "Cells":
        """Like `holding`, but with no limit on the number of cells."""
        cells = np.clip(_cells_at(np.array(box), resolution, dtype), -(2.0**60), 2.0**60)
        west, south, east, north = map(int, cells)
        return cls(resolution, west, south, east - west + 1, north - south + 1)

    @classmethod
    def covering(cls, box: Bounds, resolution: Any, points: int) -> "Cells":
        """Return the cells that cover a user's bounds.

        An edge within rounding of a lattice line is on it, so a raster's bounds give the same cells
        again.
        """
        resolution = positive_number(resolution, "resolution")
        with np.errstate(over="ignore", invalid="ignore"):
            edges = np.divide(box, resolution)
            edges = np.where(np.isclose(edges, np.rint(edges), 1e-15, 1e-9), np.rint(edges), edges)
        first = np.floor(edges[:2])
        edges = np.concatenate([first, np.maximum(np.ceil(edges[2:]), first + 1)])
        return cls._between(edges, box, resolution, points, False)

    @classmethod
    def _between(
        cls, edges: np.ndarray, box: Bounds, resolution: float, points: int, in_file: bool
    ) -> "Cells":
        west, south, east, north = edges.tolist()
        columns, rows = east - west, north - south
        most = max(MOST_IN_A_FILE if in_file else MOST_IN_MEMORY, MOST_FOR_EACH_POINT * points)
        most = most if in_file else min(most, MOST_ROWS - 1)
        if not (0 < columns * rows <= most and np.abs(edges).max() < 2**53):
            raise ValueError(
                f"the raster would have {columns:,.15g} x {rows:,.15g} cells "
                f"({columns * rows * 8e-9:,.6g} GB) for {points:,} points: x runs from "
                f"{box.xmin:.10g} to {box.xmax:.10g} and y from {box.ymin:.10g} to {box.ymax:.10g}"
                f". Either a stray point stretches that, or the resolution {resolution:g} is "
                "too fine"
            )
        return cls(resolution, int(west), int(south), int(columns), int(rows))

    @property
    def bounds(self) -> Bounds:
        edges = self.west, self.south, self.west + self.columns, self.south + self.rows
        return Bounds(*(edge * self.resolution for edge in edges))

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def lattice(self) -> kernels.CellLattice:
        north = self.south + self.rows
        return kernels.CellLattice(self.west, north, self.resolution, self.columns, self.rows)

    def grown(self, by: int) -> "Cells":
        west, south = self.west - by, self.south - by
        return Cells(self.resolution, west, south, self.columns + 2 * by, self.rows + 2 * by)

    def window(self, row: int, column: int, side: int) -> "Cells":
        """Return the square whose north-west cell is at `row` and `column`, cut to these cells."""
        rows, columns = min(side, self.rows - row), min(side, self.columns - column)
        south = self.south + self.rows - row - rows
        return Cells(self.resolution, self.west + column, south, columns, rows)

    def overlap(self, other: "Cells") -> "Cells":
        west, south = max(self.west, other.west), max(self.south, other.south)
        east = min(self.west + self.columns, other.west + other.columns)
        north = min(self.south + self.rows, other.south + other.rows)
        return Cells(self.resolution, west, south, east - west, north - south)

    def slices_of(self, part: "Cells") -> tuple[slice, slice]:
        """Return the rows and columns that `part` takes up in a grid of these cells."""
        row, column = self.south + self.rows - part.south - part.rows, part.west - self.west
        return slice(row, row + part.rows), slice(column, column + part.columns)

    def view(self, grid: Array, part: "Cells") -> Array:
        """Return a strided view of `part`, in a `grid` of these cells."""
        rows, columns = self.slices_of(part)
        offset = rows.start * grid.row_bytes + columns.start * grid.dtype.itemsize
        return grid.view((part.rows, part.columns), offset=offset, strides=grid.byte_strides)

    def number(
        self, call: Call, points: Array, roles: Array | None = None, values: Array | None = None
    ) -> Array:
        """Return each point's cell, numbered row by row from the north-west.

        A point gets the spare number `size` if it is outside, is not usable, or has a value of NaN.
        """
        starts = (
            call.constant(_starts(first + np.arange(count + 1.0), self.resolution, points.dtype))
            for first, count in ((self.west, self.columns), (self.south, self.rows))
        )
        edges = kernels.CellEdges(
            next(starts), next(starts), self.resolution, self.columns, self.rows
        )
        numbers = call.empty((len(points),), np.int32 if self.size <= MOST_ROWS else np.int64)
        value_type = (points if values is None else values).dtype
        call.run(
            kernels.number_cells, point_array(points), edges, roles, values, value_type, numbers
        )
        return numbers

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Like `number`, with NumPy arrays in and out."""
        call = Call("host")
        return call.give(self.number(call, call.constant(points)))


def edge_slack(cells: np.ndarray, resolution: float, dtype: Any) -> np.ndarray:
    """Return how far below a cell's edge, in cells, rounding may put a point that is on it."""
    distance, dtype = np.abs(cells), np.dtype(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        # `computed` allows for the rounding of a few operations. At map coordinates, float32 has
        # too few digits for that, so `stored` allows for just the rounding of the value itself.
        computed = np.clip(distance * np.finfo(dtype).eps * (dtype.itemsize // 4) ** 2, 1e-9, 1e-3)
        stored = np.spacing((distance * resolution).astype(dtype)).astype(float) / (2 * resolution)
    return np.fmin(np.fmax(computed, stored), 0.25)


def _starts(cells: np.ndarray, resolution: float, dtype: Any) -> np.ndarray:
    """Return the lowest coordinate of the dtype that counts as inside each cell."""
    with np.errstate(over="ignore", invalid="ignore"):
        starts = (cells - edge_slack(cells, resolution, dtype)) * resolution
        rounded = starts.astype(dtype)
        return np.where(rounded < starts, np.nextafter(rounded, np.inf), rounded)


def _cells_at(coordinates: np.ndarray, resolution: float, dtype: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        cells = np.floor(coordinates / resolution)
    is_in_next = coordinates >= _starts(cells + 1, resolution, dtype)
    return np.where(is_in_next, cells + 1, cells)
