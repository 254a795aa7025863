"""A rectangle of the lattice whose cells are `floor(coordinate / resolution)`."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds
from voxlens.reduce import index_reduce
from voxlens.runtime import choose_device, real_number

# A raster is absurd if it passes both limits. A file is written in windows, so it may be larger.
MOST_IN_MEMORY, MOST_IN_A_FILE = 2**28, 2**31
MOST_FOR_EACH_POINT = 100
_ROWS_AT_ONCE = 1 << 14  # so that the arithmetic stays in the cache


class Cells(NamedTuple):
    """`west` and `south` number the first column and the last row."""

    resolution: float
    west: int
    south: int
    columns: int
    rows: int

    @classmethod
    def holding(
        cls, box: Bounds, resolution: Any, points: int, *, in_file: bool = False
    ) -> "Cells":
        """The cells of `points` points that span the box."""
        resolution = positive(resolution, "resolution")
        with np.errstate(over="ignore"):
            edges = np.floor(np.divide(box, resolution)) + np.array([0, 0, 1, 1])
        return cls._between(edges, box, resolution, points, in_file)

    @classmethod
    def spanning(cls, box: Bounds, resolution: float) -> "Cells":
        """As `holding`, however many they are."""
        west, south, east, north = (math.floor(edge / resolution) for edge in box)
        return cls(resolution, west, south, east - west + 1, north - south + 1)

    @classmethod
    def covering(cls, box: Bounds, resolution: Any, points: int) -> "Cells":
        """An edge within rounding of the lattice is on it, so a raster's bounds give its cells."""
        resolution = positive(resolution, "resolution")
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

    def window(self, row: int, column: int, side: int) -> "Cells":
        """The square whose north-west cell is given, as far as it lies within these."""
        rows, columns = min(side, self.rows - row), min(side, self.columns - column)
        south = self.south + self.rows - row - rows
        return Cells(self.resolution, self.west + column, south, columns, rows)

    def overlap(self, other: "Cells") -> "Cells":
        west, south = max(self.west, other.west), max(self.south, other.south)
        east = min(self.west + self.columns, other.west + other.columns)
        north = min(self.south + self.rows, other.south + other.rows)
        return Cells(self.resolution, west, south, east - west, north - south)

    def slices_of(self, part: "Cells") -> tuple[slice, slice]:
        """Its rows and columns among these."""
        row, column = self.south + self.rows - part.south - part.rows, part.west - self.west
        return slice(row, row + part.rows), slice(column, column + part.columns)

    def cut(
        self, points: np.ndarray, mask: np.ndarray, side: int
    ) -> Iterator[tuple["Cells", np.ndarray | slice]]:
        """Windows that hold the mask's points between them, and the rows to look at for each."""
        if self.rows * self.columns <= 2 * side**2:
            yield self, slice(None)
            return
        rows = np.flatnonzero(mask)
        row, column = np.divmod(self.numbers(points)[rows], self.columns)
        across = self.columns // side + 1
        windows = row // side * across + column // side
        order = np.argsort(windows.astype(np.min_scalar_type(windows.max(initial=0))), stable=True)
        for group in np.split(rows[order], np.flatnonzero(np.diff(windows[order])) + 1):
            if box := Bounds.of(points.take(group, axis=0)):
                yield Cells.spanning(box, self.resolution), group

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Each point's cell, row by row from the north; one past the last for those outside."""
        numbers = np.empty(len(points), np.int64)
        for first in range(0, len(points), _ROWS_AT_ONCE):
            x, y = points[first : first + _ROWS_AT_ONCE].T[:2]
            with np.errstate(over="ignore", invalid="ignore"):
                column = np.floor(np.divide(x, self.resolution, dtype=float)) - self.west
                row = (
                    self.south
                    + self.rows
                    - 1
                    - np.floor(np.divide(y, self.resolution, dtype=float))
                )
                inside = (column >= 0) & (column < self.columns) & (row >= 0) & (row < self.rows)
                number = row * self.columns + column
            number[~inside] = self.rows * self.columns
            numbers[first : first + _ROWS_AT_ONCE] = number
        return numbers

    def centers(self, first: int, stop: int) -> np.ndarray:
        """Of the cells so numbered."""
        row, column = np.divmod(np.arange(first, stop), self.columns)
        places = self.west + column + 0.5, self.south + self.rows - row - 0.5
        return np.column_stack(places) * self.resolution


def positive(value: Any, name: str) -> float:
    if not 0 < (value := real_number(value, name)) < math.inf:
        raise ValueError(f"{name} is {value}; expected a positive number")
    return value


def reduce_cells(
    values: np.ndarray, numbers: np.ndarray, size: int, how: str, device: Any
) -> np.ndarray:
    """As `index_reduce` of floats. An empty cell is NaN, or 0 for a count."""
    if how not in ("min", "max") or not choose_device(device).is_cpu or np.isinf(values).any():
        fill = 0 if how in ("count", "argmin", "argmax") else np.nan
        return index_reduce(values, numbers, size, reduce=how, fill=fill, device=device)
    # With about a point to a cell, this takes under half the time of the kernel, which also counts.
    extreme, empty = (np.minimum, np.inf) if how == "min" else (np.maximum, -np.inf)
    cells = np.full(size, empty, values.dtype)
    with np.errstate(invalid="ignore"):
        extreme.at(cells, numbers, values)
        cells += cells * 0  # NaN in place of infinity, with no branch
    return cells
