"""Drawing a raster's cells: all of its picture in Jupyter, and the base of `vx.plot.raster`.

This lives here because a `Raster` shows itself, and `plot` depends on `survey`, not the reverse.
"""

import io
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlens.runtime import to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from numpy.ma import MaskedArray

_MOST_DRAWN = 2000  # cells along an edge
_SCALE_PERCENTILES = (0.5, 99.5)  # a few extreme cells must not wash out the colours of the rest


def cells_to_draw(values: Any, no_data: int | None) -> tuple["MaskedArray", int]:
    """Return an even sample of a raster's values, with empty cells masked, and its step."""
    values = to_numpy(values, "values")
    step = math.ceil(max(values.shape) / _MOST_DRAWN)
    cells = np.ma.masked_invalid(values[::step, ::step].astype(np.float64))
    if no_data is not None:
        cells = np.ma.masked_equal(cells, no_data)
    return cells, step


def draw_cells(
    ax: "Axes", cells: "MaskedArray", bounds: tuple[float, float, float, float], cmap: str
) -> "Colorbar":
    """Draw the cells with north up, and return their colour scale. Not all may be masked."""
    known = cells.compressed()
    low, high = np.percentile(known, _SCALE_PERCENTILES)
    if not low < high:
        low, high = known.min(), known.max()
    west, south, east, north = bounds
    extent = west, east, south, north
    image = ax.imshow(cells, cmap, vmin=low, vmax=high, extent=extent, origin="upper")
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(nbins=4)
    pointed = _pointed_ends(known.min() < low, known.max() > high)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.03, 1)), extend=pointed)
    bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    return bar


def png_of_cells(
    cells: "MaskedArray", bounds: tuple[float, float, float, float], unit: str
) -> bytes:
    from matplotlib.figure import Figure  # here, since `import voxlens` loads only NumPy

    figure = Figure((6, 4.5), layout="constrained")
    ax = figure.add_subplot()
    ax.set_xlabel(f"x ({unit})", parse_math=False)
    ax.set_ylabel(f"y ({unit})", parse_math=False)
    if cells.count():
        draw_cells(ax, cells, bounds, "viridis")
    else:
        ax.set_title("every cell is empty")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90, bbox_inches="tight")
    return picture.getvalue()


def _pointed_ends(has_lower: bool, has_higher: bool) -> str:
    """Return Matplotlib's name for the ends of a colour scale that some values lie beyond."""
    if has_lower:
        return "both" if has_higher else "min"
    return "max" if has_higher else "neither"
