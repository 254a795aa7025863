"""Reads CSV, TXT, XYZ and PTS: text that declares no types."""

import math
import re
from collections.abc import Iterator

import numpy as np

from voxlens.io._cells import INTEGER, MISSING, TEXT, is_number
from voxlens.io._lines import check_ending, line_number
from voxlens.io._names import PADDING, normalise, plan
from voxlens.io._source import Block, Contents, Source
from voxlens.io._spreadsheet import FORMULA
from voxlens.io._table import FLOAT, Table
from voxlens.io._text_layout import Layout, find_layout
from voxlens.io._text_rows import Rows


def count(source: Source) -> int | None:
    # A PTS file counts each of its scans separately, so its first line may not be the total.
    return None


def read(source: Source) -> Contents:
    """A column's type is only known after its last row, so streaming parses the file twice."""
    layout = find_layout(source)
    table, colors = _table_for(layout)

    def parse() -> Iterator[Block]:
        table.counted, table.stale = layout.counted, False
        for block in table.blocks(source, layout.start, source.size):
            block = [_narrow(c) if i in colors else _unescape(c) for i, c in enumerate(block)]
            table.likely = {i: c.dtype for i, c in enumerate(block) if c.dtype.kind in "iu"}
            yield block

    while True:
        rows = Rows(table, keep=not source.streaming)
        for block in parse():
            if not table.stale:
                rows.add(block)
        if not table.stale:
            break

    if table.counted not in (None, rows.count):
        raise ValueError(
            f"line {layout.count_line} counts {table.counted:,} points, but {rows.count:,} "
            "follow: the file is cut off, or that line is not a count"
        )
    _refuse_total(source, layout, rows)
    check_ending(source, layout.start, layout.delimiter)
    for i, (offset, index, cell) in table.mixed.items():
        source.warnings.append(
            f"line {line_number(source, offset) + index}: {table.names[i]!r} is "
            f"{cell[:40]!r}, so that column is read as text"
        )
    if source.streaming:
        return Contents(rows.count, rows.targets(), parse())
    return Contents(rows.count, rows.targets(), (), take=lambda _: rows.arrays())


def _table_for(layout: Layout) -> tuple[Table, tuple[int, ...]]:
    """The table as far as the first rows tell, and which columns are colours."""
    width = len(layout.names)
    columns = [
        [row[i] for row in layout.sample if i < len(row) and row[i] not in MISSING]
        for i in range(width)
    ]
    points, *others = plan(layout.names, [FLOAT] * width)
    numeric = set(points.sources)
    for target in others:
        if target.name in ("colors", "normals", "intensity"):
            numeric |= {i for i in target.sources if any(map(is_number, columns[i]))}

    dtypes: list[np.dtype | None] = []
    for i, cells in enumerate(columns):
        skipped = normalise(layout.names[i]) == PADDING
        if i in points.sources:
            dtypes.append(FLOAT)
        elif i not in numeric and (skipped or (cells and not is_number(cells[0]))):
            dtypes.append(TEXT)
        else:
            dtypes.append(None if all(map(INTEGER.fullmatch, cells)) else FLOAT)
    colors = next((target.sources for target in others if target.name == "colors"), ())
    return Table(layout.names, dtypes, numeric, layout.delimiter, layout.decimal), colors


def _refuse_total(source: Source, layout: Layout, rows: Rows) -> None:
    """With its label in a text column, a spreadsheet's row of sums parses as one more point."""
    if rows.last_x and math.isclose(rows.sum_of_x, 2 * rows.last_x, rel_tol=1e-6):
        start = max(source.size - 4096, layout.start)
        lines = source.read_at(start, source.size - start, "the end").rstrip().splitlines()
        if re.search(rb"(?i)\b(total|sum|gesamt)", lines[-1]):
            line = line_number(source, start) + len(lines) - 1
            raise ValueError(f"line {line}: this is the sum of the rows, not a point; delete it")


def _narrow(channel: np.ndarray) -> np.ndarray:
    """Whole colours get the dtype that says their range: uint8 or uint16."""
    if channel.dtype == np.int64:
        bits = int(np.bitwise_or.reduce(channel))
        if 0 <= bits < 1 << 16:
            return channel.astype(np.min_scalar_type(bits))
    return channel


def _unescape(column: np.ndarray) -> np.ndarray:
    if column.dtype == TEXT:
        for i in np.flatnonzero(np.strings.startswith(column, "'")):
            column[i] = re.sub(f"^'(?='*{FORMULA})", "", column[i])
    return column
