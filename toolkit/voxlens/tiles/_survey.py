"""A set of tiles that can be asked for the points in any box.

A first pass reads every tile, and saves its buffer points: those that lie within the buffer of
another tile. Most requests are answered from those, so a tile is not decoded again for each of
its eight neighbours. A request that goes further reads the tile itself.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds, PointCloud, concatenated, is_finite
from voxlens.tiles._boxes import (
    OUTWARD,
    as_boxes,
    boxes_around,
    contains,
    declared_boxes,
    distinct_places,
    find_strays,
    meeting,
    overlap,
    rows_in,
)
from voxlens.tiles._parts import Part, first_id
from voxlens.tiles._reading import Tile, TileReader, naming
from voxlens.tiles._record import checksum
from voxlens.tiles._workspace import Workspace

# Takes a chunk of a tile. Returns the same rows with only the attributes that other tiles need,
# and whatever else the job wants to learn from the first pass, as data that JSON can hold.
Selector = Callable[[PointCloud], tuple[PointCloud, Any]]


@dataclass(frozen=True)
class Survey:
    """The tiles after their first pass, which `read_survey` makes.

    Attributes:
        boxes: each tile's extent, without its strays.
        z_ranges: the least and greatest z of the same points.
        strays: the points of all tiles that lie far outside their tile's box.
        saved: for each tile, boxes within which all its points are among its buffer points.
        checksums: of each tile's file.
    """

    reader: TileReader
    tiles: list[Tile]
    select: Selector
    folder: Path
    boxes: np.ndarray
    z_ranges: np.ndarray
    strays: Part
    saved: list[np.ndarray]
    checksums: list[str]

    def points_in(self, box: Any, skip: int | None = None) -> Iterator[Part]:
        """The finite points in a box, a part at a time, but for those of tile `skip`."""
        for number in meeting(self.boxes, box).tolist():
            if number != skip:
                yield from self.tile_points_in(number, box)
        strays = self.strays.take(rows_in(self.strays.cloud.points, box))
        yield strays.take(strays.tiles != skip)

    def tile_points_in(self, number: int, box: Any) -> Iterator[Part]:
        """One tile's finite points in a box, but for its strays."""
        wanted = overlap(box, self.boxes[number])
        if contains(self.saved[number], wanted).any():
            part = Part.mapped(_buffer_file(self.folder, number))
            yield part.take(rows_in(part.cloud.points, wanted))
            return
        first_row = 0
        for chunk in self.reader.chunks(self.tiles[number]):
            part = Part.of_tile(number, self.select(chunk)[0], first_row)
            is_stray = np.isin(part.ids, self.strays_of(number).ids)
            yield part.take(Bounds(*wanted).holds(chunk.points) & ~is_stray)
            first_row += len(chunk)

    def points_around(self, number: int, distance: float) -> Iterator[Part]:
        """The other tiles' points within `distance` of this one. Some may come twice."""
        for box in self.boxes_around(number, distance):
            yield from self.points_in(box, skip=number)

    def boxes_around(self, number: int, distance: float) -> np.ndarray:
        """The tile's box and the place of each of its strays, grown by `distance`."""
        strays = boxes_around(distinct_places(self.strays_of(number).cloud.points), distance)
        return np.vstack([self.boxes[number] + distance * OUTWARD, strays])

    def strays_of(self, number: int) -> Part:
        start, stop = np.searchsorted(self.strays.ids, [first_id(number), first_id(number + 1)])
        return self.strays.take(slice(start, stop))

    def with_neighbors(self, numbers: Iterable[int], distance: float) -> set[int]:
        """These tiles, and all that may have a point within `distance` of one of them."""
        found = np.zeros(len(self.tiles), bool)
        for number in numbers:
            found[number] = True
            for box in self.boxes_around(number, distance):
                found[meeting(self.boxes, box)] = True
                found[self.strays.tiles[rows_in(self.strays.cloud.points, box)]] = True
        return set(np.flatnonzero(found).tolist())


class _FirstPass(NamedTuple):
    """`boxes` are the tiles' extents as far as they are known."""

    reader: TileReader
    tiles: list[Tile]
    select: Selector
    folder: Path
    boxes: np.ndarray
    buffer: float


def read_survey(
    work: Workspace, reader: TileReader, tiles: list[Tile], buffer: float, select: Selector
) -> tuple[Survey, list[list[Any]]]:
    """Makes the first pass. Also returns what `select` learnt from each chunk of each tile."""
    declared = declared_boxes(tiles)
    rounding = (declared[:, 2:] - declared[:, :2]).max(axis=1, keepdims=True) / 1000
    guess = _FirstPass(reader, tiles, select, work.folder, declared + rounding * OUTWARD, buffer)
    results = work.each("reading", _save_buffer_points, guess, range(len(tiles)))
    boxes = as_boxes(result["box"] for result in results)

    # Where a header had no box, or a stale one, the tile's neighbours have saved too little.
    again = set[int]()
    for number in np.flatnonzero(~contains(guess.boxes, boxes)).tolist():
        again |= set(meeting(boxes, boxes[number] + buffer * OUTWARD).tolist()) - {number}
    known, numbers = guess._replace(boxes=boxes), sorted(again)
    repeated = work.each("reading again", _save_buffer_points, known, numbers)
    for number, result in zip(numbers, repeated, strict=True):
        results[number] = result

    # Copied, since each mapped file stays open.
    with_strays = [number for number, result in enumerate(results) if result["has strays"]]
    strays = [copy.deepcopy(Part.mapped(_strays_file(work.folder, n))) for n in with_strays]
    survey = Survey(
        reader,
        tiles,
        select,
        work.folder,
        boxes,
        np.array([result["z range"] for result in results], np.float64),
        Part.joined(strays or [Part.of_tile(0, select(reader.schema)[0])]),
        [as_boxes(result["saved"]) for result in results],
        [result["sha256"] for result in results],
    )
    return survey, [result["learnt"] for result in results]


def _save_buffer_points(first: _FirstPass, number: int) -> dict[str, Any]:
    tile = first.tiles[number]
    sha256 = checksum(tile.path)
    chunks, learnt = zip(*map(first.select, first.reader.chunks(tile)), strict=True)
    whole = Part.of_tile(number, concatenated(chunks))
    del chunks
    points = whole.cloud.points
    strays, in_box = find_strays(points, first.buffer), is_finite(points)
    in_box[strays] = False
    box = Bounds.of(points, in_box)
    saved = _boxes_of_buffer_points(first, number, box) if box else as_boxes([])
    wanted = np.zeros(len(points), bool)
    for each in saved:
        wanted[rows_in(points, each)] = True
    with naming(tile.path):
        if len(saved):
            whole.take(wanted & in_box).save(_buffer_file(first.folder, number))
        if len(strays):
            whole.take(strays).save(_strays_file(first.folder, number))
    return {
        "sha256": sha256,
        "box": box,
        "z range": _z_range(points, in_box),
        "saved": saved.tolist(),
        "has strays": len(strays) > 0,
        "learnt": learnt,
    }


def _z_range(points: np.ndarray, mask: np.ndarray) -> list[float]:
    if points.shape[1] < 3 or not mask.any():
        return [math.nan, math.nan]
    z = points[:, 2][mask]
    return [float(z.min()), float(z.max())]


def _boxes_of_buffer_points(first: _FirstPass, number: int, box: Bounds) -> np.ndarray:
    """The parts of a tile's box that lie within the buffer of another tile."""
    buffered = np.delete(first.boxes, number, axis=0) + first.buffer * OUTWARD
    if contains(buffered, box).any():
        return as_boxes([box])
    return as_boxes(overlap(box, other).tolist() for other in buffered[meeting(buffered, box)])


def _buffer_file(folder: Path, number: int) -> Path:
    return folder / f"buffer points {number}"


def _strays_file(folder: Path, number: int) -> Path:
    return folder / f"strays {number}"
