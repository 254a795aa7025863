"""The dashboard's charts of why a point has its result, and of what each voxel size costs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator
from numpy.typing import ArrayLike

from voxlens.display import NO_VALUE
from voxlens.plot._style import (
    BLUE,
    GREEN,
    INK,
    SCAN_COLORS,
    VERMILION,
    legend,
    log_y,
    prepared,
    say_empty,
    short,
)

Labels = tuple[str, str, str]  # the title, and the labels of x and y
_LEVELS = ({"color": INK, "ls": "--", "lw": 1.2}, {"color": VERMILION, "lw": 1.6})


def beside_levels(
    labels: Labels,
    x: ArrayLike,
    y: ArrayLike,
    levels: Mapping[str, float],
    own: tuple[float, float] | None = None,
    *,
    least_height: float = 0,
    ax: Axes,
) -> Axes:
    """Draw values as dots, `levels` as horizontal lines, and the point's `own` as a star."""
    ax = prepared(ax, *labels)
    if not np.size(x):
        return say_empty(ax, "none")
    ax.plot(x, y, "o", color=BLUE, ms=5, mec="white", mew=0.5)
    for (name, level), style in zip(levels.items(), _LEVELS, strict=False):
        ax.axhline(level, label=name, **style)  # type: ignore[arg-type]
    if own:
        ax.plot(*own, "*", color=VERMILION, mec="white", mew=0.6, ms=14, label="this point")
    low, high = ax.get_ylim()
    spare = max(least_height - (high - low), 0) / 2
    ax.set_ylim(low - spare, high + spare + 0.25 * max(high - low, least_height))  # for the legend
    ax.locator_params(nbins=4)
    ax.locator_params(axis="x", integer=np.asarray(x).dtype.kind == "i")
    _shorten_ticks(ax)
    if levels or own:
        legend(ax, "upper left", ncols=2, borderaxespad=0, columnspacing=1)
    return ax


def two_means(
    labels: Labels,
    names: Sequence[str],
    x: Sequence[np.ndarray],
    y: Sequence[np.ndarray],
    means: Sequence[float],
    uncertainty: float,
    *,
    ax: Axes,
) -> Axes:
    """Draw two samples and their means. They differ if the second mean is outside the grey band."""
    ax = prepared(ax, *labels)
    for name, across, along, mean, color in zip(names, x, y, means, SCAN_COLORS, strict=True):
        ax.plot(across, along, "o", color=color, ms=4.5, mec="white", mew=0.4, label=name)
        if np.isfinite(mean):
            ax.axhline(mean, color=color, lw=1.6)
    if np.isfinite(uncertainty):
        band = means[0] - uncertainty, means[0] + uncertainty
        ax.axhspan(*band, color=NO_VALUE, alpha=0.6, lw=0, label="uncertainty")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.2 * (high - low))  # for the legend
    ax.locator_params(nbins=4)
    _shorten_ticks(ax)
    legend(ax, "upper left", ncols=3, borderaxespad=0, columnspacing=0.7, handletextpad=0.3)
    return ax


def _shorten_ticks(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: short(round(value, 12))))


def value_histogram(
    labels: Labels, values: np.ndarray, marks: Mapping[str, float], *, ax: Axes
) -> Axes:
    """Draw a histogram with one or two marked values. The last of them is the point's own."""
    values, ax = values[np.isfinite(values)], prepared(ax, *labels)
    if not len(values):
        return say_empty(ax, "no values")
    low, high = float(values.min()), float(values.max())
    counts, edges = np.histogram(
        values.astype(np.float64), 48, (low, max(high, low + 1e-6 * abs(low)))
    )
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.85)
    for (name, mark), style in zip(marks.items(), _LEVELS[-len(marks) :], strict=True):
        ax.axvline(mark, ymax=0.84, label=name, **style)  # type: ignore[arg-type]
    log_y(ax)
    ax.set_ylim(0.6, (1 + counts.max()) ** 1.22)
    ax.locator_params(axis="x", nbins=4)
    legend(ax, ncols=2, borderaxespad=0, columnspacing=1)
    return ax


def by_voxel_size(
    labels: Labels,
    sizes: list[float],
    heights: list[float],
    present: float,
    tolerance: float | None = None,
    *,
    ax: Axes,
) -> Axes:
    """Draw a measure against the voxel size, with a line at the `present` size."""
    ax = prepared(ax, *labels)
    ax.plot(sizes, heights, "o-", color=GREEN, ms=4)
    ax.axvline(present, color=VERMILION, lw=1.6, label="this size")
    if tolerance is not None:
        ax.axhline(tolerance, label="tolerance", **_LEVELS[0])  # type: ignore[arg-type]
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    if min(heights) > 0 and tolerance != 0 and max(heights) > 10 * min(heights):
        log_y(ax)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if sizes[-1] < 500 * sizes[0] else (1,)))
    ax.minorticks_off()
    legend(ax, "best")
    return ax
