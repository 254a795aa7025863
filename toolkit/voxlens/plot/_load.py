"""Charts of tables at several loads."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from voxlens.hashing import HashStats, expected_probes
from voxlens.inspection import PROBE_UNITS, layout_of
from voxlens.plot._style import BLUE, GREEN, INK, MUTED, ORANGE, legend, log_y, prepared, say_empty

_MARKS = ({"marker": "o", "ms": 11}, {"marker": "D", "ms": 8}, {"marker": "s", "ms": 9})


def probes_by_load(
    tables: Sequence[HashStats],
    *,
    marks: Mapping[str, HashStats] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Mean probes of hits and misses over load, beside an ideal hash's.

    Args:
        tables: the `stats()` of tables of one layout. Tombstones count towards the load.
        marks: further tables to point out, by name.
        ax: where to draw. By default a new figure.

    >>> table = vx.voxelize(np.arange(300).reshape(100, 3), 1).table
    >>> vx.plot.probes_by_load([table.stats()]).get_ylabel()
    'mean probes (slots read)'
    """
    tables = _by_load(tables)
    layout = layout_of(tables[0]) if tables else "linear"
    ylabel = f"mean probes ({PROBE_UNITS[layout]} read)"
    ax = prepared(ax, "Probes grow with load", _load_label(tables), ylabel)
    if not tables:
        return say_empty(ax, "no keys to measure")
    loads = [stats.occupancy for stats in tables]
    ax.plot(loads, [s.mean_miss_probes for s in tables], "s-", color=ORANGE, ms=4, label="miss")
    ax.plot(loads, [s.mean_hit_probes for s in tables], "o-", color=BLUE, ms=4, label="hit")
    smooth = np.linspace(0, loads[-1], 60)
    ideal = [expected_probes(layout, load) for load in smooth]
    ax.plot(smooth, ideal, "--", color=INK, lw=0.9)[0].set_label("ideal hash")
    for i, (name, stats) in enumerate((marks or {}).items()):
        probes = stats.mean_hit_probes or np.nan, stats.mean_miss_probes
        style = {"mfc": "none", "mec": INK, "mew": 1.4, "ls": "none"} | _MARKS[i % len(_MARKS)]
        ax.plot([stats.occupancy] * 2, probes, label=name, **style)  # type: ignore[arg-type]
    if ax.dataLim.y1 > 12:
        log_y(ax)
    ax.set_xlim(left=0)
    legend(ax, "upper left", ncols=2, labelspacing=0.8)
    return ax


def memory_by_load(
    tables: Sequence[HashStats], *, mark: float | None = None, ax: Axes | None = None
) -> Axes:
    """Bytes for each key over load, from tables' `stats()`. `mark` is a load to point out.

    Args:
        tables: the `stats()` of tables of one layout.
        ax: where to draw. By default a new figure.

    >>> table = vx.voxelize(np.arange(300).reshape(100, 3), 1).table
    >>> vx.plot.memory_by_load([table.stats()]).get_ylabel()
    'bytes a key'
    """
    tables = _by_load(tables)
    ax = prepared(ax, "Memory", _load_label(tables), "bytes a key")
    return _curve(ax, [s.occupancy for s in tables], [s.nbytes / s.size for s in tables], mark)


def speed_by_load(
    loads: Sequence[float],
    lookups_per_second: Sequence[float] | Sequence[Sequence[float]],
    *,
    mark: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Measured lookups a second over load. `mark` is a load to point out.

    Of several timings for each load, the median is drawn, in a band from the least to the greatest.

    Args:
        loads: load factors.
        lookups_per_second: a rate for each load, or several.
        ax: where to draw. By default a new figure.

    >>> vx.plot.speed_by_load([0.5, 0.9], [2e8, 6e7]).get_ylabel()
    'million hits a second'
    """
    if len(loads) != len(lookups_per_second):
        raise ValueError(
            f"lookups_per_second has {len(lookups_per_second)} entries; "
            f"expected {len(loads)}, one for each load"
        )
    ax = prepared(ax, "Speed", "load factor", "million hits a second")
    tries = [np.ravel(speeds) / 1e6 for speeds in lookups_per_second]
    _curve(ax, loads, [float(np.median(speeds)) for speeds in tries], mark)
    if any(len(speeds) > 1 for speeds in tries):
        least, most = [min(speeds) for speeds in tries], [max(speeds) for speeds in tries]
        ax.fill_between(loads, least, most, color=GREEN, alpha=0.2, lw=0)
        ax.set_ylim(0, 1.1 * max(most))
    return ax


def _load_label(tables: Sequence[HashStats]) -> str:
    if any(stats.tombstones for stats in tables):
        return "load factor, with tombstones"
    return "load factor"


def _by_load(tables: Sequence[HashStats]) -> list[HashStats]:
    for stats in tables:
        if not isinstance(stats, HashStats):
            raise TypeError(f"tables holds a {type(stats).__name__}; expected tables' stats()")
    return sorted((stats for stats in tables if stats.size), key=lambda stats: stats.occupancy)


def _curve(ax: Axes, loads: Sequence[float], heights: list[float], mark: float | None) -> Axes:
    if not heights:
        return say_empty(ax, "no keys to measure")
    ax.plot(loads, heights, "o-", color=GREEN, ms=4)
    if mark is not None:
        ax.axvline(mark, color=MUTED, lw=1.2)
    ax.set_xlim(left=0)
    ax.set_ylim(0, 1.1 * max(heights))
    ax.locator_params(nbins=5)
    return ax
