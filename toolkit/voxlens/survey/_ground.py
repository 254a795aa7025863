"""Which points are ground: the arguments, and cutting the work into pieces of a bounded size."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds, Role
from voxlens.runtime import Array, positive_number
from voxlens.survey._filter import Filter
from voxlens.survey._scan import SurveyScan

# The defaults, in metres.
CELL, WIDTH, TOLERANCE = 1.0, 40.0, 0.5
GROUND_REACH = 1.5 * WIDTH  # what lies further from a point all but never decides its class
_MOST_CELLS_ACROSS_WIDTH, _MOST_FOR_EACH_POINT = 1000, 100
_MOST_CELLS, _MOST_IN_A_PIECE = 2**26, 2**22


class _Piece(NamedTuple):
    """It decides the points within `own`. Its other rows lie around those."""

    rows: np.ndarray | slice
    box: Bounds
    own: Bounds


def ground(
    cloud: Any,
    *,
    cell: float | None = None,
    width: float | None = None,
    slope: float = 0.15,
    tolerance: float | None = None,
    device: Any = None,
) -> Any:
    """Find the points of an aerial scan that lie on the bare ground.

    Only last returns are considered, and never withheld points or the noise classes 7 and 18.
    Lengths are in the cloud's units. Their defaults are in metres, converted by the CRS's units; a
    cloud that has no CRS is taken to be in metres.

    Args:
        cell: the edge of the cells whose lowest points are judged first. By default 1 m.
        width: of the widest building to remove. By default 40 m.
        slope: how steep the flanks of a ridge may be, as rise over run, for its crest to be taken
            as ground at once. An even hillside may be of any steepness.
        tolerance: how far from level ground a point may lie. By default 0.5 m.
        device: where to search for neighbours.

    Returns:
        (n,) bool, true for ground.

    Raises:
        ValueError: the points have no z, the CRS is geographic or geocentric, `width` is over 1,000
            cells, or the cells are [far too small](terrain.md#limits) for the points.

    >>> field = [[x, y, 0] for x in range(10) for y in range(10)]
    >>> vx.ground([*field, [4.5, 4.5, 0.1], [4.5, 4.5, 6]])[-2:]
    array([ True, False])
    """
    scan = SurveyScan(cloud, device)
    mask = find_ground(scan, cell=cell, width=width, slope=slope, tolerance=tolerance)
    return scan.call.give(mask)


def ground_reach(width: float | None, cell: float | None) -> float:
    """The buffer that a tile needs so as to leave no seam. All three are in metres."""
    return 1.5 * (width or WIDTH) + 20 * max((cell or CELL) - CELL, 0)


def find_ground(
    scan: SurveyScan,
    *,
    cell: float | None = None,
    width: float | None = None,
    slope: float = 0.15,
    tolerance: float | None = None,
) -> Array:
    """As `ground`, giving a mask on the scan's device."""
    call, points = scan.call, scan.call.read(scan.points)
    across, up = scan.metres_per_unit()
    cell = CELL / across if cell is None else positive_number(cell, "cell")
    width = WIDTH / across if width is None else positive_number(width, "width")
    tolerance = TOLERANCE / up if tolerance is None else positive_number(tolerance, "tolerance")
    if width / cell > _MOST_CELLS_ACROSS_WIDTH:
        raise ValueError(
            f"width is {width:g} and cell is {cell:g}; expected a width of at most "
            f"{_MOST_CELLS_ACROSS_WIDTH} cells"
        )
    unit = cell, cell, scan.upward * cell * across / up
    widest, slope = max(math.ceil(round(width / cell / 2, 6)), 1), positive_number(slope, "slope")
    method = Filter(widest, slope, tolerance / abs(unit[2]), 1 / (cell * across), call.device)
    mask = call.read(scan.bits) & np.uint8(Role.CANDIDATE) > 0
    if len(rows := np.flatnonzero(mask)):
        with np.errstate(over="ignore"):
            x, y, z = (np.divide(points[:, a][rows], unit[a], dtype=float) for a in range(3))
        mask[rows] = _in_pieces(x, y, z, method, cell)
    return call.constant(mask)


def _in_pieces(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, method: Filter, cell: float
) -> np.ndarray:
    """Coordinates are in cells."""
    for axis in (x, y, z):  # a stray at 1e300 must not overflow float32, nor defeat halving
        np.clip(axis, -(2.0**50), 2.0**50, out=axis)
    pieces, cells = [], 0.0
    everywhere = Bounds(-math.inf, -math.inf, math.inf, math.inf)
    for piece in _pieces(x, y, slice(None), everywhere, 3 * method.widest + 20):
        pieces.append(piece)
        cells += piece.box.grown(method.widest + 10).area
        if cells > max(_MOST_CELLS, _MOST_FOR_EACH_POINT * len(x)):
            raise ValueError(
                f"finding the ground would take over {cells:,.0f} cells of {cell:g} for {len(x):,} "
                f"points that span {np.ptp(x) * cell:.6g} x {np.ptp(y) * cell:.6g}. If those are "
                "not metres, set the cloud's crs, or pass cell, width and tolerance"
            )
    found = np.zeros(len(x), bool)
    for rows, box, own in pieces:
        across, along = x[rows], y[rows]
        mask = method.apply(across - math.floor(box.xmin), along - math.floor(box.ymin), z[rows])
        if len(pieces) > 1:
            mask &= (own.xmin <= across) & (across < own.xmax)
            mask &= (own.ymin <= along) & (along < own.ymax)
        found[rows] |= mask
    return found


def _pieces(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray | slice, own: Bounds, reach: int
) -> Iterator[_Piece]:
    """Each half shrinks to its points, so the space around a stray or a corridor costs nothing."""
    if not len(x):
        return
    box = Bounds(x.min(), y.min(), x.max(), y.max())
    axis = int(box.ymax - box.ymin > box.xmax - box.xmin)
    low, high = box[axis], box[axis + 2]
    is_small = box.grown(reach).area <= _MOST_IN_A_PIECE
    if high - low <= 8 * reach or is_small:
        yield _Piece(rows, box, own)
        return
    middle, values = (low + high) / 2, (x, y)[axis]
    halves = {
        ("xmax", "ymax")[axis]: np.flatnonzero(values < middle + reach),
        ("xmin", "ymin")[axis]: np.flatnonzero(values >= middle - reach),
    }
    for edge, half in halves.items():
        its_rows = half if isinstance(rows, slice) else rows[half]
        yield from _pieces(x[half], y[half], its_rows, own._replace(**{edge: middle}), reach)
