"""Cutting a scan into overlapping pieces, so that the ground filter's grids stay small and full."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voxlens.cloud import Bounds
from voxlens.runtime import Array, kernels, point_array
from voxlens.survey._scan import SurveyScan

# A piece is halved if it has more cells than the first, or more than the other two allow.
_MOST_CELLS, _FEW_CELLS, _CELLS_FOR_EACH_POINT = 2**24, 2**20, 16
_EVERYWHERE = Bounds(-math.inf, -math.inf, math.inf, math.inf)


class Piece(NamedTuple):
    """It decides the points within `own`. Its other `rows` lie around those. None is every row."""

    rows: Array | None
    size: int
    box: Bounds
    own: Bounds

    def cells(self, cell: float, margin: int) -> float:
        columns = (self.box.xmax - self.box.xmin) / cell + 2 * margin
        return columns * ((self.box.ymax - self.box.ymin) / cell + 2 * margin)


def pieces(scan: SurveyScan, cell: float, reach: float) -> Iterator[Piece]:
    """Each half shrinks to its points, so the space around a stray or a corridor costs nothing."""
    waiting = [Piece(None, len(scan), scan.box, _EVERYWHERE)] if scan.box else []
    while waiting:
        piece = waiting.pop()
        box = piece.box
        axis = int(box.ymax - box.ymin > box.xmax - box.xmin)
        most = min(_FEW_CELLS + _CELLS_FOR_EACH_POINT * piece.size, _MOST_CELLS)
        if piece.cells(cell, kernels.GRID_MARGIN) <= most or box[axis + 2] - box[axis] <= 8 * reach:
            yield piece
        else:
            waiting += _halves(scan, piece, axis, reach)


def _halves(scan: SurveyScan, piece: Piece, axis: int, reach: float) -> Iterator[Piece]:
    call, low, high = scan.call, piece.box[axis], piece.box[axis + 2]
    middle = float(scan.points.dtype.type(low / 2 + high / 2))
    if middle == low:  # far from the origin, there may be no number between the two
        middle = high
    points = point_array(scan.points), scan.bits, piece.rows, piece.size
    for edge, start, stop in (
        (("xmax", "ymax")[axis], -math.inf, middle + reach),
        (("xmin", "ymin")[axis], middle - reach, math.inf),
    ):
        rows, box = call.empty((piece.size,), np.int32), call.empty((4,), scan.points.dtype)
        if count := call.run(kernels.crop_candidates, *points, axis, start, stop, rows, box):
            own = piece.own._replace(**{edge: middle})
            rows = call.take(rows.rows(0, count), copy=True)  # without the room to spare
            yield Piece(rows, count, Bounds(*call.read(box).tolist()), own)
