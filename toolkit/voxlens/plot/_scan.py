"""A cloud seen along one axis."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from voxlens.cloud import PointCloud, axis_lengths, axis_units, no_data_of
from voxlens.inspection import sample_rows
from voxlens.plot._coloring import Coloring, color_points, ramp
from voxlens.plot._framing import VIEWS, fullest_view
from voxlens.plot._style import MUTED, by_axis, legend, prepared, say_empty
from voxlens.runtime import one_of

_MOST_DRAWN = 2_000_000
_MOST_DOTS = 20_000
# Matplotlib's names for the ends of a scale, by whether values lie below it and above it.
_POINTED_ENDS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}


def scan(
    cloud: Any,
    color: Any = None,
    *,
    label: str | None = None,
    view: str | None = None,
    cmap: str = "viridis",
    unit: str | Sequence[str] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a cloud from above or from the side, nearer points over farther ones.

    The axes show the coordinates as stored. The shape is true even where their units differ.

    Args:
        cloud: a `PointCloud`, or points. Of over two million, that many are drawn.
        color: an attribute's name, or a value for each point. By default the cloud's `colors`,
            or else its height. NaN and an attribute's no-data are grey, and outside the scale.
        label: names the colour scale.
        view: `"xy"`, `"xz"` or `"yz"`. By default the one in which most of the cloud shows.
        cmap: the name of a Matplotlib colour map.
        unit: of the coordinates, or one for each axis. By default those of the cloud's CRS.
        title: above the axes.
        ax: where to draw. By default a new figure.

    >>> vx.plot.scan([[0, 0, 0], [1, 2, 3]], view="xz", unit="m").get_ylabel()
    'z (m)'
    """
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    units = by_axis(axis_units(cloud) if unit is None else unit, cloud.points.shape[1])
    titles = {axis: f"{axis} ({name})" for axis, name in units.items()}
    name, values, no_data = _values(cloud, color, titles[max(titles)])
    rows = sample_rows(len(cloud), _MOST_DRAWN)
    rows = rows[np.isfinite(cloud.points[rows]).all(axis=1)]
    points = cloud.points[rows].astype(np.float64)
    views = tuple(VIEWS)[: 1 if points.shape[1] == 2 else 3]
    lengths = axis_lengths(cloud, np.median(points[:, 1]) if len(points) else 0)[: points.shape[1]]
    view = fullest_view(points * lengths) if view is None else one_of(view, "view", views)
    ax = prepared(ax, title, titles[view[0]], titles[view[1]], grid=False)
    if not len(points):
        return say_empty(ax, "no finite points")

    coloring = color_points(name, values, cmap, rows, no_data)
    order = _far_to_near(points, view)
    flat, rgb = points[:, VIEWS[view]][order], coloring.rgb[order]
    across, up = lengths[list(VIEWS[view])]
    if len(flat) <= _MOST_DOTS or not np.ptp(flat, axis=0).all():
        area = np.clip(4e4 / len(flat), 2, 30)
        ax.scatter(flat[:, 0], flat[:, 1], area, rgb / 255, lw=0, rasterized=True)
    else:
        _paint(ax, flat, rgb, up / across)
    ax.set_aspect(up / across)
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(nbins=4)
    _add_legend(ax, coloring, name if label is None else label)
    return ax


def _values(cloud: PointCloud, color: Any, height: str) -> tuple[str, np.ndarray, Any]:
    """Return the name to colour by, its values, and the value that stands for no data."""
    if color is None and "colors" in cloud and cloud["colors"].any():
        color = "colors"
    if color is None:
        return height, cloud.points[:, -1], None
    if isinstance(color, str):
        return color, cloud[color], no_data_of(cloud, color)
    return "", PointCloud(cloud.points, {"color": color})["color"], None


def _far_to_near(points: np.ndarray, view: str) -> np.ndarray:
    if points.shape[1] == 2:
        return np.arange(len(points))
    return np.argsort({"xy": points[:, 2], "xz": -points[:, 1], "yz": points[:, 0]}[view])


def _paint(ax: Axes, flat: np.ndarray, rgb: np.ndarray, aspect: float) -> None:
    """Draw the points as an image, since a marker for each of a million takes seconds."""
    low, extent = flat.min(axis=0), np.ptp(flat, axis=0)
    pixel = (extent * (1, aspect)).max() / min(1.3 * len(flat) ** 0.5, 900) / np.array([1, aspect])
    column, row = ((flat - low) / pixel).astype(int).T
    nearest = np.full((row.max() + 2, column.max() + 2), -1)
    for down, right in itertools.product((0, 1), repeat=2):
        np.maximum.at(nearest, (row + down, column + right), np.arange(len(flat)))
    image = np.dstack([rgb[nearest], np.where(nearest < 0, 0, 255).astype(np.uint8)])
    high = low + pixel * np.array(nearest.shape[::-1])
    ax.imshow(image, origin="lower", extent=(low[0], high[0], low[1], high[1]))


def _add_legend(ax: Axes, coloring: Coloring, label: str) -> None:
    if coloring.swatches and not coloring.limits:
        handles = [Patch(color=color) for color in coloring.swatches.values()]
        place = {"bbox_to_anchor": (1, 1), "title": label.replace("$", r"\$")}
        legend(ax, "upper left", handles=handles, labels=list(coloring.swatches), **place)
    elif coloring.limits:
        colors = ListedColormap(ramp(coloring.colormap) / 255)
        bar = ax.figure.colorbar(
            ScalarMappable(Normalize(*coloring.limits), colors),
            cax=ax.inset_axes((1.03, 0, 0.03, 1)),
            extend=_POINTED_ENDS[coloring.clipped],
        )
        bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
        bar.formatter.set_powerlimits((-4, 12))  # type: ignore[attr-defined]
        bar.set_label(label, size=9, color=MUTED, parse_math=False)
        bar.ax.tick_params(labelsize=8.5, colors=MUTED, length=2.5)
        bar.ax.spines[:].set_visible(False)
