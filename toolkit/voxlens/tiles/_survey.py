"""A set of tiles that can be asked for the points in any box.

A first pass reads every tile, and saves its buffer points: those that lie within the buffer of
another tile. Most requests are answered from those, so a tile is not decoded again for each of
its eight neighbours. A request that goes further reads the tile itself.

A survey that only lends its points to another one is read a chunk at a time, and its buffer points
are those within the buffer of the other survey's tiles.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds, PointCloud, concatenated, is_finite
from voxlens.tiles._blocks import save_in_blocks, saved_points_in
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
    union,
    with_rounding,
)
from voxlens.tiles._footprint import Footprint
from voxlens.tiles._parts import Part, first_id
from voxlens.tiles._reading import Tile, TileReader, naming
from voxlens.tiles._record import checksum
from voxlens.tiles._scratch import mapped_arrays, save_arrays
from voxlens.tiles._workspace import Workspace

# Takes a chunk of a tile. Returns the same rows with only the attributes that other tiles need,
# and whatever else the job wants to learn from the first pass, as data that JSON can hold.
Selector = Callable[[PointCloud], tuple[PointCloud, Any]]

_MOST_SAVED_BOXES = 16  # each costs a test of every point, so more than this are joined into one


class _Pieces(NamedTuple):
    """The pieces in which a tile was read. Each has a file of buffer points.

    Attributes:
        boxes: each piece's extent, without its strays.
        saved: for each piece, boxes within which all its points are among its buffer points.
    """

    boxes: np.ndarray
    saved: list[np.ndarray]


@dataclass(frozen=True)
class Survey:
    """The tiles after their first pass, which `read_survey` or `read_lending_survey` makes.

    Attributes:
        boxes: each tile's extent, without its strays.
        z_ranges: the least and greatest z of the same points.
        strays: the points of all tiles that lie far outside their tile's box.
        pieces: what was saved of each tile.
        checksums: of each tile's file.
    """

    reader: TileReader
    tiles: list[Tile]
    select: Selector
    folder: Path
    boxes: np.ndarray
    z_ranges: np.ndarray
    strays: Part
    pieces: list[_Pieces]
    checksums: list[str]

    def points_in(
        self, box: Any, skip: int | None = None, footprint: Footprint | None = None
    ) -> Iterator[Part]:
        """The finite points in a box, a part at a time, but for those of tile `skip`.

        Points that are far from `footprint` may be left out.
        """
        for number in meeting(self.boxes, box).tolist():
            if number != skip:
                yield from self.tile_points_in(number, box, footprint)
        strays = self.strays.take(rows_in(self.strays.cloud.points, box))
        yield strays.take(strays.tiles != skip)

    def tile_points_in(
        self, number: int, box: Any, footprint: Footprint | None = None
    ) -> Iterator[Part]:
        """One tile's finite points in a box, but for its strays."""
        boxes, saved = self.pieces[number]
        pieces = meeting(boxes, box).tolist()
        if all(contains(saved[piece], overlap(box, boxes[piece])).any() for piece in pieces):
            for piece in pieces:
                yield saved_points_in(_buffer_file(self.folder, number, piece), box, footprint)
            return
        for part in _decoded_parts(self, number):
            is_stray = np.isin(part.ids, self.strays_of(number).ids)
            yield part.take(Bounds(*box).holds(part.cloud.points) & ~is_stray)

    def points_around(
        self, number: int, distance: float, footprint: Footprint | None = None
    ) -> Iterator[Part]:
        """The other tiles' points within `distance` of this one. Some may come twice."""
        for box in self.boxes_around(number, distance):
            yield from self.points_in(box, number, footprint)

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
    """`buffered` are the boxes in which points will be asked for, as far as they are known."""

    reader: TileReader
    tiles: list[Tile]
    select: Selector
    folder: Path
    buffered: np.ndarray
    buffer: float


def read_survey(
    work: Workspace, reader: TileReader, tiles: list[Tile], buffer: float, select: Selector
) -> tuple[Survey, list[list[Any]]]:
    """Makes the first pass. Also returns what `select` learnt from each chunk of each tile."""
    declared = with_rounding(declared_boxes(tiles))
    guess = _FirstPass(reader, tiles, select, work.folder, declared + buffer * OUTWARD, buffer)
    results = work.each("reading", _read_whole, guess, range(len(tiles)))
    boxes = as_boxes(_box_of(result) for result in results)

    # Where a header had no box, or a stale one, the tile's neighbours have saved too little.
    known, again = guess._replace(buffered=boxes + buffer * OUTWARD), set[int]()
    for number in np.flatnonzero(~contains(declared, boxes)).tolist():
        again |= set(meeting(boxes, known.buffered[number]).tolist()) - {number}
    numbers = sorted(again)
    repeated = work.each("reading again", _read_whole, known, numbers)
    for number, result in zip(numbers, repeated, strict=True):
        results[number] = result
    return _survey_of(known, results), [result["learnt"] for result in results]


def read_lending_survey(
    work: Workspace, reader: TileReader, tiles: list[Tile], borrower: Survey, buffer: float
) -> Survey:
    """Makes the first pass over tiles that only lend their points, within `buffer` of `borrower`.

    Each is decoded once, and may be larger than memory.
    """
    folder = work.folder / "lending"
    folder.mkdir(exist_ok=True)
    buffered = np.vstack([borrower.boxes_around(n, buffer) for n in range(len(borrower.tiles))])
    first = _FirstPass(reader, tiles, borrower.select, folder, buffered, buffer)
    results = work.each("reading the other survey", _read_in_chunks, first, range(len(tiles)))
    return _survey_of(first, results)


def _read_whole(first: _FirstPass, number: int) -> dict[str, Any]:
    tile = first.tiles[number]
    sha256 = checksum(tile.path)
    chunks, learnt = zip(*map(first.select, first.reader.chunks(tile)), strict=True)
    whole = Part.of_tile(number, concatenated(chunks))
    del chunks
    for_others = first._replace(buffered=np.delete(first.buffered, number, axis=0))
    piece = _save_piece(for_others, number, 0, whole)
    return {"sha256": sha256, "pieces": [piece], "learnt": learnt}


def _read_in_chunks(first: _FirstPass, number: int) -> dict[str, Any]:
    sha256, parts = checksum(first.tiles[number].path), _decoded_parts(first, number)
    pieces = [_save_piece(first, number, piece, part) for piece, part in enumerate(parts)]
    return {"sha256": sha256, "pieces": pieces}


def _decoded_parts(survey: Survey | _FirstPass, number: int) -> Iterator[Part]:
    """A tile from its file, a chunk at a time, with the attributes that the survey selects."""
    first_row = 0
    for chunk in survey.reader.chunks(survey.tiles[number]):
        yield Part.of_tile(number, survey.select(chunk)[0], first_row)
        first_row += len(chunk)


def _save_piece(first: _FirstPass, number: int, piece: int, part: Part) -> dict[str, Any]:
    """Saves its buffer points and its strays."""
    points = part.cloud.points
    strays, in_box = find_strays(points, first.buffer), is_finite(points)
    in_box[strays] = False
    box = Bounds.of(points, in_box)
    saved = _boxes_of_buffer_points(box, first.buffered) if box else as_boxes([])
    wanted = np.zeros(len(points), bool)
    for each in saved:
        wanted[rows_in(points, each)] = True
    with naming(first.tiles[number].path):
        if len(saved):
            rows = np.flatnonzero(wanted & in_box)
            save_in_blocks(_buffer_file(first.folder, number, piece), part, rows)
        if len(strays):
            save_arrays(_strays_file(first.folder, number, piece), *part.take(strays).as_arrays())
    return {
        "box": box,
        "z range": _z_range(points, in_box),
        "saved": saved.tolist(),
        "has strays": len(strays) > 0,
    }


def _survey_of(first: _FirstPass, results: list[dict[str, Any]]) -> Survey:
    strays, z_ranges, by_tile = [], [], []
    for number, result in enumerate(results):
        pieces = result["pieces"]
        for piece in np.flatnonzero([piece["has strays"] for piece in pieces]).tolist():
            arrays = mapped_arrays(_strays_file(first.folder, number, piece))
            strays.append(copy.deepcopy(Part.of_arrays(arrays)))  # a mapped file would stay open
        lows, highs = np.transpose([piece["z range"] for piece in pieces])
        z_ranges.append((np.fmin.reduce(lows), np.fmax.reduce(highs)))
        saved = [as_boxes(piece["saved"]) for piece in pieces]
        by_tile.append(_Pieces(as_boxes(piece["box"] for piece in pieces), saved))
    return Survey(
        first.reader,
        first.tiles,
        first.select,
        first.folder,
        as_boxes(_box_of(result) for result in results),
        np.array(z_ranges, np.float64),
        Part.joined(strays or [Part.of_tile(0, first.select(first.reader.schema)[0])]),
        by_tile,
        [result["sha256"] for result in results],
    )


def _box_of(result: dict[str, Any]) -> Bounds | None:
    return Bounds.around(piece["box"] for piece in result["pieces"])


def _z_range(points: np.ndarray, mask: np.ndarray) -> list[float]:
    if points.shape[1] < 3 or not mask.any():
        return [math.nan, math.nan]
    z = points[:, 2][mask]
    return [float(z.min()), float(z.max())]


def _boxes_of_buffer_points(box: Bounds, buffered: np.ndarray) -> np.ndarray:
    """Boxes that cover the parts of `box` which lie in any of `buffered`."""
    if contains(buffered, box).any():
        return as_boxes([box])
    meets = buffered[meeting(buffered, box)]
    wanted = [union(meets)] if len(meets) > _MOST_SAVED_BOXES else meets
    return as_boxes(overlap(box, other).tolist() for other in wanted)


def _buffer_file(folder: Path, number: int, piece: int) -> Path:
    return folder / f"buffer points {number} {piece}"


def _strays_file(folder: Path, number: int, piece: int) -> Path:
    return folder / f"strays {number} {piece}"
