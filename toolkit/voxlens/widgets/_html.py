"""The pages' HTML.

Only a `Markup` is taken for HTML. Any plain string is escaped when it is joined to one, formatted
into one or shown in an `Html` widget, so that a file's or an attribute's name cannot become a tag.
An f-string is a plain string: add markup to it with `+`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, TypeVar

import ipywidgets as w
import traitlets as t
from markupsafe import Markup, escape

from voxlens.display import hex_of
from voxlens.plot import Coloring, ramp

Widget = TypeVar("Widget", bound=w.DOMWidget)
_RAMP_STEP = 17  # takes 16 of a ramp's 256 colours, with both of its ends


class Html(w.HTML):
    """Shows a `Markup` as HTML, and any other string as text."""

    @t.validate("value")
    def _escaped(self, proposal: Any) -> Markup:
        return Markup(encodable(escape(proposal.value)))


def web_source(*names: str) -> str:
    """Return the contents of some files in `web/`, one after another."""
    return "\n".join(files("voxlens.widgets").joinpath("web", n).read_text("utf-8") for n in names)


def styled(widget: Widget, *classes: str) -> Widget:
    """Give the widget some of the classes of `web/style.css`, and return it."""
    for name in classes:
        widget.add_class(f"vx-{name}")
    return widget


def row(*children: w.Widget, kind: str = "controls") -> w.Box:
    return styled(w.Box(children), kind)


def encodable(text: str) -> str:
    """Replace a file name's bytes that are not UTF-8, which a widget's message cannot carry."""
    return str(text).encode(errors="replace").decode()


def bold(value: Any) -> Markup:
    return Markup("<b>{}</b>").format(value)


def spaced(parts: Iterable[str]) -> Markup:
    """Join text and markup with spaces, and leave out empty parts."""
    return Markup(" ").join(part for part in parts if part)


def each_in(template: str, values: Iterable[Any]) -> Markup:
    """Repeat a piece of HTML, with each value in place of its `{}`."""
    return Markup().join(Markup(template).format(value) for value in values)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    names = each_in("<th>{}</th>", head)
    body = each_in("<tr>{}</tr>", (each_in("<td>{}</td>", cells) for cells in rows))
    return Markup("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>").format(names, body)


def table_of(columns: Sequence[tuple[str, Sequence[str]]]) -> Markup:
    """Make a table of named columns, which may differ in length."""
    if not columns:
        return Markup()
    rows = itertools.zip_longest(*(cells for _, cells in columns), fillvalue="")
    return table([name for name, _ in columns], rows)


def share_bar(share: float) -> Markup:
    return Markup('<span class="vx-bar"><i style="width:{0:.1%}"></i></span>{0:.1%}').format(share)


def tiles(figures: dict[str, str]) -> Markup:
    tile = Markup('<div class="vx-tile"><b>{}</b><span>{}</span></div>')
    return Markup().join(tile.format(value, name) for name, value in figures.items())


def legend(title: str, coloring: Coloring) -> Markup:
    parts = [bold(title)]
    if coloring.limits:
        parts.append(_color_scale(coloring, *coloring.limits))
    elif not coloring.swatches or coloring.key:
        parts.append(Markup("<span>{}</span>").format(coloring.key or "as red, green and blue"))
    swatch = Markup('<span><i class="vx-swatch" style="background:{}"></i>{}</span>')
    parts += [swatch.format(color, name) for name, color in coloring.swatches.items()]
    return spaced(parts)


def _color_scale(coloring: Coloring, low: float, high: float) -> Markup:
    stops = ",".join(hex_of(rgb) for rgb in ramp(coloring.colormap)[::_RAMP_STEP])
    left, right = _format_limits(low, high)
    has_lower, has_higher = coloring.clipped
    if has_lower:
        left = f"≤ {left}"
    if has_higher:
        right = f"≥ {right}"
    scale = '<span>{}<i class="vx-ramp" style="background:linear-gradient(90deg,{})"></i>{}</span>'
    return Markup(scale).format(left, stops, right)


def _format_limits(low: float, high: float) -> tuple[str, str]:
    """Format a scale's ends with the digits that tell them apart, and two more."""
    greatest = max(abs(low), abs(high))
    digits = 3 + max(math.floor(math.log10(greatest / (high / 2 - low / 2))), 0)
    if greatest < 1e12:  # whole numbers are written out
        digits = max(digits, math.floor(math.log10(greatest)) + 1)
    return f"{low:.{digits}g}", f"{high:.{digits}g}"
