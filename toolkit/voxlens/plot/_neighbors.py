"""Charts of neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from voxlens.cloud import UNKNOWN_UNIT, PointCloud
from voxlens.plot._style import (
    BLUE,
    INK,
    VERMILION,
    by_axis,
    legend,
    log_y,
    prepared,
    say_empty,
    short,
)
from voxlens.runtime import to_numpy

_MOST_NUMBERED = 12


def distance_histogram(
    distances: Any,
    *,
    mark: float | None = None,
    unit: str = UNKNOWN_UNIT,
    title: str = "Neighbour distances",
    ax: Axes | None = None,
) -> Axes:
    """How far neighbours are. Padding is left out; `mark` is a distance to point out.

    Args:
        distances: of any shape.
        unit: of the distances.
        title: above the axes.
        ax: where to draw. By default a new figure.

    >>> vx.plot.distance_histogram([0.1, 0.2, np.inf], unit="m").get_xlabel()
    'distance (m)'
    """
    distances = to_numpy(distances, "distances").ravel()
    distances = distances[np.isfinite(distances)]
    ax = prepared(ax, title, f"distance ({unit})", "count")
    if not len(distances):
        return say_empty(ax, "no neighbours")
    counts, edges = np.histogram(distances, 48, (0, float(distances.max()) or 1))
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.85)
    if mark is not None and np.isfinite(mark):
        ax.axvline(mark, ymax=0.85, color=VERMILION, lw=2, label="this query")
        legend(ax)
    log_y(ax)
    ax.set_ylim(0.6, 4 * counts.max())
    ax.locator_params(axis="x", nbins=4)
    return ax


def neighborhood(
    query: Any,
    neighbors: Any,
    weights: Any,
    *,
    wrong: Any = None,
    unit: str | Sequence[str] = UNKNOWN_UNIT,
    ax: Axes | None = None,
) -> Axes:
    """A query joined to its neighbours, numbered from 1, with each one's area as its weight.

    They are seen along the axis in which they spread least.

    Args:
        query: one point.
        neighbors: (k, 3) or (k, 2).
        weights: (k,).
        wrong: points to cross out, such as another library's wrong neighbours.
        unit: of the coordinates, or one for each axis.
        ax: where to draw. By default a new figure.

    >>> vx.plot.neighborhood([0, 0, 0], [[1, 0, 0], [0, 0, 3]], [0.75, 0.25], unit="m").get_ylabel()
    'z from the query (m)'
    """
    query, weights = to_numpy(query, "query"), to_numpy(weights, "weights")
    if query.shape not in ((2,), (3,)):
        raise ValueError(f"query has shape {query.shape}; expected (3,) or (2,)")
    near, crossed = (
        PointCloud(points).points - query if np.size(points) else np.empty((0, len(query)))
        for points in (to_numpy(neighbors, "neighbors"), [] if wrong is None else wrong)
    )
    if weights.shape != (len(near),):
        raise ValueError(f"weights has shape {weights.shape}; expected ({len(near)},)")
    spread = np.abs(np.vstack([near, crossed])).max(axis=0, initial=0)
    plane = np.sort(np.argsort(-spread, kind="stable")[:2])
    titles = [f"{axis} from the query ({name})" for axis, name in by_axis(unit, len(query)).items()]
    ax = prepared(ax, "Neighbours, sized by weight", titles[plane[0]], titles[plane[1]], grid=False)
    if not len(near):
        return say_empty(ax, "no neighbours")
    near, crossed = near[:, plane], crossed[:, plane]
    spokes = np.stack([np.zeros_like(near), near], axis=1).reshape(-1, 2)
    ax.plot(*spokes.T, color=BLUE, lw=1, alpha=0.6)
    ax.scatter(near[:, 0], near[:, 1], s=12 + 600 * weights, color=BLUE, ec="white", zorder=3)
    for number, (place, weight) in enumerate(zip(near[:_MOST_NUMBERED], weights, strict=False), 1):
        offset = 2 + 0.4 * (12 + 600 * weight) ** 0.5
        ax.annotate(str(number), place, (offset, offset), textcoords="offset points", size=9)
    ax.plot(0, 0, "*", color=VERMILION, mec="white", mew=0.6, ms=14, zorder=4)
    if len(crossed):
        ax.plot(*crossed.T, "x", color=INK, ms=8, mew=2, label="wrong", zorder=5)
        legend(ax, "best")
    reach = 1.45 * float(spread.max()) or 1
    box = ax.get_window_extent()
    wide, tall = (reach * side / min(box.size) for side in box.size)
    ax.set(xlim=(-wide, wide), ylim=(-tall, tall), aspect="equal")
    ax.locator_params(nbins=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    return ax
