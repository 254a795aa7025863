"""Closing the pits and filling the holes of a grid of highest points. See docs/terrain.md."""

import itertools
from typing import Any

import numpy as np

from voxlens.neighbors import Forest, Queries, blend_linearly
from voxlens.runtime import Array, Batch, Call, kernels
from voxlens.survey._cells import Cells

# In metres.
_PIT_DEPTH, _LEAST_GAP, _HOLE_REACH = 2.0, 2.5, 5.0
# In cells. The upper limits keep a tile's halo small, and keep a window within the range in which
# `scatter_cells` gives exact positions.
_MOST_GAP, _LEAST_HOLE_REACH, _MOST_HOLE_REACH, _WINDOW = 32, 4, 128, 4096
_MOST_MEDIAN_REACH, _PASSES = 8, 3


class Finish:
    """Closes pits and fills holes. A cell's result depends only on the cells within `halo`."""

    def __init__(self, resolution: float, metres_across: float, metres_up: float) -> None:
        cells_per_metre = 1 / (resolution * metres_across)
        self._depth = _PIT_DEPTH / metres_up
        # The 1e-3 makes an exact half round down, whatever error the conversion of units added.
        self._gap = round(min(max(_LEAST_GAP * cells_per_metre - 1e-3, 1), _MOST_GAP))
        self._median_reach = min(self._gap, _MOST_MEDIAN_REACH)
        self._hole_reach = round(
            min(max(_HOLE_REACH * cells_per_metre, _LEAST_HOLE_REACH), _MOST_HOLE_REACH)
        )
        self.halo = 2 * self._gap + self._hole_reach + _PASSES + 4

    def apply(self, values: np.ndarray, cells: Cells, device: Any) -> np.ndarray:
        """Like `run`, with NumPy arrays in and out."""
        call = Call(device)
        dtype = values.dtype if call.device.has_float64 else np.float32
        return call.give(self.run(call, call.take(Array.from_numpy(values), dtype), cells))

    def run(self, call: Call, grid: Array, cells: Cells) -> Array:
        """Finish a grid of floats, which are NaN in empty cells and increase upwards."""
        if max(grid.shape) <= _WINDOW:
            return self._in_window(call, grid, cells)
        out = call.result(grid.shape, grid.dtype)
        for row, column in itertools.product(*(range(0, side, _WINDOW) for side in grid.shape)):
            own = cells.window(row, column, _WINDOW)
            around = cells.overlap(own.grown(self.halo))
            finished = self._in_window(call, call.take(cells.view(grid, around)), around)
            call.write(cells.view(out, own), around.view(finished, own))
        return out

    def _in_window(self, call: Call, grid: Array, cells: Cells) -> Array:
        # Pits are closed first, or the holes around a pit would be filled down to its depth.
        grid = self._without_pits(call, grid, self._median_reach, 1)
        self._fill_holes(call, grid, cells)
        filled = call.empty(grid.shape, grid.dtype)
        call.run(kernels.fill_notches, _height_grid(grid), filled)
        return self._without_pits(call, filled, 1, _PASSES)

    def _without_pits(self, call: Call, grid: Array, reach: int, passes: int) -> Array:
        """Raise each pit to the median around it, but not above the morphological closing.

        Medians alone would fill a real gap from its corners. The closing keeps such a gap open.
        """
        ceilings = call.empty(grid.shape, grid.dtype)
        call.run(kernels.close_grid, _height_grid(grid), self._gap, ceilings)
        for _ in range(passes):
            out = call.result(grid.shape, grid.dtype)
            call.run(kernels.close_pits, _height_grid(grid), ceilings, reach, self._depth, out)
            grid = out
        return grid

    def _fill_holes(self, call: Call, grid: Array, cells: Cells) -> None:
        holes, hole_places = _listed(call, grid, cells, borders=False)
        if not len(holes):
            return
        borders, border_places = _listed(call, grid, cells, borders=True)
        flat, forest = grid.view((grid.size,)), Forest(call, border_places, needs_tree=True)
        queries = Queries(hole_places, Batch.of(hole_places))
        # The extra half cell keeps the cells at exactly the reach, although they were jittered.
        filled = blend_linearly(
            call, forest, call.gather(flat, borders), queries, self._hole_reach + 0.5
        )
        call.copy_rows(flat, holes, filled, None)


def _height_grid(grid: Array) -> kernels.HeightGrid:
    return kernels.HeightGrid(grid, grid.shape[1], grid.shape[0])


def _listed(call: Call, grid: Array, cells: Cells, *, borders: bool) -> tuple[Array, Array]:
    """Return the numbers and the 2-D positions of the empty cells, or of their `borders`."""
    numbers = call.empty((grid.size,), np.int32)
    count = call.run(kernels.list_holes, _height_grid(grid), borders, numbers)
    places, corner = call.empty((count, 2), np.float32), (cells.west, cells.south + cells.rows)
    call.run(kernels.scatter_cells, numbers, count, cells.columns, *corner, places)
    return numbers.rows(0, count), places
