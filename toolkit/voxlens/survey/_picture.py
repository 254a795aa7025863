"""Drawing a raster's cells: all of its picture in Jupyter, and the base of `vx.plot.raster`.

This lives here because a `Raster` shows itself, and `plot` depends on `survey`, not the reverse.
"""

import io
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlens.display import ScaleRequest, draw_bar, mark_coordinates, norm_of
from voxlens.runtime import to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from numpy.ma import MaskedArray

_MOST_DRAWN = 2000  # cells along an edge


def cells_to_draw(values: Any, no_data: int | None) -> tuple["MaskedArray", int]:
    """Return an even sample of a raster's values, with empty cells masked, and its step."""
    values = to_numpy(values, "values")
    step = math.ceil(max(values.shape) / _MOST_DRAWN)
    cells = np.ma.masked_invalid(values[::step, ::step].astype(np.float64))
    if no_data is not None:
        cells = np.ma.masked_equal(cells, no_data)
    return cells, step


def draw_cells(
    ax: "Axes",
    cells: "MaskedArray",
    bounds: tuple[float, float, float, float],
    cmap: Any,
    request: ScaleRequest,
) -> "Colorbar":
    """Draw the cells with north up, and return their colour scale. Not all may be masked."""
    scale = request.fitted(cells.compressed())
    west, south, east, north = bounds
    extent = west, east, south, north
    norm = norm_of(scale)
    ax.imshow(cells, cmap, norm=norm, extent=extent, origin="upper")
    mark_coordinates(ax)
    return draw_bar(ax, norm, cmap, scale.clipped)


def png_of_cells(
    cells: "MaskedArray", bounds: tuple[float, float, float, float], unit: str
) -> bytes:
    from matplotlib.figure import Figure  # here, since `import voxlens` loads only NumPy

    figure = Figure((6, 4.5), layout="constrained")
    ax = figure.add_subplot()
    ax.set_xlabel(f"x ({unit})", parse_math=False)
    ax.set_ylabel(f"y ({unit})", parse_math=False)
    if cells.count():
        draw_cells(ax, cells, bounds, "viridis", ScaleRequest())
    else:
        ax.set_title("every cell is empty")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90, bbox_inches="tight")
    return picture.getvalue()
