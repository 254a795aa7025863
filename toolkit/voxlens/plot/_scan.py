"""A cloud seen along one axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy

from voxlens.cloud import PointCloud, axis_lengths, axis_units, is_finite, no_data_of, up_axis
from voxlens.display import (
    VIEWS,
    Scale,
    ScaleRequest,
    View,
    draw_bar,
    mark_coordinates,
    nearest_in_pixels,
    norm_of,
    sample_rows,
)
from voxlens.plot._change import CHANGE_COLORMAP, NOT_SIGNIFICANT, change_maps
from voxlens.plot._coloring import Coloring, color_on_scale, color_points, ramp
from voxlens.plot._style import (
    DEFAULT_COLORMAP,
    by_axis,
    colormap_of,
    label_bar,
    legend,
    prepared,
    say_empty,
    size_for_map,
)
from voxlens.runtime import one_of

_MOST_DRAWN = 2_000_000
_MOST_DOTS = 20_000


def scan(
    cloud: Any,
    color: Any = None,
    *,
    label: str | None = None,
    view: str | None = None,
    cmap: str = DEFAULT_COLORMAP,
    limits: tuple[float, float] | None = None,
    center: float | None = None,
    unit: str | Sequence[str] | None = None,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Draw a cloud from above or from the side, nearer points over farther ones.

    The axes show the coordinates as stored. The shape is true even where their units differ.
    A depth camera's cloud is drawn as the camera saw it, so its y grows downward.

    Args:
        cloud: a `PointCloud`, or points. Of over two million, that many are drawn.
        color: an attribute's name, or a value for each point. By default the cloud's `colors`,
            or else its height. NaN and an attribute's no-data are grey, and outside the scale.
            [Labels get swatches](attributes.md#colours), and measurements a scale. A cloud that
            has the results of `m3c2` is by default [a map of change](attributes.md#change).
        label: names the colour scale, or the swatches.
        view: `"xy"`, `"xz"` or `"yz"`. By default a depth camera's own, or else the one in which
            most of the cloud shows.
        cmap: the name of a Matplotlib colour map. With `center`, the default is coolwarm.
        limits: `(low, high)`, the ends of the scale. By default it leaves out the extreme 0.5% at
            each end. An end that has values beyond it is pointed.
        center: the value in the middle of the scale, such as 0 for a change. Without `limits`,
            the scale is symmetric about it. With either, any numbers are drawn on a scale.
        unit: of the coordinates, or one for each axis. By default those of the cloud's CRS.
        title: above the axes.
        ax: where to draw. By default a new figure.

    >>> vx.plot.scan([[0, 0, 0], [1, 2, 3]], view="xz", unit="m").get_ylabel()
    'z (m)'
    """
    cloud = cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)
    units = by_axis(axis_units(cloud) if unit is None else unit, cloud.points.shape[1])
    titles = {axis: f"{axis} ({name})" for axis, name in units.items()}
    request = ScaleRequest.checked(limits, center)
    colormap = request.colormap if cmap is DEFAULT_COLORMAP else cmap
    colormap_of(colormap)  # refuses a wrong name before a figure is made
    changes = change_maps(cloud)
    color = next(iter(changes), None) if color is None else color
    name, values, no_data = _values(cloud, color, titles[max(titles)], request)
    change = next((each for each in changes.values() if each.distance is values), None)
    rows = sample_rows(len(cloud), _MOST_DRAWN)
    rows = rows[is_finite(cloud.points[rows])]
    points = cloud.points[rows].astype(np.float64)
    if view is not None:
        one_of(view, "view", tuple(VIEWS)[: 1 if points.shape[1] == 2 else 3])
    lengths = axis_lengths(cloud, np.median(points[:, 1]) if len(points) else 0)[: points.shape[1]]
    seen = View.of(points * lengths, up_axis(cloud), view)
    xlabel, ylabel = (titles["xyz"[axis]] for axis in seen.axes)
    if not len(points):
        return say_empty(prepared(ax, title, xlabel, ylabel, grid=False), "no finite points")

    # Without a name, integers could be labels or counts. A colour map says which.
    are_plain_integers = not name and values.ndim == 1 and values.dtype.kind in "iu"
    if change:
        colormap = CHANGE_COLORMAP if cmap is DEFAULT_COLORMAP else cmap
        name, coloring = change.title, change.colors(rows, request, colormap)
    elif request.is_given or (are_plain_integers and cmap is not DEFAULT_COLORMAP):
        coloring = color_on_scale(values[rows], colormap, request, no_data)
    else:
        meant = label if are_plain_integers and label else name  # such as "intensity"
        coloring = color_points(meant, values, colormap, rows, no_data)
    order = seen.far_to_near(points)
    flat, rgb = points[:, seen.axes][order], coloring.rgb[order]
    across, up = lengths[seen.axes]
    size = size_for_map(*np.ptp(flat, axis=0) * (across, up))
    ax = prepared(ax, title, xlabel, ylabel, grid=False, size=size)
    if len(flat) <= _MOST_DOTS or not np.ptp(flat, axis=0).all():
        area = np.clip(4e4 / len(flat), 2, 30)
        ax.scatter(flat[:, 0], flat[:, 1], area, rgb / 255, lw=0, rasterized=True)
    else:
        _paint(ax, flat, rgb, up / across)
    ax.set_aspect(up / across)
    if seen.grows_down:
        ax.yaxis.set_inverted(True)
    mark_coordinates(ax)
    _add_legend(ax, coloring, name if label is None else label)
    return ax


def _values(
    cloud: PointCloud, color: Any, height: str, request: ScaleRequest
) -> tuple[str, np.ndarray, Any]:
    """Return the name to colour by, its values, and the value that stands for no data."""
    if color is None and not request.is_given and "colors" in cloud and cloud["colors"].any():
        color = "colors"
    if color is None:
        return height, cloud.points[:, -1], None
    # An attribute's own array means what its name does.
    color = next((name for name, values in cloud.attributes.items() if values is color), color)
    if isinstance(color, str):
        name, values, no_data = color, cloud[color], no_data_of(cloud, color)
    else:
        name, values, no_data = "", PointCloud(cloud.points, {"color": color})["color"], None
    if request.is_given and (values.dtype.kind not in "biuf" or name in ("colors", "normals")):
        raise ValueError(
            f"limits and center set a colour scale, but {name or 'color'} is not drawn on one. "
            "Leave them out, or colour by a number for each point"
        )
    return name, values, no_data


def _paint(ax: Axes, flat: np.ndarray, rgb: np.ndarray, aspect: float) -> None:
    """Draw the points as an image, since a marker for each of a million takes seconds."""
    low, extent = flat.min(axis=0), np.ptp(flat, axis=0)
    pixel = (extent * (1, aspect)).max() / min(1.3 * len(flat) ** 0.5, 900) / np.array([1, aspect])
    nearest = nearest_in_pixels(((flat - low) / pixel).astype(int), 2, 2)
    image = np.dstack([rgb[nearest], np.where(nearest < 0, 0, 255).astype(np.uint8)])
    high = low + pixel * np.array(nearest.shape[::-1])
    ax.imshow(image, origin="lower", extent=(low[0], high[0], low[1], high[1]))


def _add_legend(ax: Axes, coloring: Coloring, label: str) -> None:
    handles = [Patch(color=color) for color in coloring.swatches.values()]
    names = list(coloring.swatches)
    if coloring.swatches and not coloring.limits:
        if coloring.key:
            handles, names = [*handles, Patch(visible=False)], [*names, coloring.key]
        place = {"bbox_to_anchor": (1, 1), "title": label.replace("$", r"\$"), "title_fontsize": 9}
        legend(ax, "upper left", handles=handles, labels=names, ncols=1 + len(names) // 24, **place)
    elif coloring.limits:
        colors = ListedColormap(ramp(coloring.colormap) / 255)
        norm = norm_of(Scale(*coloring.limits, coloring.center))
        label_bar(draw_bar(ax, norm, colors, coloring.clipped), label)
        if NOT_SIGNIFICANT in names:
            below_label = offset_copy(ax.transAxes, ax.figure.figure, y=-28, units="points")
            place = {"bbox_to_anchor": (0.5, 0), "bbox_transform": below_label}
            legend(ax, "upper center", handles=handles, labels=names, ncols=2, **place)
