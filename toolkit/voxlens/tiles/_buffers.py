"""Lending each tile its neighbours' points.

One pass sets aside each tile's rim, which is what any other tile may borrow. So a tile is decoded
twice, and not once more for each of its eight neighbours.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cloud import Bounds, PointCloud, concatenated, is_finite
from voxlens.io import format_of, info, read_chunks, write
from voxlens.tiles._reading import Tile, TileReader, naming
from voxlens.tiles._record import checksum
from voxlens.tiles._workspace import Workspace

# Is given a tile's chunks. Yields what may be lent of each, and may note findings in the dict.
Lender = Callable[[Iterator[PointCloud], dict[str, Any]], Iterator[PointCloud]]


@dataclass(frozen=True)
class Survey:
    """`boxes` has a row for each tile, of NaN where it has no finite point."""

    reader: TileReader
    tiles: list[Tile]
    boxes: np.ndarray
    buffer: float
    folder: Path

    def box(self, number: int) -> Bounds | None:
        return None if np.isnan(self.boxes[number, 0]) else Bounds(*self.boxes[number].tolist())

    def neighbors(self, number: int) -> list[int]:
        return [n for n in meeting(self.boxes, self.boxes[number], self.buffer) if n != number]

    def with_neighbors(self, numbers: Iterable[int]) -> set[int]:
        return {other for number in numbers for other in (number, *self.neighbors(number))}

    def borrowed(self, number: int) -> Iterator[tuple[int, PointCloud]]:
        """Chunks of the other tiles' points within the buffer of this one's box, and whose."""
        box = Bounds(*self.boxes[number].tolist()).grown(self.buffer)
        for other in self.neighbors(number):
            for chunk in read_chunks(self.rim(other), bounds=box):
                yield other, chunk

    def rim(self, number: int) -> Path:
        return self.folder / f"rim {number}.npz"


def surveyed(
    work: Workspace, reader: TileReader, tiles: list[Tile], buffer: float, lender: Lender
) -> tuple[Survey, list[dict[str, Any]]]:
    """Reads every tile. Also returns what the lender found in each, and its `sha256`."""
    declared = declared_boxes(tiles)
    slack = (declared[:, 2:] - declared[:, :2]).max(axis=1, keepdims=True) / 1000
    guess = Survey(reader, tiles, declared + slack * (-1, -1, 1, 1), buffer, work.folder)
    findings = work.each("reading", _set_rim_aside, (guess, lender), range(len(tiles)))
    survey = replace(guess, boxes=as_boxes([found["box"] for found in findings]))
    # Only LAS headers have a box, and it may be stale.
    held = ((survey.boxes - guess.boxes) * (1, 1, -1, -1) >= 0).all(axis=1)
    again = {other for n in np.flatnonzero(~held).tolist() for other in survey.neighbors(n)}
    work.each("reading again", _set_rim_aside, (survey, lender), sorted(again))
    return survey, findings


def declared_boxes(tiles: list[Tile]) -> np.ndarray:
    return as_boxes(
        [info(t.path).bounds if format_of(t.path).name == "LAS" else None for t in tiles]
    )


def as_boxes(boxes: list[Any]) -> np.ndarray:
    return np.array([box or [np.nan] * 4 for box in boxes], np.float64)


def meeting(boxes: np.ndarray, box: Any, distance: float) -> list[int]:
    """Those that meet the box once it has grown by the distance."""
    xmin, ymin, xmax, ymax = Bounds(*box).grown(distance)
    meets = (boxes[:, :2] <= (xmax, ymax)) & (boxes[:, 2:] >= (xmin, ymin))
    return np.flatnonzero(meets.all(axis=1)).tolist()


def _set_rim_aside(shared: tuple[Survey, Lender], number: int) -> dict[str, Any]:
    survey, lender = shared
    tile, found, boxes, rim = survey.tiles[number], dict[str, Any](), [], []
    found["sha256"] = checksum(tile.path)
    for chunk in lender(survey.reader.chunks(tile), found):
        finite = is_finite(chunk.points)
        boxes.append(box := Bounds.of(chunk.points, finite))
        x, y = (chunk.points[:, axis].astype(np.float64) for axis in (0, 1))
        wanted = np.zeros(len(chunk), bool)
        for other in meeting(survey.boxes, box, survey.buffer) if box else ():
            if other != number:
                xmin, ymin, xmax, ymax = Bounds(*survey.boxes[other]).grown(survey.buffer)
                wanted |= (xmin <= x) & (x <= xmax) & (ymin <= y) & (y <= ymax)
        rim.append(PointCloud(chunk.points, chunk.attributes)[wanted & finite])
    with naming(tile.path):
        write(survey.rim(number), concatenated(rim))
    return found | {"box": Bounds.around(boxes)}
