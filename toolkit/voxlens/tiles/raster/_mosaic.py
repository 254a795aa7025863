"""A raster that is made in pieces, by any number of tasks, and then read and written in windows."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cloud import Bounds
from voxlens.survey import BLOCK, Cells
from voxlens.tiles._progress import progress
from voxlens.tiles._scratch import save_arrays

SIDE = 4 * BLOCK  # cells along the edge of a window, and of the usual piece

# A piece's file name, and then the fields of its `Cells`.
Piece = list[Any]


def pieces_holding(
    cells: Cells, points: np.ndarray, mask: np.ndarray, side: int
) -> Iterator[tuple[Cells, np.ndarray | slice]]:
    """Cuts a large grid into windows. Yields each that holds masked points, with their rows."""
    if cells.rows * cells.columns <= 2 * side**2:
        yield cells, slice(None)
        return
    rows = np.flatnonzero(mask)
    row, column = np.divmod(cells.numbers(points)[rows], cells.columns)
    across = cells.columns // side + 1
    windows = row // side * across + column // side
    order = np.argsort(windows.astype(np.min_scalar_type(windows.max(initial=0))), stable=True)
    for group in np.split(rows[order], np.flatnonzero(np.diff(windows[order])) + 1):
        if box := Bounds.of(points.take(group, axis=0)):
            yield Cells.spanning(box, cells.resolution, points.dtype), group


def save_piece(folder: Path, name: str, cells: Cells, values: np.ndarray, empty: float) -> Piece:
    """Saves only the cells that hold a value, so the folder grows no faster than the points."""
    filled = ~np.isnan(values) if np.isnan(empty) else values != empty
    save_arrays(folder / name, np.packbits(filled), values.take(np.flatnonzero(filled)))
    return [name, *cells]


class Mosaic:
    """Where pieces overlap, a cell gets their greatest value, or their sum if they are `counts`."""

    def __init__(
        self, cells: Cells, folder: Path, pieces: list[Piece], *, counts: bool = False
    ) -> None:
        self.cells, self._counts = cells, counts
        self._files = [folder / name for name, *_ in pieces]
        self.pieces = [Cells(*fields) for _, *fields in pieces]
        self._starts = np.reshape([(p.west, p.south) for p in self.pieces], (-1, 2))
        self._stops = self._starts + np.reshape([(p.columns, p.rows) for p in self.pieces], (-1, 2))

    def values_in(self, window: Cells) -> np.ndarray:
        empty, combine = (0.0, np.add) if self._counts else (np.nan, np.fmax)
        values = np.full((window.rows, window.columns), empty)
        start = np.array((window.west, window.south))
        meets = (self._starts < np.add(start, (window.columns, window.rows))) & (
            start < self._stops
        )
        for number in np.flatnonzero(meets.all(axis=1)):
            piece = self.pieces[number]
            shared, loaded = window.overlap(piece), _loaded(self._files[number], piece, empty)
            part = values[window.slices_of(shared)]
            combine(part, loaded[piece.slices_of(shared)], out=part)
        return values

    def write(self, put: Callable[[np.ndarray, int, int], None], divisor: float) -> None:
        """Writes every window that holds a piece. `put` comes from `writing_geotiff`."""
        windows = windows_over(self.cells, self.pieces, SIDE)
        with progress("writing", len(windows), "windows") as bar:
            for window in windows:
                rows, columns = self.cells.slices_of(window)
                put(self.values_in(window) / divisor, rows.start, columns.start)
                bar.update()


def windows_over(cells: Cells, parts: Iterable[Cells], side: int) -> list[Cells]:
    """Cuts the cells into squares of this side, and returns those that meet any of the parts."""
    corners = set[tuple[int, ...]]()
    for part in parts:
        spans = cells.slices_of(cells.overlap(part))
        corners.update(
            itertools.product(*(range(s.start // side * side, s.stop, side) for s in spans))
        )
    return [cells.window(row, column, side) for row, column in sorted(corners)]


def _loaded(file: Path, cells: Cells, empty: float) -> np.ndarray:
    values = np.full(cells.rows * cells.columns, empty)
    with file.open("rb") as stream:
        filled = np.unpackbits(np.load(stream), count=len(values)).view(bool)
        values[np.flatnonzero(filled)] = np.load(stream)
    return values.reshape(cells.rows, cells.columns)
