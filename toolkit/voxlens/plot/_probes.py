"""Charts of one hash table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from voxlens.hashing import LAYOUTS, SLAB_ENTRIES, HashStats, ProbeStep
from voxlens.inspection import PROBE_UNITS, ideal_hit_shares, layout_of
from voxlens.plot._style import BLUE, INK, ORANGE, VERMILION, legend, log_y, prepared, say_empty
from voxlens.runtime import one_of, to_numpy, whole_number

_MOST_BARS = 120
_SLOT_COLORS = {"empty": "#edf0f4", "occupied": BLUE, "erased": ORANGE}


def probe_histogram(stats: HashStats, *, mark: int | None = None, ax: Axes | None = None) -> Axes:
    """How many keys are found at each probe, beside what an ideal hash gives at that load.

    Args:
        stats: a table's `stats()`.
        mark: a probe length to point out.
        ax: where to draw. By default a new figure.

    >>> table = vx.voxelize(np.arange(300).reshape(100, 3), 1).table
    >>> vx.plot.probe_histogram(table.stats()).get_xlabel()
    'probes to find a key (slots read)'
    """
    if not isinstance(stats, HashStats):
        raise TypeError(f"stats is a {type(stats).__name__}; expected a table's stats()")
    layout = layout_of(stats)
    xlabel = f"probes to find a key ({PROBE_UNITS[layout]} read)"
    ax = prepared(ax, "Probe lengths", xlabel, "keys")
    if not stats.size:
        return say_empty(ax, "the table is empty")
    step = math.ceil(max(stats.max_probes, mark or 0) / _MOST_BARS)
    bars = max(math.ceil(max(stats.max_probes, mark or 0) / step), 6)
    counts = np.pad(stats.hit_probes[1:], (0, bars * step - stats.max_probes))
    ideal = stats.size * ideal_hit_shares(layout, stats.load_factor, bars * step)
    counts, ideal = (shares.reshape(bars, step).sum(axis=1) for shares in (counts, ideal))
    edges = np.arange(bars + 1) * step + 0.5
    measured = f"measured, mean {stats.mean_hit_probes:.2f}"
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.85, label=measured)
    expected = f"ideal hash, mean {stats.expected_hit_probes:.2f}"
    ax.plot(edges[:-1] + step / 2, ideal.clip(1e-3), ".--", color=INK, lw=1, ms=3, label=expected)
    if mark is not None:
        ax.axvline(mark, ymax=0.62, color=VERMILION, lw=2, label="this key")
    log_y(ax)
    ax.set_ylim(0.6, 4 * max(counts.max(), ideal.max()))
    ax.set_xlim(0.5, edges[-1] + 0.01 * bars * step)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(ax)
    return ax


def slot_map(
    states: Any,
    *,
    layout: str = "linear",
    trace: Sequence[ProbeStep] = (),
    most: int = 2304,
    ax: Axes | None = None,
) -> Axes:
    """Slots as squares, read like lines of text, so that clusters show as unbroken runs.

    Args:
        states: a table's `slot_states()`.
        layout: the table's. Slabs are ruled off from one another.
        trace: a `trace(key)`, to outline and to centre the map on.
        most: slots to show, rounded up to whole lines. The title says which they are.
        ax: where to draw. By default a new figure.

    >>> vx.plot.slot_map([0, 1, 1, 2]).get_title("left")
    'All 4 slots'
    """
    states = to_numpy(states, "states")
    if states.ndim != 1 or states.dtype.kind not in "iu" or not states.size:
        raise ValueError(f"states is {states.dtype}{states.shape}; expected slot_states()")
    span = SLAB_ENTRIES if one_of(layout, "layout", LAYOUTS) == "slab" else 1
    shown = min(whole_number(most, "most", 1), len(states))
    columns = SLAB_ENTRIES * math.ceil(math.sqrt(2 * shown) / SLAB_ENTRIES)
    lines, all_lines = math.ceil(shown / columns), math.ceil(len(states) / columns)
    middle = trace[0].slot * span // columns if trace else 0
    first = max(min(middle - lines // 3, all_lines - lines), 0) * columns
    window = states[first : first + lines * columns]
    title = f"Slots {first:,} to {first + len(window) - 1:,}"
    title = f"All {len(states):,} slots" if len(window) == len(states) else title
    ax = prepared(ax, title, "slots along the line", "slots from the first shown", grid=False)

    cells = np.full(lines * columns, len(_SLOT_COLORS))  # white, beyond the last slot
    cells[: len(window)] = window
    palette = np.array([to_rgb(color) for color in (*_SLOT_COLORS.values(), "white")])
    image = palette[cells].reshape(lines, columns, 3)
    ax.imshow(image, extent=(0, columns, lines, 0), aspect="auto", interpolation="nearest")
    ax.hlines(range(1, lines), 0, columns, color="white", lw=min(30 / lines, 2))
    if span > 1:
        ax.vlines(range(span, columns, span), 0, lines, color="white", lw=3)
    handles: list[Any] = [Patch(color=color, label=name) for name, color in _SLOT_COLORS.items()]
    if trace:
        read = np.array([step.slot for step in trace]) * span - first
        line, column = np.divmod(read[(read >= 0) & (read < len(window))], columns)
        path: dict[str, Any] = {"color": INK, "lw": min(40 / lines, 4), "label": "this search"}
        handles.append(ax.hlines(line + 0.5, column, column + span, **path))
        ax.plot(column[:1], line[:1] + 0.5, "o", mfc="white", mec=INK, mew=1.5, clip_on=False)
    ax.set(xlim=(0, columns), ylim=(1.14 * lines, 0))  # with room for the legend
    ax.spines[:].set_visible(False)
    ax.set_xticks(range(0, columns + 1, SLAB_ENTRIES * math.ceil(columns / 150)))
    ticks = range(0, lines, math.ceil(lines / 4))
    ax.set_yticks(ticks, [f"{line * columns:,}" for line in ticks])
    spacing = {"columnspacing": 0.9, "handlelength": 0.9, "handletextpad": 0.4}
    legend(ax, "lower center", handles=handles, ncols=4, borderaxespad=0, **spacing)
    return ax
