"""A raster as a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LightSource

from voxlens.cloud import axis_units, metres_per_unit, upward
from voxlens.display import ScaleRequest
from voxlens.plot._style import (
    DEFAULT_COLORMAP,
    colormap_of,
    label_bar,
    prepared,
    say_empty,
    size_for_map,
)
from voxlens.survey import Raster, cells_to_draw, draw_cells, scale_of_values


def raster(
    raster: Raster,
    *,
    hillshade: bool = False,
    label: str = "",
    cmap: str = DEFAULT_COLORMAP,
    limits: tuple[float, float] | None = None,
    center: float | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a raster with north up. Empty cells stay blank.

    Args:
        raster: of over 2,000 cells along an edge, an even sample is drawn.
        hillshade: take the values as heights, and light them from the north-west.
        label: names the colour scale.
        cmap: the name of a Matplotlib colour map. With `center`, the default is coolwarm.
        limits: `(low, high)`, the ends of the scale. By default it leaves out the extreme 0.5% at
            each end. An end that has values beyond it is pointed.
        center: the value in the middle of the scale, such as 0 for a difference of two rasters.
            Without `limits`, the scale is symmetric about it.
        title: above the axes.
        ax: where to draw. By default a new figure.

    >>> vx.plot.raster(vx.rasterize([[0, 0, 5], [3, 1, 7]], 2), hillshade=True).get_xlim()
    (np.float64(0.0), np.float64(4.0))
    """
    if not isinstance(raster, Raster):
        raise TypeError(f"raster is a {type(raster).__name__}; expected a Raster")
    request = ScaleRequest.checked(limits, center)
    colormap = colormap_of(request.colormap if cmap is DEFAULT_COLORMAP else cmap)
    values, step = cells_to_draw(raster.values, raster.no_data)
    unit = axis_units(raster)[0]
    size = size_for_map(values.shape[1], values.shape[0])
    ax = prepared(ax, title, f"x ({unit})", f"y ({unit})", grid=False, size=size)
    if not values.count():
        return say_empty(ax, "every cell is empty")

    bar = draw_cells(ax, values, raster.bounds, colormap, request)
    if hillshade and min(values.shape) > 1:
        metres_per_unit(raster)  # refuses degrees
        heights = values.filled(np.nan) * (scale_of_values(raster) * upward(raster))
        shadow = _shadow(heights, step * raster.resolution)
        west, south, east, north = raster.bounds
        ax.imshow(shadow, extent=(west, east, south, north), origin="upper")
    label_bar(bar, label)
    return ax


def _shadow(heights: np.ndarray, spacing: float) -> np.ndarray:
    """Return an RGBA overlay: white on lit slopes, black on shaded ones, clear on level ground."""
    southward, eastward = np.gradient(heights, spacing)
    east, north, up = LightSource(azdeg=315, altdeg=45).direction
    light = (up - east * eastward + north * southward) / np.sqrt(1 + eastward**2 + southward**2)
    change = np.nan_to_num(light - up)
    is_lit, opacity = change > 0, np.minimum(np.abs(change) * 1.2, 0.8)
    return np.dstack([is_lit, is_lit, is_lit, opacity])
