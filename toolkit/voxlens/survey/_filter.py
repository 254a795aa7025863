"""The ground filter's steps, in order. docs/ground.md explains them."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.runtime import Array, Call, kernels, point_array
from voxlens.runtime.kernels import BARE_CELL, DOUBTFUL_CELL, GRID_MARGIN, OBJECT_CELL, PIT_CELL
from voxlens.survey._pieces import Piece
from voxlens.survey._scan import SurveyScan

_PIT_RADIUS, _PIT_SLOPE = 5, 2.0
_BUSH_RADIUS = 2  # metres: what an opening this small removes cannot be a landform
_ABOVE_PITS = BARE_CELL | DOUBTFUL_CELL | OBJECT_CELL


class Filter(NamedTuple):
    """The ground filter's settings, and its steps.

    Attributes:
        cell: a cell's edge, in the unit of x.
        cell_height: the same length in the unit of z. It is negative where z is a depth.
        widest: the radius of the last octagon of the opening, in cells.
        hall_radius: halls are sought in the surface that an octagon of this radius leaves.
        span: the longest line across a hall, in cells.
    """

    cell: float
    cell_height: float
    widest: int
    hall_radius: int
    span: int
    rules: kernels.GroundRules

    def apply(self, scan: SurveyScan, piece: Piece, mask: Array) -> None:
        """Set `mask` for the ground among the piece's own points."""
        grid, located = self.labelled_cells(scan, piece)
        scan.call.run(kernels.judge_points, grid, self.rules, located, piece.rows, piece.size, mask)

    def labelled_cells(self, scan: SurveyScan, piece: Piece) -> tuple[kernels.GroundGrid, Array]:
        """Like `lowest_points`, with each cell's final state."""
        call, rules = scan.call, self.rules
        grid, located = self.lowest_points(scan, piece)
        call.run(kernels.mark_low_noise, grid, rules)
        opened = self._open(call, grid)
        if self.hall_radius < self.widest:
            # A wider octagon erases a low hall from the surface, yet takes it for a hill.
            opening = kernels.Opening(_ABOVE_PITS, False, self.hall_radius, rules.slope, 0)
            call.run(kernels.open_grid, grid, opening, call.empty(opened.shape, np.uint16), opened)
        call.run(kernels.mark_halls, grid, opened, rules, self.span)
        call.run(kernels.grow_ground, grid, rules)
        call.run(kernels.remove_spikes, grid, rules)
        return grid, located

    def lowest_points(self, scan: SurveyScan, piece: Piece) -> tuple[kernels.GroundGrid, Array]:
        """Return the grid of lowest points, and where each of the piece's points lies on it."""
        call, box, own = scan.call, piece.box, piece.own
        x, columns = self._axis(box.xmin, box.xmax, own.xmin, own.xmax)
        y, rows = self._axis(box.ymin, box.ymax, own.ymin, own.ymax)
        heights = call.empty((rows, columns), np.float32)
        places, states = call.empty(heights.shape, np.uint16), call.empty(heights.shape, np.uint8)
        grid = kernels.GroundGrid(rows, columns, heights, places, states)
        frame = kernels.GridFrame(x, y, self.cell, self.cell_height)
        located = call.empty((piece.size, 3), np.uint32)
        points = point_array(scan.points), scan.bits, piece.rows, piece.size
        call.run(kernels.find_lowest_points, *points, frame, grid, located)
        return grid, located

    def _axis(
        self, first: float, last: float, low: float, high: float
    ) -> tuple[kernels.GridAxis, int]:
        """Return one axis of the grid, and its length in cells.

        Cells start at multiples of `cell`, so that neighbouring pieces and tiles agree.
        """
        start = GRID_MARGIN + first % self.cell / self.cell
        length = math.ceil(start + (last - first) / self.cell) + 1 + GRID_MARGIN
        return kernels.GridAxis(first, start, low, high), length

    def _open(self, call: Call, grid: kernels.GroundGrid) -> Array:
        """Label the cells that stand out and the pits, and return the opened surface."""
        shape = grid.rows, grid.columns
        radii, pit_radii = call.empty(shape, np.uint16), call.empty(shape, np.uint16)
        opened = call.empty(shape, np.float32)

        def find_objects(changed: int) -> None:
            opening = kernels.Opening(_ABOVE_PITS, False, self.widest, self.rules.slope, changed)
            call.run(kernels.open_grid, grid, opening, radii, opened)
            bush = int(_BUSH_RADIUS * self.rules.metre)
            labels = _ABOVE_PITS, bush, OBJECT_CELL, DOUBTFUL_CELL
            call.run(kernels.label_fallen_cells, grid, radii, *labels)

        find_objects(changed=0)
        # Pits are sought among bare cells alone, or each gap in a canopy would be one.
        upside_down = kernels.Opening(BARE_CELL, True, _PIT_RADIUS, _PIT_SLOPE, 0)
        call.run(kernels.open_grid, grid, upside_down, pit_radii, None)
        call.run(kernels.label_fallen_cells, grid, pit_radii, BARE_CELL, 0, PIT_CELL, PIT_CELL)
        if call.run(kernels.count_cells, grid, PIT_CELL):
            find_objects(changed=PIT_CELL)  # the ground between pits had fallen to their depth
        return opened
