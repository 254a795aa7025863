"""Reads CSV, TXT, XYZ and PTS: text that declares no types."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from voxlens.cloud import Meaning, meaning_of
from voxlens.io._names import LAS_FIELDS, PADDING, TRIPLES, Target, normalise, numbered, plan
from voxlens.io._source import Block, Contents, Source, copy_columns
from voxlens.io.text._cells import FORMULA, INTEGER, MISSING, TEXT, is_number
from voxlens.io.text._layout import Layout, find_layout
from voxlens.io.text._lines import check_ending, line_number
from voxlens.io.text._table import FLOAT, Table

# Fixed-width strings give every row the room of the longest, so long ones are stored otherwise.
MAX_FIXED_WIDTH = 64


def read(source: Source) -> Contents:
    """A column's type is only known after its last row, so streaming parses the file twice."""
    layout = find_layout(source)
    table, colors = _table_for(layout, source.needs_z)

    def parse() -> Iterator[Block]:
        table.counted, table.stale = layout.counted, False
        for block in table.blocks(source, layout.start, source.size):
            block = [_narrow(c) if i in colors else _unescape(c) for i, c in enumerate(block)]
            table.likely = {i: c.dtype for i, c in enumerate(block) if c.dtype.kind in "iu"}
            yield block

    while True:
        rows = Rows(table, keep=not source.streaming)
        for block in parse():
            if colors and not layout.is_named and not _may_be_colors([block[i] for i in colors]):
                return read(replace(source, columns=numbered("xyz", max(colors) + 1)))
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


def _table_for(layout: Layout, needs_z: bool) -> tuple[Table, tuple[int, ...]]:
    """The table as far as the first rows tell, and which columns are colours."""
    width = len(layout.names)
    columns = [
        [row[i] for row in layout.sample if i < len(row) and row[i] not in MISSING]
        for i in range(width)
    ]
    points, *others = plan(layout.names, [FLOAT] * width, needs_z)
    numeric = set(points.sources)
    for target in others:
        for i in target.sources:
            if _holds_quantities(target.name, columns[i], i in layout.quoted):
                numeric.add(i)

    dtypes: list[np.dtype | None] = []
    for i, cells in enumerate(columns):
        skipped = normalise(layout.names[i]) == PADDING
        starts_with_text = cells and not is_number(cells[0])
        if i in points.sources:
            dtypes.append(FLOAT)
        elif i not in numeric and (skipped or i in layout.quoted or starts_with_text):
            dtypes.append(TEXT)
        else:
            dtypes.append(None if all(map(INTEGER.fullmatch, cells)) else FLOAT)
    colors = next((target.sources for target in others if target.name == "colors"), ())
    return Table(layout.names, dtypes, numeric, layout.delimiter, layout.decimal), colors


def _holds_quantities(name: str, cells: list[str], is_quoted: bool) -> bool:
    """Whether a column must be numeric. As text it would be neither averaged nor stored in LAS."""
    numbers = list(filter(is_number, cells))
    if not numbers:
        return False
    if name in LAS_FIELDS or name in TRIPLES:
        return not is_quoted or len(numbers) == len(cells)
    if is_quoted or 2 * len(numbers) < len(cells):
        return False
    are_whole = all(map(INTEGER.fullmatch, numbers))
    return meaning_of(name, np.empty(0, int if are_whole else float)) is Meaning.MEASUREMENT


def _refuse_total(source: Source, layout: Layout, rows: "Rows") -> None:
    """Refuses a spreadsheet's row of sums, which parses as a point if there is a text column."""
    if rows.last_x and math.isclose(rows.sum_of_x, 2 * rows.last_x, rel_tol=1e-6):
        start = max(source.size - 4096, layout.start)
        lines = source.read_at(start, source.size - start, "the end").rstrip().splitlines()
        if re.search(rb"(?i)\b(total|sum|gesamt)", lines[-1]):
            line = line_number(source, start) + len(lines) - 1
            raise ValueError(f"line {line}: this is the sum of the rows, not a point; delete it")


def _may_be_colors(channels: Block) -> bool:
    """In PTS the last three columns are colours by custom, but some programs put normals there."""
    if all(channel.dtype.kind == "u" for channel in channels):
        return True
    values = np.stack(channels, axis=1).astype(FLOAT)
    with np.errstate(all="ignore"):
        is_unit = np.abs(np.linalg.norm(values, axis=1) - 1) < 0.01
        return not ((values < 0).any() or (is_unit.all() and (values % 1).any()))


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


class Rows:
    """Counts the rows and finds the dtypes that hold them all. With `keep`, it stores them too."""

    def __init__(self, table: Table, keep: bool) -> None:
        self.count = 0
        self.sum_of_x = self.last_x = 0.0
        self._table = table
        self._keep = keep
        dtypes = [TEXT if dtype == TEXT else FLOAT for dtype in table.dtypes]
        self._targets = plan(table.names, dtypes, needs_z=False)
        self._arrays = [np.empty((0, *t.shape), t.dtype) for t in self._targets]
        self._widths = [1] * len(self._targets)
        # A column with neither a name nor a value is only a delimiter too many.
        self._real = [bool(table.names[target.sources[0]]) for target in self._targets]

    def add(self, block: Block) -> None:
        end = self.count + len(block[0])
        for i, target in enumerate(self._targets):
            columns = [block[source] for source in target.sources]
            self._observe(i, columns[0])
            self._make_room(i, columns, end if self._keep else 0)
            if self._keep:
                copy_columns(columns, self._arrays[i][self.count : end])
        self.count = end
        if TEXT in self._table.dtypes:  # only then can a row of sums have a label
            x = block[self._targets[0].sources[0]]
            with np.errstate(all="ignore"):
                self.sum_of_x, self.last_x = self.sum_of_x + float(np.nansum(x)), float(x[-1])

    def targets(self) -> list[Target]:
        return [
            t._replace(dtype=self._dtype(i)) for i, t in enumerate(self._targets) if self._real[i]
        ]

    def arrays(self) -> list[np.ndarray]:
        arrays = []
        for i, array in enumerate(self._arrays):
            if array.dtype == TEXT:
                array = array[: self.count].astype(self._dtype(i))
            else:
                array.resize((self.count, *array.shape[1:]), refcheck=False)  # no view is left
            if self._real[i]:
                arrays.append(array)
        return arrays

    def _observe(self, i: int, column: np.ndarray) -> None:
        if column.dtype == TEXT:
            longest = int(np.strings.str_len(column).max())
            self._widths[i] = max(self._widths[i], longest)
            self._real[i] |= longest > 0
        elif not self._real[i]:
            self._real[i] = not np.isnan(column).all()

    def _make_room(self, i: int, columns: Block, rows: int) -> None:
        old = self._arrays[i]
        dtype = np.result_type(*columns, *([old] if self.count else []))
        if rows <= len(old) and dtype == old.dtype:
            return
        # Pages that are never written take no memory, so a generous guess costs nothing.
        capacity = len(old) if rows <= len(old) else int(1.25 * rows / self._table.progress)
        self._arrays[i] = np.empty((capacity, *old.shape[1:]), dtype)
        if self._keep and self.count:
            self._arrays[i][: self.count] = old[: self.count]

    def _dtype(self, i: int) -> np.dtype:
        dtype = self._arrays[i].dtype
        short_text = dtype == TEXT and self._widths[i] <= MAX_FIXED_WIDTH
        return np.dtype(f"U{self._widths[i]}") if short_text else dtype
