"""Works out from its first lines how a text file is laid out."""

import re
from codecs import BOM_UTF8
from itertools import accumulate
from typing import NamedTuple

from voxlens.io._source import MAX_HEADER_BYTES, Source
from voxlens.io.text import _cells
from voxlens.io.text._cells import BLANKS, NUMBER, BadLine, is_comment, is_number, is_value
from voxlens.io.text._names import NAME_THEM, find_coordinates, name_columns, rejoined

# In order of precedence: a file with semicolons may have decimal commas, and any may have blanks.
DELIMITERS = [";", "\t", "|", ",", BLANKS]
MAX_TITLE_LINES = 200
SAMPLE_ROWS = 40
COUNT = re.compile(r'[ "]*([0-9]{1,19})[\r\n\t ,;|"]*')
# Parsing drops quotes, so to see them a mark takes the place of what they hold.
QUOTED, QUOTE_MARK = re.compile(r'"[^"]*"?'), "\1"
UNIT = re.compile(
    r"[\[(]?(m|mm|cm|km|ft|us-?ft|feet|met(er|re)s?|deg|units?|-)[\])]?", re.IGNORECASE
)


class Layout(NamedTuple):
    start: int  # the offset of the first row
    delimiter: str
    decimal: str | None  # None if no fraction has been seen
    names: list[str]  # empty where a column has no name, as after a trailing delimiter
    sample: list[list[str]]
    quoted: set[int]  # the columns that quotes mark as text
    counted: int | None  # the number of points, if a line above the rows gives it
    count_line: int
    is_named: bool  # by a header or the caller, not by position


def find_layout(source: Source) -> Layout:
    head = source.read_at(0, min(source.size, MAX_HEADER_BYTES // 4), "the first lines")
    if (nul := head.find(b"\0", 0, 4096)) >= 0:
        raise ValueError(
            f"line {len(head[: nul + 1].splitlines())} has a NUL byte, as binary data and UTF-16 "
            "do; save the file as UTF-8, without any"
        )
    skipped = len(BOM_UTF8) if head.startswith(BOM_UTF8) else 0
    raw = head[skipped:].splitlines(keepends=True)[: MAX_TITLE_LINES + SAMPLE_ROWS]
    if len(head) < source.size and len(raw) > 1 and not raw[-1].endswith((b"\n", b"\r")):
        raw.pop()
    offsets = list(accumulate(map(len, raw), initial=skipped))
    # Titles are not kept, so their encoding does not matter. Names and rows are checked later.
    lines = [line.decode(errors="replace") for line in raw]
    try:
        top, delimiter, header = _find_top(lines, source.columns)
        first = top
        if header is not None:
            _cells.decode(raw[top], top)
            first = _after_units(lines, top + 1, delimiter, header)
            # CloudCompare puts the count below the header.
            if first < len(lines) and COUNT.fullmatch(lines[first]):
                first += 1
        rows = _first_rows(lines, first, delimiter)
        if header is not None and delimiter == BLANKS and rows:
            header = _fitted(header, len(rows[0][1]))
        names = name_columns(source, header, rows)
        decimal = _decimal_mark(rows, delimiter)
    except BadLine as error:
        raise ValueError(f"line {error.index + 1}: {error.cause}") from None
    sample = [cells for _, cells in rows if len(cells) <= len(names)]
    # A number alone on a line above the rows counts them, as in PTS.
    counts = [(int(m[1]), i + 1) for i in range(first) if (m := COUNT.fullmatch(lines[i]))]
    counted, count_line = counts[-1] if counts else (None, 0)
    is_named = header is not None or source.columns is not None
    quoted = _quoted_columns(lines[first : first + SAMPLE_ROWS], delimiter, names)
    start = offsets[first]
    return Layout(start, delimiter, decimal, names, sample, quoted, counted, count_line, is_named)


def _find_top(lines: list[str], columns: list[str] | None) -> tuple[int, str, list[str] | None]:
    """The line where the table starts, its delimiter, and its cells if it is a header."""
    data = None
    axes = 2 if columns is not None and not find_coordinates(columns) else 3
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if found := _as_header(line, lines[index + 1 : index + 5]):
            # Numbers above a header are a title, such as "Origin 10 20 0", unless they fit it.
            if data and _is_all_numbers(lines[data[0]], found[0], len(found[1])):
                raise BadLine(index, f"this header comes after the row on line {data[0] + 1}")
            return index, *found
        if data is None and not is_comment(line) and (delimiter := _delimiter_of(line, axes)):
            data = index, delimiter
        if data and index > data[0] + 10:
            break
    if data is None:
        for index, line in enumerate(lines[:MAX_TITLE_LINES]):
            for delimiter in DELIMITERS:
                for cell in _cells.split(line, delimiter):
                    _cells.refuse_thousands(cell, index)
        shown = next((line.strip()[:80] for line in lines if line.strip()), "")
        raise ValueError(
            f"no header with x, y and z and no row of three numbers is among the first "
            f"{MAX_TITLE_LINES} lines; the file begins {shown!r}. "
            "For 2-D points, pass columns=['x', 'y']"
        )

    index, delimiter = data
    if columns is None:
        _refuse_other_order(lines[:index])
    width = len(_cells.split(lines[index], delimiter))
    for above in reversed(range(index)):
        cells = _cells.split(lines[above], delimiter)
        if not cells or is_comment(lines[above]) or not any(cells[1:]):
            continue
        values = sum(map(is_value, cells))
        if values > len(cells) / 2 and (is_number(cells[0]) or len(cells) == width):
            index = above  # a row with gaps or a fault, which must not pass for a title
        elif len(cells) == width and columns is None:
            raise BadLine(above, f"{cells[:12]} seems a header but lacks x, y or z; {NAME_THEM}")
        else:
            break
    return index, delimiter, None


def _as_header(line: str, following: list[str]) -> tuple[str, list[str]] | None:
    line = line.lstrip(" ").lstrip("#/%")
    for delimiter in DELIMITERS:
        if delimiter != BLANKS and delimiter not in line:
            continue
        cells = _cells.split(line, delimiter)
        if delimiter == BLANKS and not find_coordinates(cells):
            cells = line.split()  # at no-break spaces too
        if not find_coordinates(cells):
            continue
        # A title may mention x, y and z too. A header has the shape of the rows below it.
        row = next((row for row in following if row.strip() and not is_comment(row)), "")
        below = _delimiter_of(row)
        if below is None:
            if not any(_as_header(other, []) for other in following):
                return delimiter, cells
        elif below == delimiter or len(_cells.split(row, delimiter)) == len(cells):
            return delimiter, cells
        else:
            width = len(_cells.split(row, below))
            cells = _fitted(cells, width) if delimiter == BLANKS else cells
            if len(cells) == width:
                return below, cells
    return None


def _fitted(header: list[str], width: int) -> list[str]:
    """A header that was split at blanks, split another way if only that gives `width` names."""
    words = [word for name in header for word in name.split()]
    choices = (header, words, rejoined(header), rejoined(words))
    return next((names for names in choices if len(names) == width), header)


def _refuse_other_order(above: list[str]) -> None:
    """A line that is no usable header may still say that the rows do not start with x, y, z."""
    for index, line in enumerate(above):
        axes = find_coordinates(re.findall(r"\w+", line))
        if axes and list(axes) != sorted(axes):
            raise BadLine(
                index,
                f"{line.strip()[:80]!r} has the coordinates in another order than x, y, z, but "
                f"does not fit the rows as a header; {NAME_THEM}",
            )


def _delimiter_of(line: str, axes: int = 3) -> str | None:
    for delimiter in DELIMITERS:
        if delimiter == BLANKS or delimiter in line:
            cells = _cells.split(line, delimiter)
            # Numbers with blanks between their thousands are refused later, not cut up.
            thousands = sum(map(_cells.has_thousands, cells))
            if delimiter != BLANKS and thousands and thousands + sum(map(is_number, cells)) >= axes:
                return delimiter
            # Tabs between groups of numbers and spaces within them are all just blanks.
            grouped = any(
                len(words) > 1 and all(map(is_number, words)) for words in map(str.split, cells)
            )
            if sum(map(is_number, cells)) >= axes and not grouped:
                return delimiter
    return None


def _is_all_numbers(line: str, delimiter: str, width: int) -> bool:
    cells = _cells.split(line, delimiter)
    return len(cells) == width and all(map(is_number, cells))


def _after_units(lines: list[str], first: int, delimiter: str, header: list[str]) -> int:
    """The index of the line after `first` if that one is a row of units, and otherwise `first`."""
    cells = _cells.split(lines[first], delimiter) if first < len(lines) else []
    axes = find_coordinates(header) or ()
    units = all(i < len(cells) and UNIT.fullmatch(cells[i]) for i in axes)
    return first + 1 if units and not any(map(is_number, cells)) else first


def _first_rows(lines: list[str], first: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with its line's index. If points have names, "#1" starts no comment."""
    numbered = list(enumerate(lines[first : first + SAMPLE_ROWS], first))
    plain = ["\n" if is_comment(line) else line for _, line in numbered]
    parsed = _cells.rows(plain, delimiter, strict=False)
    rows = [(first + i, cells) for i, cells in parsed if len(cells) > 1]
    if not rows or not is_number(rows[0][1][0]):
        named = [(i, line) for i, line in numbered if is_comment(line)]
        rows += [
            (i, _cells.split(row, delimiter)) for i, row in named if _delimiter_of(row) == delimiter
        ]
    return sorted(rows)


def _quoted_columns(lines: list[str], delimiter: str, names: list[str]) -> set[int]:
    """Beside bare coordinates, a column of quoted cells is text, even if they look like numbers."""
    text = "".join(line for line in lines if not is_comment(line))
    if '"' not in text:
        return set()
    marked = QUOTED.sub(QUOTE_MARK, text).splitlines()
    rows = [row for line in marked if len(row := _cells.split(line, delimiter)) >= len(names)]
    marks = [[QUOTE_MARK in row[i] for row in rows] for i in range(len(names))]
    if any(any(marks[i]) for i, name in enumerate(names) if name in ("x", "y", "z")):
        return set()
    return {i for i, column in enumerate(marks) if column and all(column)}


def _decimal_mark(rows: list[tuple[int, list[str]]], delimiter: str) -> str | None:
    seen: dict[str, list[tuple[int, str]]] = {".": [], ",": []}
    for index, cells in rows:
        for cell in cells:
            for mark, pattern in NUMBER.items():
                if mark in cell and pattern.fullmatch(cell):
                    seen[mark].append((index, cell))
    if not seen[","]:
        return "." if seen["."] else None
    if seen["."]:  # the parser names the first cell that disagrees
        return "." if len(seen["."]) >= len(seen[","]) else ","
    # Semicolons are what spreadsheets use where the comma is the decimal mark.
    if delimiter != ";" and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", c) for _, c in seen[","]):
        index, cell = seen[","][0]
        raise BadLine(index, f"the comma in {cell!r} may mark decimals or thousands; use points")
    return ","
