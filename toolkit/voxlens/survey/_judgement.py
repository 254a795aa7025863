"""The figures by which the ground filter judged one point.

The kernel `judge_points` keeps only its verdicts. This takes the same last step for a single point,
on the filter's own grid, so it must change whenever native/survey/ground_surface.cpp does.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime.kernels import BARE_CELL
from voxlens.survey._filter import Filter
from voxlens.survey._ground import plan_ground
from voxlens.survey._pieces import EVERYWHERE, Piece
from voxlens.survey._scan import SurveyScan

CEILING_RADIUS = 4  # cells
_PLACES = 256  # along the edge of a cell
_PLANE_POINTS, _WIDEST_SEARCH, _RIDGE = 6, 31, 0.1
_RISE_FOR_SLOPE = 1.25  # metres


class Basis(enum.Enum):
    """What a point is measured from. The filter tries them in this order."""

    OWN_CELL = "the lowest point of its own cell, if that is bare and close below"
    CEILING = "the highest bare point nearby, if the point is far above that"
    PLANE = "the plane through the nearest bare points"
    NOTHING = "no bare point is near"


class Judgement(NamedTuple):
    """A point is ground if the size of `height` is within `allowance`. Both are in z's unit.

    Attributes:
        cell_state: what the filter made of the lowest point of the point's cell.
        rows: the bare points that make the basis, nearest first.
        residuals: their heights above the basis.
        weights: their shares in the fit.
        slope: of the plane, as rise over run.
        for_slope: the part of `allowance` that is due to it.
    """

    basis: Basis
    cell_state: int
    height: float = np.nan
    allowance: float = np.nan
    rows: np.ndarray = np.empty(0, np.intp)
    residuals: np.ndarray = np.empty(0)
    weights: np.ndarray = np.empty(0)
    slope: float = 0.0
    for_slope: float = 0.0


class GroundJudge:
    """Takes the arguments of `ground`. It keeps the grid of the piece that was last asked about."""

    def __init__(self, cloud: Any, device: Any, **settings: Any) -> None:
        self._scan = SurveyScan(cloud, device)
        self._points = self._scan.call.read(self._scan.points)
        self._method, self._pieces = plan_ground(self._scan, **settings)
        self._grid: _Grid | None = None

    def judge(self, row: int) -> Judgement:
        """The point must be a candidate for the ground."""
        x, y = self._points[row, :2].tolist()
        piece = next(
            piece
            for piece in self._pieces
            if piece.own.xmin <= x < piece.own.xmax and piece.own.ymin <= y < piece.own.ymax
        )
        if not self._grid or self._grid.piece is not piece:
            self._grid = _Grid(self._scan, self._method, piece)
        return self._grid.judge(row)


class _Grid:
    """One piece's labelled cells, on the host. Lengths and heights are in cells."""

    def __init__(self, scan: SurveyScan, method: Filter, piece: Piece) -> None:
        self.piece, self._rules, self._cell_height = piece, method.rules, abs(method.cell_height)
        call = scan.call
        # The points of the buffer are located too, since a bare point may be one of them.
        grid, located = method.labelled_cells(scan, piece._replace(own=EVERYWHERE))
        self._columns = grid.columns
        self._heights, self._places, self._states = (
            call.read(values).ravel()  # type: ignore[arg-type]
            for values in (grid.heights, grid.places, grid.states)
        )
        fields = [("cell", np.int32), ("place", np.uint32), ("height", np.float32)]
        self._located = call.read(located).view(fields).ravel()
        self._rows = np.arange(piece.size) if piece.rows is None else call.read(piece.rows)

        placed = np.flatnonzero(self._located["cell"] >= 0)
        cells, places, heights = (self._located[name][placed] for name, _ in fields)
        is_lowest = (heights == self._heights[cells]) & (places == self._places[cells])
        self._lowest_rows = np.full(len(self._heights), -1, np.int32)
        self._lowest_rows[cells[is_lowest]] = self._rows[placed[is_lowest]]

    def judge(self, row: int) -> Judgement:
        cell, place, height = self._located[np.searchsorted(self._rows, row)].tolist()
        tolerance, state = self._rules.tolerance, int(self._states[cell])
        if state == BARE_CELL and height - self._heights[cell] <= np.float32(tolerance) / 2:
            return self._above_cell(Basis.OWN_CELL, state, height, cell, tolerance / 2)

        around = self._bare_cells(cell, CEILING_RADIUS)[0]
        if not len(around):
            return Judgement(Basis.NOTHING, state)
        highest = around[self._heights[around].argmax()]
        headroom = tolerance + 2 * max(self._rules.metre, 1)
        if height > self._heights[highest] + np.float32(headroom):
            return self._above_cell(Basis.CEILING, state, height, highest, headroom)
        return self._above_plane(state, cell, place, height)

    def _bare_cells(self, cell: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        """Return those of a square, row by row, and how many columns and rows away each is."""
        row, column = divmod(cell, self._columns)
        states = self._states.reshape(-1, self._columns)
        square = states[row - radius : row + radius + 1, column - radius : column + radius + 1]
        steps = np.argwhere(square == BARE_CELL)[:, ::-1] - radius
        return cell + steps @ (1, self._columns), steps

    def _above_cell(
        self, basis: Basis, state: int, height: float, cell: int, allowance: float
    ) -> Judgement:
        return Judgement(
            basis,
            state,
            (height - float(self._heights[cell])) * self._cell_height,
            allowance * self._cell_height,
            self._lowest_rows[[cell]],
            residuals=np.zeros(1),
            weights=np.ones(1),
        )

    def _above_plane(self, state: int, cell: int, place: int, height: float) -> Judgement:
        cells, offsets = self._nearest_bare(cell, place)
        if not len(cells):
            return Judgement(Basis.NOTHING, state)
        rises = self._heights[cells].astype(np.float64) - height
        weights = 1 / (np.hypot(*offsets.T) + 0.5) ** 2
        weights /= weights.sum()
        level, gradient = _fit_plane(offsets, rises, weights)
        slope = float(np.hypot(*gradient))
        for_slope = _RISE_FOR_SLOPE * self._rules.metre * slope
        return Judgement(
            Basis.PLANE,
            state,
            -level * self._cell_height,
            (self._rules.tolerance + for_slope) * self._cell_height,
            self._lowest_rows[cells],
            (rises - level - offsets @ gradient) * self._cell_height,
            weights,
            slope,
            for_slope * self._cell_height,
        )

    def _nearest_bare(self, cell: int, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that `NearestCells` finds, and the offsets to their lowest points."""
        link = max(int(6 * self._rules.metre + 0.5), 2)
        radius = min(2 * link, _WIDEST_SEARCH)
        cells, steps = self._bare_cells(cell, radius)
        offsets = steps * _PLACES + _within_cell(self._places[cells]) - _within_cell(place)
        # The kernel drops a squared distance's last digits, and breaks ties row by row.
        squares, limit = (offsets**2).sum(axis=1) // _PLACES, radius**2 * _PLACES
        in_reach = np.flatnonzero((squares < limit) | ((squares == limit) & (cells < cell)))
        nearest = in_reach[np.argsort(squares[in_reach], kind="stable")[:_PLANE_POINTS]]
        return cells[nearest], offsets[nearest] / _PLACES


def _within_cell(places: np.ndarray | int) -> np.ndarray:
    return np.stack([places % _PLACES, places // _PLACES], axis=-1).astype(np.int64)


def _fit_plane(
    offsets: np.ndarray, rises: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the level at the origin and the gradient, by weighted ridge regression."""
    center, mean_rise = weights @ offsets, weights @ rises
    weighted = weights * (offsets - center).T
    covariance = weighted @ (offsets - center) + _RIDGE * np.eye(2)
    gradient = np.linalg.solve(covariance, weighted @ (rises - mean_rise))
    return float(mean_rise - gradient @ center), gradient
