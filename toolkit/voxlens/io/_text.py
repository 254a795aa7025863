"""Reads CSV, TXT, XYZ and PTS: text that declares no types."""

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

# Fixed-width strings give every row the room of the longest, so long ones are stored otherwise.
MAX_FIXED_WIDTH = 64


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
            yield [_narrow(c) if i in colors else _unescape(c) for i, c in enumerate(block)]

    while True:
        summary, kept = _Summary(table), []
        for block in parse():
            summary.add(block)
            kept += [] if source.streaming else [block]
        if not table.stale:
            break

    if table.counted not in (None, summary.rows):
        raise ValueError(
            f"line {layout.count_line} counts {table.counted:,} points, but {summary.rows:,} "
            "follow: the file is cut off, or that line is not a count"
        )
    check_ending(source, layout.start, layout.delimiter)
    for i, (offset, index, cell) in table.mixed.items():
        if table.names[i] != PADDING:
            source.warnings.append(
                f"line {line_number(source, offset) + index}: {table.names[i]!r} is "
                f"{cell[:40]!r}, so that column is read as text"
            )
    names = [
        name or ("" if filled else PADDING)
        for name, filled in zip(table.names, summary.filled, strict=True)
    ]
    blocks = parse() if source.streaming else _drain(kept)
    return Contents(summary.rows, plan(names, summary.dtypes()), blocks)


class _Summary:
    """The number of rows, and the dtype that holds all of each column."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.rows = 0
        self.seen: list[set[np.dtype]] = [set() for _ in table.names]
        self.widths = [1] * len(table.names)
        self.filled = [bool(name) for name in table.names]

    def add(self, block: Block) -> None:
        self.rows += len(block[0])
        for i, column in enumerate(block):
            self.seen[i].add(column.dtype)
            if column.dtype == TEXT:
                self.widths[i] = int(np.strings.str_len(column).max(initial=self.widths[i]))
                self.filled[i] = self.filled[i] or bool((column != "").any())
            elif not self.filled[i]:
                self.filled[i] = not np.isnan(column).all()

    def dtypes(self) -> list[np.dtype]:
        return [
            self._dtype(seen, width) for seen, width in zip(self.seen, self.widths, strict=True)
        ]

    def _dtype(self, seen: set[np.dtype], width: int) -> np.dtype:
        if TEXT in seen:
            return np.dtype(f"U{width}") if width <= MAX_FIXED_WIDTH else TEXT
        return np.result_type(*seen) if seen else FLOAT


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


def _narrow(channel: np.ndarray) -> np.ndarray:
    """Whole colours get the dtype that says their range: uint8 or uint16."""
    if channel.dtype.kind == "i" and len(channel):
        bits = int(np.bitwise_or.reduce(channel))
        if 0 <= bits < 1 << 16:
            return channel.astype(np.min_scalar_type(bits))
    return channel


def _unescape(column: np.ndarray) -> np.ndarray:
    if column.dtype == TEXT:
        for i in np.flatnonzero(np.strings.startswith(column, "'")):
            column[i] = re.sub(f"^'(?='*{FORMULA})", "", column[i])
    return column


def _drain(blocks: list[Block]) -> Iterator[Block]:
    """Let go of each block once it has been copied."""
    blocks.reverse()
    while blocks:
        yield blocks.pop()
