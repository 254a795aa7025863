"""One look for every chart, set on the axes so that the user's Matplotlib settings stay theirs."""

from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap
from matplotlib.ticker import FuncFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SCAN_COLORS = GREEN, "#762a83"  # of an earlier and a later scan. A change's scale has neither
INK, MUTED, RULE = "#1c2530", "#5b6673", "#e3e7ec"


class _Default(str):
    """A default that can be told from the same word given by the caller."""


DEFAULT_COLORMAP = _Default("viridis")


def prepared(
    ax: Axes | None,
    title: str,
    xlabel: str,
    ylabel: str,
    *,
    grid: bool = True,
    size: tuple[float, float] = (6, 3.4),
) -> Axes:
    """Style and label the axes. Without any, make them in a new pyplot figure of `size`."""
    if ax is None:
        import matplotlib.pyplot as plt

        # "constrained" can cut off the labels of a map, whose aspect is fixed.
        ax = plt.subplots(figsize=size, layout="compressed")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax is a {type(ax).__name__}; expected Matplotlib axes")
    # Labels may hold a user's names, in which a dollar sign is not mathematics.
    ax.set_title(title, loc="left", y=1, size=10.5, weight="bold", color=INK, parse_math=False)
    ax.set_xlabel(xlabel, size=9, color=MUTED, parse_math=False)
    ax.set_ylabel(ylabel, size=9, color=MUTED, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#aab2bc")
    ax.tick_params(labelsize=8.5, colors=MUTED, length=2.5)
    if grid:
        ax.grid(axis="y", color=RULE, linewidth=0.8)
        ax.set_axisbelow(True)
    return ax


def size_for_map(width: float, height: float) -> tuple[float, float]:
    """Return the inches of a figure for a map of this shape, with its labels and its legend."""
    tallness = height / width if width > 0 else 1.0
    across = min(max(5.6 / tallness, 2.0), 7.2) if tallness > 0 else 7.2
    return across + 2.2, min(max(across * tallness, 2.0), 5.6) + 0.9


def colormap_of(cmap: Any) -> Colormap:
    if isinstance(cmap, Colormap):
        return cmap
    if not isinstance(cmap, str) or cmap not in matplotlib.colormaps:
        raise ValueError(f"cmap is {cmap!r}; expected a Matplotlib colour map, such as 'viridis'")
    return matplotlib.colormaps[cmap]


def label_bar(bar: Colorbar, label: str) -> None:
    bar.set_label(label, size=9, color=MUTED, parse_math=False)
    bar.ax.tick_params(labelsize=8.5, colors=MUTED, length=2.5)
    bar.ax.spines[:].set_visible(False)


def legend(ax: Axes, loc: str = "upper right", **options: Any) -> None:
    style = {"fontsize": 8.5, "edgecolor": "none", "labelcolor": INK, "handlelength": 1.5}
    for text in ax.legend(loc=loc, **style | options).get_texts():  # type: ignore[call-overload]
        text.set_parse_math(False)


def log_y(ax: Axes) -> None:
    """Make y logarithmic, with plain numbers as labels, since typesetting powers is slow."""
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    ax.minorticks_off()


def short(value: float) -> str:
    """Format a tick's label, such as 1.5M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def say_empty(ax: Axes, text: str) -> Axes:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", color=MUTED)
    return ax


def by_axis(unit: str | Sequence[str], axes: int) -> dict[str, str]:
    """Return the unit of each axis by its name, from one unit or from one for each."""
    units = [unit] * axes if isinstance(unit, str) else list(unit)
    if len(units) < axes:
        raise ValueError(f"unit is {unit!r}; expected one name, or one for each of {axes} axes")
    return dict(zip("xyz"[:axes], units, strict=False))
