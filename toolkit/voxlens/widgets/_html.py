"""Markup. Text goes through `text` on its way in, so that no name can become a tag."""

import html
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, TypeVar

import ipywidgets as w
import numpy as np

from voxlens.plot import Coloring, ramp

Widget = TypeVar("Widget", bound=w.DOMWidget)


def web_source(*names: str) -> str:
    return "\n".join(files("voxlens.widgets").joinpath("web", n).read_text("utf-8") for n in names)


def styled(widget: Widget, *classes: str) -> Widget:
    for name in classes:
        widget.add_class(f"vx-{name}")
    return widget


def row(*children: w.Widget, kind: str = "controls") -> w.Box:
    return styled(w.Box(children), kind)


def plain(value: Any) -> str:
    """Without the stray bytes of a file name, which a widget's message cannot carry."""
    return str(value).encode(errors="replace").decode()


def text(value: Any) -> str:
    return html.escape(plain(value))


def unmarked(markup: str) -> str:
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def bold(value: Any) -> str:
    return f"<b>{text(value)}</b>"


def number(value: Any, digits: int = 4) -> str:
    """A number, or the first few of several. Map coordinates keep their millimetres."""
    values = np.asarray(value)
    if values.ndim:
        shown = [number(entry, digits) for entry in values.ravel()[:4]]
        return f"({', '.join(shown)}{', …' * (values.size > 4)})"
    if values.dtype.kind != "f":
        return str(values)
    real = float(values)
    return f"{real:.3f}" if digits > 3 and 10 <= abs(real) < 1e12 else f"{real:.{digits}g}"


def column(values: Any, digits: int = 4, *, least: bool = False) -> list[str]:
    """Numbers, or rows of them, in one format: the greatest has `digits`, or else the `least`."""
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return [number(value) for value in values]
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).tolist() or [1]
    greatest = max(sizes)
    leading = max(min(sizes), greatest / 100) if least else greatest
    decimals = max(digits - 1 - math.floor(math.log10(leading)), 3 if digits > 3 else 0)
    form = f"z.{decimals}f" if 1e-5 <= greatest < 1e12 else f".{digits - 1}e"
    if values.ndim == 1:
        return [f"{value:{form}}" for value in values]
    shown = [", ".join(f"{entry:{form}}" for entry in value.ravel()[:4]) for value in values]
    return [f"({entries}{', …' * (values[0].size > 4)})" for entries in shown]


def key_text(key: Sequence[int]) -> str:
    return f"({', '.join(map(str, key))})"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """`head` is text, and the cells are markup."""
    names = "".join(f"<th>{text(name)}</th>" for name in head)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{names}</tr></thead><tbody>{body}</tbody></table>"


def table_of(columns: Sequence[tuple[str, Sequence[str]]]) -> str:
    """From named columns of any lengths."""
    rows = itertools.zip_longest(*(cells for _, cells in columns), fillvalue="")
    return table([name for name, _ in columns], rows) if columns else ""


def share_bar(share: float) -> str:
    return f'<span class="vx-bar"><i style="width:{share:.1%}"></i></span>{share:.1%}'


def tiles(figures: dict[str, str]) -> str:
    return "".join(
        f'<div class="vx-tile">{bold(value)}<span>{text(name)}</span></div>'
        for name, value in figures.items()
    )


def swatch(color: str, name: str) -> str:
    return f'<span><i class="vx-swatch" style="background:{color}"></i>{text(name)}</span>'


def legend(title: str, coloring: Coloring) -> str:
    parts = [bold(title)]
    if coloring.limits:
        stops = ",".join(f"#{rgb.tobytes().hex()}" for rgb in ramp(coloring.colormap)[::17])
        low, high = _ends(*coloring.limits)
        low, high = "≤ " * bool(coloring.clipped[0]) + low, "≥ " * bool(coloring.clipped[1]) + high
        scale = f'<i class="vx-ramp" style="background:linear-gradient(90deg,{stops})"></i>'
        parts.append(f"<span>{low}{scale}{high}</span>")
    elif not coloring.swatches or coloring.key:
        parts.append(f"<span>{coloring.key or 'as red, green and blue'}</span>")
    return " ".join(parts + [swatch(color, name) for name, color in coloring.swatches.items()])


def _ends(low: float, high: float) -> tuple[str, str]:
    """With the digits that tell them apart, and two more."""
    greatest = max(abs(low), abs(high))
    digits = 3 + max(math.floor(math.log10(greatest / (high / 2 - low / 2))), 0)
    if greatest < 1e12:  # whole numbers are written out
        digits = max(digits, math.floor(math.log10(greatest)) + 1)
    return f"{low:.{digits}g}", f"{high:.{digits}g}"
