"""Rows whose types a header declares.

Programs print map coordinates in full under a header that declares them float32. An array that
would lose printed digits anywhere in the file is therefore read as float64.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from voxlens.io._names import plan
from voxlens.io._source import Block, DigitsLost, Source
from voxlens.io.text._cells import BLANKS, NUMBER
from voxlens.io.text._digits import loses_digits, loses_printed_digits
from voxlens.io.text._lines import check_ending
from voxlens.io.text._table import FLOAT, Table

SAMPLES, SAMPLE_BYTES = 8, 1024


def declared_rows(
    source: Source,
    start: int,
    end: int,
    names: list[str],
    dtypes: list[np.dtype],
    count: int,
    lists: Sequence[int] = (),
    packed: int | None = None,
) -> tuple[list[np.dtype], Iterator[Block]]:
    """The ASCII body of a PLY or PCD file: the dtypes that its fields are read in, and its rows.

    `packed` is the field, if any, whose bits are a colour.
    """
    widths = [dtype.shape[0] if dtype.shape else 1 for dtype in dtypes]
    if count * 2 * sum(widths) - 1 > end - start:
        raise ValueError(
            f"the file is cut off or its header is wrong: {count:,} points of {sum(widths)} "
            f"values cannot fit in {end - start:,} bytes"
        )
    if end == source.size:
        check_ending(source, start, BLANKS)
    spans = [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]
    owners = [field for field, span in enumerate(spans) for _ in span]
    arrays = [
        [column for field in target.sources for column in spans[field]]
        for target in plan(names, dtypes)
        if target.sources != (packed,)
    ]
    floats = _Floats([dtypes[field].base for field in owners], arrays)
    floats.check_printed(_sample(source, start, end), min(lists, default=len(owners)))

    def parse() -> Iterator[Block]:
        table = Table(
            [names[field] for field in owners],
            [FLOAT if i in floats.unsure else dtype for i, dtype in enumerate(floats.dtypes)],
            numeric=set(range(len(owners))),
            declared=True,
            lists=lists,
            finish=floats.narrowed,
        )
        return table.blocks(source, start, end)

    if source.streaming and floats.unsure:  # the first chunk needs the types of the last
        deque(parse(), maxlen=0)
        floats.widen()
        floats.unsure.clear()

    def blocks() -> Iterator[Block]:
        for block in parse():
            if floats.lost:
                raise DigitsLost
            yield [
                np.stack([block[i] for i in span], axis=1) if len(span) > 1 else block[span[0]]
                for span in spans
            ]

    widened = [
        np.dtype((floats.dtypes[span[0]], dtype.shape))
        for span, dtype in zip(spans, dtypes, strict=True)
    ]
    return widened, blocks()


class _Floats:
    """Finds the columns that need float64. `arrays` has the columns of each cloud array."""

    def __init__(self, dtypes: list[np.dtype], arrays: list[list[int]]) -> None:
        self.dtypes, self._arrays = dtypes, arrays
        floats = {i for columns in arrays for i in columns if dtypes[i].kind == "f"}
        self.lost = {i for i in floats if dtypes[i] == FLOAT}
        self.unsure = floats - self.lost
        self.widen()

    def check_printed(self, rows: list[list[str]], width: int) -> None:
        """Checks a sample of rows, which is enough for most files that need float64."""
        for i in self.unsure.intersection(range(width)):
            cells = [row[i] for row in rows if i < len(row) and NUMBER["."].fullmatch(row[i])]
            if loses_printed_digits(cells, self.dtypes[i]):
                self.lost.add(i)
        self.widen()

    def narrowed(self, block: Block) -> Block:
        for i in self.unsure:
            with np.errstate(over="ignore"):
                values, block[i] = block[i], block[i].astype(self.dtypes[i])
            if i not in self.lost and loses_digits(values, block[i]):
                self.lost.add(i)
        return block

    def widen(self) -> None:
        """Gives float64 to every column of each array in which a column has lost digits."""
        for columns in self._arrays:
            if not self.lost.isdisjoint(columns):
                for i in self.unsure.intersection(columns):
                    self.dtypes[i] = FLOAT
                    self.unsure.remove(i)
        self.lost.clear()


def _sample(source: Source, start: int, end: int) -> list[list[str]]:
    """The cells of some whole lines from all over the file, or of all lines if it is small."""
    step = (end - start) // SAMPLES
    if step <= SAMPLE_BYTES:
        pieces = [(start, end)]
    else:
        pieces = [(at, min(at + SAMPLE_BYTES, end)) for at in range(start, end, step)]
    rows = []
    for first, last in pieces:
        lines = (
            source.read_at(first, last - first, "the rows").decode(errors="replace").splitlines()
        )
        # A piece may start and end within a line.
        if first > start:
            lines = lines[1:]
        if last < end:
            lines = lines[:-1]
        rows += [line.split() for line in lines]
    return rows
