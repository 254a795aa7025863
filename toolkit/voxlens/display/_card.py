"""The HTML by which a result shows itself in a notebook.

It sets no colour, so that it follows the theme. Its styles are inline, and of the kinds that
JupyterLab keeps when it cleans an untrusted notebook. Every string that comes in is plain text.
"""

import base64
import html
from collections.abc import Mapping, Sequence

from voxlens.display._thumbnail import Thumbnail

_LONGEST_NAME = 100
_COLUMN = "display:inline-block;vertical-align:top;margin:0 16px 6px 0"
_CELL = "padding:2px 8px;vertical-align:top"


def card(
    kind: str,
    headline: str,
    facts: Mapping[str, str],
    table: Sequence[Sequence[str]] = (),
    picture: Thumbnail | None = None,
) -> str:
    """Lay out a headline above a picture, a table of numbers, and facts by their names.

    The table's first row and first column are its headings.
    """
    figure = _figure(picture, f"{kind}: {headline}") if picture else ""
    # The classes keep MathJax 2 and 3 from typesetting what lies between two dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f'<div style="margin:0 0 6px 0"><b>{_text(kind)}</b>: {_text(headline)}</div>{figure}'
        f'<div style="{_COLUMN};max-width:32em">{_numbers(table)}{_facts(facts)}</div></div>'
    )


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _text(text: str) -> str:
    # A name from a file may hold bytes that are not UTF-8, which a notebook cannot save.
    return html.escape(text.encode(errors="replace").decode())


def _figure(picture: Thumbnail, subject: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(picture.png).decode()}"
    alt = _text(f"{subject}, {picture.caption}")
    return (
        f'<div style="{_COLUMN};width:{max(picture.width, 160)}px">'
        f'<img src="{source}" width="{picture.width}" height="{picture.height}" alt="{alt}">'
        f'<div style="font-size:85%">{_text(picture.caption)}</div></div>'
    )


def _numbers(table: Sequence[Sequence[str]]) -> str:
    if not table:
        return ""
    head = "".join(_cell("th", name, "right") for name in table[0])
    rows = (
        _cell("th", name, "left") + "".join(_cell("td", each, "right") for each in numbers)
        for name, *numbers in table[1:]
    )
    return _table([head, *rows])


def _facts(facts: Mapping[str, str]) -> str:
    rows = [_cell("th", name, "left") + _cell("td", fact, "left") for name, fact in facts.items()]
    return _table(rows) if rows else ""


def _table(rows: Sequence[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="margin:0 0 6px 0;table-layout:auto"><tbody>{body}</tbody></table>'


def _cell(tag: str, text: str, align: str) -> str:
    lines = "<br>".join(_text(text).split("\n"))
    wrap = ";white-space:nowrap" if tag == "th" else ""
    return f'<{tag} style="{_CELL};text-align:{align}{wrap}">{lines}</{tag}>'
