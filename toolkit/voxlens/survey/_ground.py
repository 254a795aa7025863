"""Which points are ground: the arguments, their defaults and their limits."""

import math
from typing import Any

import numpy as np

from voxlens.runtime import Array, kernels, opaque_to_pytorch, positive_number
from voxlens.survey._filter import Filter
from voxlens.survey._pieces import Piece, pieces
from voxlens.survey._scan import SurveyScan

# The defaults, in metres.
CELL, WIDTH, TOLERANCE = 1.0, 40.0, 0.5
_WIDEST_HALL, _WIDTHS_IN_A_HALL = 100.0, 2.5
_MOST_CELLS_ACROSS_WIDTH = 1000
_MOST_CELLS, _MOST_FOR_EACH_POINT = 2**26, 100
_MOST_CELLS_IN_A_METRE = 4  # with finer cells, the method's own lengths shrink with them


@opaque_to_pytorch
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
        width: the width of the widest object to remove, whatever its shape. By default 40 m. Halls
            with walls all round are removed too, up to 2.5 times as wide or 100 m.
        slope: how steep the flanks of a ridge may be, as rise over run, for its crest to be taken
            as ground at once. An even hillside may be of any steepness.
        tolerance: how far from level ground a point may lie. By default 0.5 m.
        device: where to run.

    Returns:
        (n,) bool, true for ground.

    Raises:
        ValueError: the points have no z, x and y are degrees or geocentric, `width` is over 1,000
            cells, or the cells are [far too small](ground.md#limits) for the points.

    >>> field = [[x, y, 0] for x in range(10) for y in range(10)]
    >>> vx.ground([*field, [4.5, 4.5, 0.1], [4.5, 4.5, 6]])[-2:]
    array([ True, False])
    """
    scan = SurveyScan(cloud, device)
    mask = find_ground(scan, cell=cell, width=width, slope=slope, tolerance=tolerance)
    return scan.call.give(mask)


def ground_reach(width: float | None, cell: float | None) -> float:
    """Return the buffer that a tile needs to leave no seam. All lengths are in metres."""
    width, cell = width or WIDTH, cell or CELL
    return max(_hall_span(width) + 10 * cell, 1.5 * width, width + 20 * cell)


def _hall_span(width: float) -> float:
    """Return the diagonal of the widest hall. Both lengths are in metres."""
    return 1.4 * max(min(_WIDTHS_IN_A_HALL * width, _WIDEST_HALL), width)


def _radius(width: float, cell: float) -> int:
    """Return the radius, in cells, of the smallest octagon that is wider than `width`."""
    return max(math.ceil(round(width / cell / 2, 6)), 1)


def find_ground(scan: SurveyScan, **settings: Any) -> Array:
    """Like `ground`, but for a `SurveyScan`. The mask stays on the scan's device."""
    method, parts = plan_ground(scan, **settings)
    mask = scan.call.fill(scan.call.result((len(scan),), np.bool_), 0)
    for piece in parts:
        method.apply(scan, piece, mask)
    return mask


def plan_ground(
    scan: SurveyScan,
    *,
    cell: float | None = None,
    width: float | None = None,
    slope: float = 0.15,
    tolerance: float | None = None,
) -> tuple[Filter, list[Piece]]:
    """Return the filter for the settings of `ground`, and the pieces to apply it to."""
    across, up = scan.metres_per_unit()
    cell = CELL / across if cell is None else positive_number(cell, "cell")
    width = WIDTH / across if width is None else positive_number(width, "width")
    tolerance = TOLERANCE / up if tolerance is None else positive_number(tolerance, "tolerance")
    slope = positive_number(slope, "slope")
    if width / cell > _MOST_CELLS_ACROSS_WIDTH:
        raise ValueError(
            f"width is {width:g} and cell is {cell:g}; expected a width of at most "
            f"{_MOST_CELLS_ACROSS_WIDTH} cells"
        )
    cell_metres = cell * across
    cell_height, metre = cell_metres / up, min(1 / cell_metres, _MOST_CELLS_IN_A_METRE)
    method = Filter(
        cell,
        scan.upward * cell_height,
        widest=_radius(width, cell),
        hall_radius=_radius(min(width, WIDTH / across), cell),
        span=round(_hall_span(width * across) / cell_metres),
        rules=kernels.GroundRules(slope, tolerance / cell_height, metre),
    )

    # All pieces are listed first, so that a hopeless call is refused at once.
    parts, cells = [], 0.0
    for piece in pieces(scan, cell, ground_reach(width * across, cell_metres) / across):
        parts.append(piece)
        cells += piece.cells(cell, kernels.GRID_MARGIN)
        if cells > max(_MOST_CELLS, _MOST_FOR_EACH_POINT * len(scan)):
            raise _too_many_cells(scan, cells, cell)
    return method, parts


def _too_many_cells(scan: SurveyScan, cells: float, cell: float) -> ValueError:
    xmin, ymin, xmax, ymax = scan.box or (0, 0, 0, 0)
    return ValueError(
        f"finding the ground would take over {cells:,.0f} cells of {cell:g} for {len(scan):,} "
        f"points that span {xmax - xmin:.6g} x {ymax - ymin:.6g}. If those are not metres, set "
        "the cloud's crs, or pass cell, width and tolerance"
    )
