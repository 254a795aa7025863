"""What every format's reader is given, and what it gives back."""

import math
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from io import BufferedReader
from typing import IO, Any

import numpy as np

from voxlens.cloud import Bounds
from voxlens.io._names import Target

# Rows are taken apart in blocks that stay in the processor's cache.
BLOCK_BYTES = 1 << 19
MAX_HEADER_BYTES = 1 << 20
_FIRST_PROCESS = os.getpid()

# Some rows of a file: one array for each stored column. It is valid until the next is asked for.
Block = list[np.ndarray]


class DigitsLost(Exception):
    """Rows need wider types than their reader announced. A `streaming` reader checks beforehand."""


@dataclass
class Source:
    """An open file. Readers raise ValueError with a cause; the caller adds the file's name."""

    stream: BufferedReader
    size: int
    suffix: str
    columns: list[str] | None = None
    streaming: bool = False
    bounds: Bounds | None = None  # a reader with an index may leave out rows that lie beyond
    warnings: list[str] = field(default_factory=list)

    @property
    def needs_z(self) -> bool:
        """Points may be 2-D only if the caller has named the columns."""
        return self.columns is None

    def read_at(self, offset: int, length: int, what: str) -> bytes:
        """Checks the offset and length before it allocates, since both come from the file."""
        if not 0 <= offset <= self.size - length:
            raise cut_off(what, offset + length, self.size)
        self.stream.seek(offset)
        return self.stream.read(length)

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read_at(offset, layout.size, what))

    def records(
        self, start: int, dtypes: list[np.dtype], count: int, targets: list[Target]
    ) -> "Contents":
        """The contents of a file that is a plain run of records."""
        blocks = map(fields, read_records(self.stream, start, record_dtype(dtypes), count))
        contents, points = Contents(count, targets, blocks), targets[0]
        if points.sources == (0, 1, 2) and dtypes == [points.dtype] * 3:
            self.stream.seek(start)
            contents.take = lambda rows: [fill(self.stream, np.empty((rows, 3), points.dtype))]
        return contents

    def header_lines(self, comments: tuple[str, ...]) -> Iterator[list[str]]:
        """The words of each line of a PLY or PCD header. Comments may be in any encoding."""
        # Classic Mac OS ended lines with a carriage return alone.
        classic = re.match(rb"[^\r\n]*\r[^\r\n]", self.stream.peek())
        while line := self.stream.readline(MAX_HEADER_BYTES):
            if classic and (rest := line.partition(b"\r")[2]):
                line = line.removesuffix(rest)
                self.stream.seek(-len(rest), os.SEEK_CUR)
            if self.stream.tell() > MAX_HEADER_BYTES:
                raise ValueError(f"the header does not end within {MAX_HEADER_BYTES:,} bytes")
            words = line.decode("utf-8-sig", "backslashreplace").split()
            if words and not words[0].startswith(comments):
                yield words
        raise ValueError("the file is cut off: it ends within its header")


@dataclass
class Contents:
    """A file's rows, not yet read. `count` has been checked against the file's size."""

    count: int
    targets: list[Target]
    blocks: Iterable[Block]
    crs: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    # If it is given, it replaces `blocks`: it reads the next rows straight into the cloud's arrays.
    take: Callable[[int], list[np.ndarray]] | None = None
    corners: np.ndarray | None = None  # the least and greatest coordinates, if the header has them


def forked() -> bool:
    """Whether this is a forked child, where lazrs's thread pool has no threads and would hang."""
    return os.getpid() != _FIRST_PROCESS


def cut_off(what: str, needed: int, size: int) -> ValueError:
    return ValueError(
        f"the file is cut off or its header is wrong: {what} would end at byte {needed:,}, "
        f"but the file has {size:,}"
    )


def whole_number(word: str, what: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 20):
        raise ValueError(f"{what} is {word[:40]!r}; expected a whole number")
    return int(word)


def fill(stream: IO[bytes], array: np.ndarray) -> np.ndarray:
    """Read the stream's next bytes into a contiguous array."""
    if array.nbytes:
        got = stream.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        if got != array.nbytes:
            raise ValueError(f"the file is cut off: {array.nbytes - got:,} bytes are missing")
    return array


def record_dtype(dtypes: Iterable[np.dtype]) -> np.dtype:
    """A record whose fields are named by position, since files may repeat a name."""
    return np.dtype([(f"f{i}", dtype) for i, dtype in enumerate(dtypes)])


def fields(records: np.ndarray) -> Block:
    return [records[name] for name in records.dtype.names or ()]


def copy_columns(columns: Block, out: np.ndarray) -> None:
    if columns[0].ndim == out.ndim:
        out[...] = columns[0]
    else:
        for position, column in enumerate(columns):
            out[:, position] = column


def row_slices(rows: int, row_bytes: int, block_bytes: int = BLOCK_BYTES) -> Iterator[slice]:
    step = max(block_bytes // row_bytes, 1)
    return (slice(first, min(first + step, rows)) for first in range(0, rows, step))


def read_records(stream: IO[bytes], start: int, dtype: np.dtype, count: int) -> Iterator[Any]:
    """`count` records of a fixed size, a block at a time, in one reused buffer."""
    step = math.ceil(BLOCK_BYTES / dtype.itemsize)
    buffer = np.empty(min(step, count), dtype)
    stream.seek(start)
    for first in range(0, count, step):
        yield fill(stream, buffer[: count - first])
