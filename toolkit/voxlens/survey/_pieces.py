"""Cutting a scan into overlapping pieces, so that the ground filter's grids stay small and full."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voxlens.cloud import Bounds
from voxlens.runtime import Array, kernels, point_array
from voxlens.survey._scan import SurveyScan

# A piece is halved if it has over `_MOST_CELLS` cells, or too many for the number of its points.
_MOST_CELLS, _FEW_CELLS, _CELLS_FOR_EACH_POINT = 2**24, 2**20, 16
EVERYWHERE = Bounds(-math.inf, -math.inf, math.inf, math.inf)


class Piece(NamedTuple):
    """A part of a scan that is filtered by itself.

    Attributes:
        rows: its points, or None for all the scan's points.
        size: the number of those points.
        box: their bounding box.
        own: the region whose points it classifies. Its other points are a buffer around that.
    """

    rows: Array | None
    size: int
    box: Bounds
    own: Bounds

    def cells(self, cell: float, margin: int) -> float:
        columns = (self.box.xmax - self.box.xmin) / cell + 2 * margin
        return columns * ((self.box.ymax - self.box.ymin) / cell + 2 * margin)


def pieces(scan: SurveyScan, cell: float, reach: float) -> Iterator[Piece]:
    """Halve the scan until each piece's grid is small enough. Pieces overlap by `reach`.

    Each half shrinks to its points, so the empty space around a stray point or a corridor costs
    nothing.
    """
    waiting = [Piece(None, len(scan), scan.box, EVERYWHERE)] if scan.box else []
    while waiting:
        piece = waiting.pop()
        box = piece.box
        width, height = box.xmax - box.xmin, box.ymax - box.ymin
        axis = 1 if height > width else 0
        most = min(_FEW_CELLS + _CELLS_FOR_EACH_POINT * piece.size, _MOST_CELLS)
        if piece.cells(cell, kernels.GRID_MARGIN) <= most or max(width, height) <= 8 * reach:
            yield piece
        else:
            waiting += _halves(scan, piece, axis, reach)


def _halves(scan: SurveyScan, piece: Piece, axis: int, reach: float) -> Iterator[Piece]:
    call = scan.call
    low_edge, high_edge = ("xmin", "xmax") if axis == 0 else ("ymin", "ymax")
    low, high = getattr(piece.box, low_edge), getattr(piece.box, high_edge)
    middle = float(scan.points.dtype.type(low / 2 + high / 2))
    if middle == low:  # far from the origin, there may be no number between the two
        middle = high
    points = point_array(scan.points), scan.bits, piece.rows, piece.size
    for edge, start, stop in (
        (high_edge, -math.inf, middle + reach),
        (low_edge, middle - reach, math.inf),
    ):
        rows, box = call.empty((piece.size,), np.int32), call.empty((4,), scan.points.dtype)
        if count := call.run(kernels.crop_candidates, *points, axis, start, stop, rows, box):
            own = piece.own._replace(**{edge: middle})
            rows = call.take(rows.rows(0, count), copy=True)  # frees the unused rows
            yield Piece(rows, count, Bounds(*call.read(box).tolist()), own)
