"""Making a grid of highest points fit to deliver. docs/terrain.md explains the steps."""

import itertools
from typing import Any

import numpy as np

from voxlens.neighbors import Forest, Queries, blend_linearly
from voxlens.runtime import Array, Batch, Call, kernels
from voxlens.survey._cells import Cells

# In metres.
_PIT_DEPTH, _PIT_REACH, _HOLE_REACH = 2.0, 2.0, 5.0
# In cells. The most keep a tile's halo small, and a window within what `scatter_cells` can place.
_MOST_PIT_REACH, _LEAST_HOLE_REACH, _MOST_HOLE_REACH, _WINDOW = 8, 4, 128, 4096


class Finish:
    """Closes pits and fills holes. A cell's result depends only on the cells within `halo`."""

    def __init__(self, resolution: float, metres_across: float, metres_up: float) -> None:
        cells_per_metre = 1 / (resolution * metres_across)
        self._depth = _PIT_DEPTH / metres_up
        # A cell that is wider than the reach can hold a real gap, and so is never a pit.
        self._pit_reach = int(min(_PIT_REACH * cells_per_metre + 1e-6, _MOST_PIT_REACH))
        self._hole_reach = round(
            min(max(_HOLE_REACH * cells_per_metre, _LEAST_HOLE_REACH), _MOST_HOLE_REACH)
        )
        self.halo = self._pit_reach + self._hole_reach + 5

    def apply(self, values: np.ndarray, cells: Cells, device: Any) -> np.ndarray:
        """For a tile's arrays."""
        call = Call(device)
        dtype = values.dtype if call.device.has_float64 else np.float32
        return call.give(self.run(call, call.take(Array.from_numpy(values), dtype), cells))

    def run(self, call: Call, grid: Array, cells: Cells) -> Array:
        """Of floats that are NaN in empty cells, and greater upwards."""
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
        # First, or the holes around a pit would be filled down into it.
        grid = self._without_pits(call, grid, self._pit_reach)
        self._fill_holes(call, grid, cells)
        filled = call.empty(grid.shape, grid.dtype)
        call.run(kernels.fill_notches, _height_grid(grid), filled)
        return self._without_pits(call, filled, min(self._pit_reach, 1))

    def _without_pits(self, call: Call, grid: Array, reach: int) -> Array:
        out = call.result(grid.shape, grid.dtype)
        call.run(kernels.close_pits, _height_grid(grid), reach, self._depth, out)
        return out

    def _fill_holes(self, call: Call, grid: Array, cells: Cells) -> None:
        holes, hole_places = _listed(call, grid, cells, rims=False)
        if not len(holes):
            return
        rims, rim_places = _listed(call, grid, cells, rims=True)
        flat, forest = grid.view((grid.size,)), Forest(call, rim_places, needs_tree=True)
        queries = Queries(hole_places, Batch.of(hole_places))
        # The half keeps the cells at just the reach, however they were scattered.
        filled = blend_linearly(
            call, forest, call.gather(flat, rims), queries, self._hole_reach + 0.5
        )
        call.copy_rows(flat, holes, filled, None)


def _height_grid(grid: Array) -> kernels.HeightGrid:
    return kernels.HeightGrid(grid, grid.shape[1], grid.shape[0])


def _listed(call: Call, grid: Array, cells: Cells, *, rims: bool) -> tuple[Array, Array]:
    """The cells' numbers, and their places."""
    numbers = call.empty((grid.size,), np.int32)
    count = call.run(kernels.list_holes, _height_grid(grid), rims, numbers)
    places, corner = call.empty((count, 2), np.float32), (cells.west, cells.south + cells.rows)
    call.run(kernels.scatter_cells, numbers, count, cells.columns, *corner, places)
    return numbers.rows(0, count), places
