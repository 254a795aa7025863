"""Delimited rows into columns. Arrow parses regular blocks; the rest go cell by cell."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.csv

from voxlens.io._source import Block, Source
from voxlens.io.text import _cells
from voxlens.io.text._cells import BLANKS, MISSING, TEXT, BadLine
from voxlens.io.text._lines import line_blocks, line_number, squeeze

FLOAT = np.dtype(np.float64)
UNSIGNED = np.dtype(np.uint64)
# One thread reads and stores what all these parse, and cannot keep up with more.
MAX_WORKERS = 8


@dataclass
class Table:
    """How a file's rows are laid out, and what has been learned from parsing them so far."""

    names: list[str]
    # None stands for integers, until a cell says otherwise.
    dtypes: list[np.dtype | None]
    # Columns that must hold numbers. The others turn into text when they have to.
    numeric: set[int]
    delimiter: str = BLANKS
    decimal: str | None = "."
    # Types come from a header, so every cell must be there and fit.
    declared: bool = False
    # Positions in a row of PLY lists, which are skipped.
    lists: Sequence[int] = ()
    # Sum of the point counts on lines of their own, where the file began with one.
    counted: int | None = None
    # Whether a column changed type in a way that makes earlier blocks wrong.
    stale: bool = False
    # For a column of numbers and text: the offset, line index and cell that made it text.
    mixed: dict[int, tuple[int, int, str]] = field(default_factory=dict)
    # For a column of integers, the dtype to try first, which is quicker than inferring one.
    likely: dict[int, np.dtype] = field(default_factory=dict)
    # The share of the bytes that has been parsed.
    progress: float = 0.0
    # Applied to each block, in the thread that has parsed it.
    finish: Callable[[Block], Block] = list

    def blocks(self, source: Source, start: int, end: int) -> Iterator[Block]:
        for offset, data, parsed in self._ahead(line_blocks(source, start, end)):
            try:
                block = parsed.result() or self._finished(self._parse_cells(data, offset))
            except BadLine as error:
                line = line_number(source, offset) + error.index
                raise ValueError(f"line {line}: {error.cause}") from None
            self.progress = (offset + len(data) - start) / (end - start)
            if block and len(block[0]):
                yield block

    def _ahead(self, pieces: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes, Future]]:
        """Parses a few pieces ahead. Unlike Arrow's threads, these run while blocks are stored."""
        workers = min(pa.cpu_count(), MAX_WORKERS)
        pending: deque[tuple[int, bytes, Future]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for offset, data in pieces:
                pending.append((offset, data, pool.submit(self._parse_regular, data)))
                if len(pending) > workers:
                    yield pending.popleft()
            yield from pending

    def _parse_regular(self, data: bytes) -> Block | None:
        dtypes = list(self.dtypes)  # the consumer's thread may learn more meanwhile
        likely = [self.likely.get(i) if dtype is None else dtype for i, dtype in enumerate(dtypes)]
        block = self._parse_with_arrow(data, likely)
        if block is None and self.delimiter == BLANKS and b'"' not in data:
            data = squeeze(data)
            block = self._parse_with_arrow(data, likely)
        if block is None and self.likely:
            block = self._parse_with_arrow(data, dtypes)
        return self._finished(block)

    def _finished(self, block: Block | None) -> Block | None:
        return self.finish(block) if block else None

    def _parse_with_arrow(self, data: bytes, dtypes: list[np.dtype | None]) -> Block | None:
        """None if the block has anything that `_parse_cells` would read differently."""
        quoted = TEXT in dtypes and b'"' in data
        if self.lists or (quoted and (b' "' in data or data.count(b'"') % 2)):
            return None
        types = {
            str(i): pa.string() if dtype == TEXT else pa.from_numpy_dtype(dtype)
            for i, dtype in enumerate(dtypes)
            if dtype is not None
        }
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=[str(i) for i in range(len(dtypes))],
                    block_size=len(data) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if b'"' in data else False,
                    newlines_in_values=quoted,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[] if self.declared or self.delimiter == BLANKS else MISSING,
                    decimal_point=self.decimal or ".",
                ),
                # Arrow's default pool keeps megabytes for each thread after they are freed.
                memory_pool=pa.system_memory_pool(),
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        # Gaps in every number column may be a spreadsheet's blank rows, which are not points.
        if all(table.column(i).null_count for i in self.numeric):
            return None
        inferred = [table.column(i) for i, dtype in enumerate(dtypes) if dtype is None]
        if not all(map(_is_exact_number, inferred)):
            return None
        chunks = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return [to_numpy(chunk) for chunk in chunks]

    def _parse_cells(self, data: bytes, offset: int) -> Block:
        lines = [_cells.decode(line, i) for i, line in enumerate(data.splitlines(keepends=True))]
        if self.dtypes[0] != TEXT:
            # A comment may hold a lone quote, so it goes before the line is split.
            lines = ["\n" if _cells.is_comment(line) else line for line in lines]
        needed = max(i for i, name in enumerate(self.names) if name) + 1
        width = len(self.names)
        indices, rows = [], []
        for index, cells in _cells.rows(lines, self.delimiter):
            cells = _without_lists(cells, self.lists, index)
            if self.counted is not None and cells[0].isdecimal() and not any(cells[1:]):
                self.counted += int(cells[0])  # the next scan of a PTS file
            elif needed <= len(cells) and not any(cells[width:]):
                indices.append(index)
                rows.append(cells[:width] + [""] * (width - len(cells)))
            elif not _cells.is_comment(lines[index]):
                raise BadLine(index, self._wrong_width(cells, lines[index], needed))
        columns = enumerate(zip(*rows, strict=True))
        return [self._convert(i, list(cells), indices, offset) for i, cells in columns]

    def _wrong_width(self, cells: list[str], line: str, needed: int) -> str:
        cut = len(cells) < needed and not line.endswith(("\n", "\r"))
        message = f"{line.strip()[:80]!r} has {len(cells)} values; expected {needed}"
        return f"{message}. The file seems to be cut off" if cut else message

    def _convert(self, i: int, cells: list[str], indices: list[int], offset: int) -> np.ndarray:
        dtype, name = self.dtypes[i], self.names[i] or f"column_{i + 1}"
        if dtype == TEXT:
            return np.array(cells, TEXT)
        bad = _cells.first_non_number(cells, self.decimal or ".")
        if bad is not None and self.decimal is None and _cells.is_number(cells[bad]):
            self.decimal = ","
            bad = _cells.first_non_number(cells, ",")
        if bad is not None:
            cause = f"{name!r} is {cells[bad][:40]!r}; expected a number"
            if _cells.is_number(cells[bad]):
                mark = self.decimal or "."
                raise BadLine(indices[bad], f"{cause} with {mark!r} as the decimal mark")
            if i in self.numeric:
                _cells.refuse_thousands(cells[bad], indices[bad])
                if not self.declared and name not in ("x", "y", "z"):
                    cause += " or an empty cell. If the column is text, quote all its cells"
                raise BadLine(indices[bad], cause)
            self.mixed[i] = (offset, indices[bad], cells[bad])
            self.dtypes[i], self.stale = TEXT, True
            return np.array(cells, TEXT)

        values = _cells.to_numbers(cells, self.decimal or ".")
        if dtype is None:
            if values.dtype == UNSIGNED:
                self.dtypes[i], self.stale = UNSIGNED, True
            return values
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
        if dtype.kind == "f" or (fits := converted == values).all():
            return converted
        if self.declared:
            bad = int(np.argmin(fits))
            raise BadLine(indices[bad], f"{name!r} is {cells[bad][:40]!r}; expected {dtype}")
        self.dtypes[i], self.stale = FLOAT, True
        return values


def _is_exact_number(column: pa.ChunkedArray) -> bool:
    if column.type == pa.float64():
        # Arrow reads integers beyond int64 as floats, which would lose their last digits.
        return not any((to_numpy(chunk) >= 2.0**63).any() for chunk in column.chunks)
    return column.type in (pa.int64(), pa.null())


def to_numpy(column: pa.Array) -> np.ndarray:
    if column.type == pa.string():
        return np.strings.strip(column.to_numpy(zero_copy_only=False).astype(TEXT))
    if column.type == pa.null():
        return np.full(len(column), np.nan)
    # Unlike to_numpy, DLPack does not import pandas, which takes longer than most files.
    return column.to_numpy(zero_copy_only=False) if column.null_count else np.from_dlpack(column)


def _without_lists(cells: list[str], lists: Sequence[int], index: int) -> list[str]:
    for removed, position in enumerate(lists):
        at = position - removed
        length = cells[at] if at < len(cells) else ""
        if not (length.isdecimal() and at + int(length) < len(cells)):
            raise BadLine(index, f"a list's length is {length[:40]!r}, which the line cannot hold")
        del cells[at : at + 1 + int(length)]
    return cells
