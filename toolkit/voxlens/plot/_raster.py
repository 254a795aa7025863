"""A raster as a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LightSource

from voxlens.cloud import axis_units, metres_per_unit, upward
from voxlens.plot._style import MUTED, prepared, say_empty
from voxlens.survey import Raster, cells_to_draw, draw_cells, scale_of_values


def raster(
    raster: Raster,
    *,
    hillshade: bool = False,
    label: str = "",
    cmap: str = "viridis",
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a raster with north up. Empty cells stay blank.

    Args:
        raster: of over 2,000 cells along an edge, an even sample is drawn.
        hillshade: take the values as heights, and light them from the north-west.
        label: names the colour scale, which leaves out the extreme 0.5% at each end.
        cmap: the name of a Matplotlib colour map.
        title: above the axes.
        ax: where to draw. By default a new figure.

    >>> vx.plot.raster(vx.rasterize([[0, 0, 5], [3, 1, 7]], 2), hillshade=True).get_xlim()
    (np.float64(0.0), np.float64(4.0))
    """
    if not isinstance(raster, Raster):
        raise TypeError(f"raster is a {type(raster).__name__}; expected a Raster")
    values, step = cells_to_draw(raster.values, raster.no_data)
    unit = axis_units(raster)[0]
    ax = prepared(ax, title, f"x ({unit})", f"y ({unit})", grid=False)
    if not values.count():
        return say_empty(ax, "every cell is empty")

    bar = draw_cells(ax, values, raster.bounds, cmap)
    if hillshade and min(values.shape) > 1:
        metres_per_unit(raster)  # refuses degrees
        heights = values.filled(np.nan) * (scale_of_values(raster) * upward(raster))
        shadow = _shadow(heights, step * raster.resolution)
        west, south, east, north = raster.bounds
        ax.imshow(shadow, extent=(west, east, south, north), origin="upper")
    bar.set_label(label, size=9, color=MUTED, parse_math=False)
    bar.ax.tick_params(labelsize=8.5, colors=MUTED, length=2.5)
    bar.ax.spines[:].set_visible(False)
    return ax


def _shadow(heights: np.ndarray, spacing: float) -> np.ndarray:
    """Return an RGBA overlay: white on lit slopes, black on shaded ones, clear on level ground."""
    southward, eastward = np.gradient(heights, spacing)
    east, north, up = LightSource(azdeg=315, altdeg=45).direction
    light = (up - east * eastward + north * southward) / np.sqrt(1 + eastward**2 + southward**2)
    change = np.nan_to_num(light - up)
    is_lit, opacity = change > 0, np.minimum(np.abs(change) * 1.2, 0.8)
    return np.dstack([is_lit, is_lit, is_lit, opacity])
