"""A raster that is made in pieces, by any number of tasks, and then written in windows."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.survey import BLOCK, Cells, writing_geotiff
from voxlens.tiles._scratch import save_arrays

SIDE = 4 * BLOCK  # cells along the edge of a window, and of the usual piece

# A piece's file name, and then the fields of its `Cells`.
Piece = list[Any]


def set_aside(folder: Path, name: str, cells: Cells, values: np.ndarray, empty: float) -> Piece:
    """Only the cells that hold something, so that the folder grows no faster than the points."""
    filled = ~np.isnan(values) if np.isnan(empty) else values != empty
    save_arrays(folder / name, np.packbits(filled), values.take(np.flatnonzero(filled)))
    return [name, *cells]


def write_mosaic(
    path: Path,
    cells: Cells,
    crs: str | None,
    folder: Path,
    pieces: list[Piece],
    *,
    counts: bool,
    overwrite: bool,
) -> None:
    """Pieces that overlap give the greatest value. `counts` add up, and become densities."""
    from tqdm import tqdm

    empty, combine = (0.0, np.add) if counts else (np.nan, np.fmax)
    windows = defaultdict(list)
    for name, *fields in pieces:
        for corner in _windows_under(Cells(*fields), cells):
            windows[corner].append((folder / name, Cells(*fields)))
    about = cells.bounds, cells.resolution, (cells.rows, cells.columns), np.dtype(np.float64), crs
    with (
        writing_geotiff(
            path, *about, overwrite=overwrite, no_data=None if counts else empty
        ) as put,
        tqdm(sorted(windows), "writing", unit=" windows", leave=False, disable=None) as corners,
    ):
        for row, column in corners:
            window = cells.window(row, column, SIDE)
            values = np.full((window.rows, window.columns), empty)
            for file, piece in windows[row, column]:
                shared = window.overlap(piece)
                part = values[window.slices_of(shared)]
                combine(part, _loaded(file, piece, empty)[piece.slices_of(shared)], out=part)
            put(values / cells.resolution**2 if counts else values, row, column)


def _windows_under(piece: Cells, cells: Cells) -> Iterator[tuple[int, ...]]:
    spans = (range(s.start // SIDE * SIDE, s.stop, SIDE) for s in cells.slices_of(piece))
    return itertools.product(*spans)


def _loaded(file: Path, cells: Cells, empty: float) -> np.ndarray:
    values = np.full(cells.rows * cells.columns, empty)
    with file.open("rb") as stream:
        filled = np.unpackbits(np.load(stream), count=len(values)).view(bool)
        values[np.flatnonzero(filled)] = np.load(stream)
    return values.reshape(cells.rows, cells.columns)
