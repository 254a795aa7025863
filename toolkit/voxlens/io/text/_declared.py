"""Rows whose types a header declares."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np

from voxlens.io._columns import harmless_shift
from voxlens.io._source import Block, Source
from voxlens.io.text._cells import BLANKS, NUMBER
from voxlens.io.text._lines import check_ending
from voxlens.io.text._table import Table

SAMPLES, SAMPLE_BYTES = 8, 2048


def declared_rows(
    source: Source,
    start: int,
    end: int,
    names: list[str],
    dtypes: list[np.dtype],
    count: int,
    lists: Sequence[int] = (),
) -> Iterator[Block]:
    """The ASCII body of a PLY or PCD file."""
    widths = [dtype.shape[0] if dtype.shape else 1 for dtype in dtypes]
    if count * 2 * sum(widths) - 1 > end - start:
        raise ValueError(
            f"the file is cut off or its header is wrong: {count:,} points of {sum(widths)} "
            f"values cannot fit in {end - start:,} bytes"
        )
    if end == source.size:
        check_ending(source, start, BLANKS)
    owners = [i for i, width in enumerate(widths) for _ in range(width)]
    table = Table(
        [names[i] for i in owners],
        [dtypes[i].base for i in owners],
        numeric=set(range(len(owners))),
        declared=True,
        lists=lists,
    )
    _check_digits(source, start, end, table)
    firsts = np.cumsum([0, *widths[:-1]])
    return (
        [
            np.stack(block[first : first + width], axis=1) if width > 1 else block[first]
            for first, width in zip(firsts, widths, strict=True)
        ]
        for block in table.blocks(source, start, end)
    )


def _check_digits(source: Source, start: int, end: int, table: Table) -> None:
    """Programs print map coordinates in full under a header that declares them float32."""
    rows = _sample(source, start, end)
    printed, axes = {}, []
    for i in range(min(table.lists, default=len(table.names))):
        if table.dtypes[i] == np.float32:
            printed[i] = [row[i] for row in rows if i < len(row) and NUMBER["."].fullmatch(row[i])]
            axes += [i] if table.names[i].lower() in ("x", "y", "z") else []
    values = {i: np.array(cells, float) for i, cells in printed.items()}
    harmless = max((harmless_shift(values[i][np.isfinite(values[i])]) for i in axes), default=0)
    for i, cells in printed.items():
        with np.errstate(all="ignore"):
            shifts = np.abs(values[i].astype(np.float32) - values[i])
        for row in np.flatnonzero(shifts > (harmless if i in axes else 1e-3)):
            # A float32 that was printed with few digits is within its last digit of them.
            if np.log10(shifts[row]) >= int(Decimal(cells[row]).as_tuple().exponent):
                source.warnings.append(
                    f"{table.names[i]!r} is declared as float32, which moves {cells[row][:40]} by "
                    f"{shifts[row]:.2g}; to keep the digits, declare it in the header as double "
                    "(PLY) or with SIZE 8 (PCD)"
                )
                return


def _sample(source: Source, start: int, end: int) -> list[list[str]]:
    """The cells of some whole lines, from all over the file."""
    rows = []
    for at in range(start, end, max(SAMPLE_BYTES, (end - start) // SAMPLES)):
        data = source.read_at(at, min(SAMPLE_BYTES, end - at), "the rows")
        lines = data.decode(errors="replace").splitlines()
        rows += [line.split() for line in lines[at > start : len(lines) - (at + len(data) < end)]]
    return rows
