"""NPY: a table of numbers, or records with named fields."""

import math
import tokenize
from collections.abc import Iterator
from typing import IO

import numpy as np

from voxlens.io._names import numbered, plan
from voxlens.io._source import (
    BLOCK_BYTES,
    Block,
    Contents,
    Source,
    cut_off,
    fields,
    fill,
    read_records,
)

MAX_COLUMNS = 1024


class StoredArray:
    """An NPY stream whose header has been read, and accounts for all `size` bytes."""

    def __init__(self, stream: IO[bytes], size: int, what: str = "the array") -> None:
        readers = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
        try:
            version = np.lib.format.read_magic(stream)
            if version[0] not in readers:
                raise ValueError(f"version {version} is not read; give the fields ASCII names")
            shape, column_major, dtype = readers[version[0]](stream)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
            raise ValueError(f"{what} has no whole NPY header: {error}") from error
        if dtype.hasobject:
            raise ValueError(f"{what} holds pickled objects, which are never loaded")
        if dtype.itemsize == 0 or min(shape, default=0) < 0:
            raise ValueError(f"no array has shape {shape} and dtype {dtype}")
        self.stream, self.start, self.shape, self.dtype = stream, stream.tell(), shape, dtype
        self.column_major = column_major and len(shape) > 1
        end = self.start + math.prod(shape) * dtype.itemsize
        if end > size:
            raise cut_off(f"{what}, of shape {shape},", end, size)
        if end < size:
            raise ValueError(f"{what} claims shape {shape}, but {size - end:,} more bytes follow")

    def columns(self, given: list[str] | None) -> tuple[list[str], list[np.dtype]]:
        """The names and dtypes of a table's columns, or of the records' fields."""
        if self.dtype.names:
            if given is not None:
                raise ValueError("columns is given, but the array names its own fields")
            return list(self.dtype.names), [self.dtype[name] for name in self.dtype.names]
        width = self.shape[-1]
        if given is not None and len(given) != width:
            raise ValueError(f"the array has {width} columns, but columns has {len(given)}")
        has_few_rows = 3 in self.shape[:-1] or (len(self.shape) == 2 and 1 < self.shape[0] < 10)
        if given is None and has_few_rows and width > 16:
            raise ValueError(
                f"the array has shape {self.shape}, so each point seems to be a column; save it "
                "with x, y, z along the last axis, or name its columns with columns="
            )
        if given is None and not 3 <= width <= MAX_COLUMNS:
            raise ValueError(
                f"the array has shape {self.shape}; expected a row for each point, "
                "starting with x, y, z"
            )
        return list(given or numbered("xyz", width)), [self.dtype] * width


def read(source: Source) -> Contents:
    array = StoredArray(source.stream, source.size)
    # The axes that count points. A depth camera's (height, width, 3) has two.
    axes = array.shape if array.dtype.names else array.shape[:-1]
    if len(axes) not in (1, 2):
        raise ValueError(f"the array has shape {array.shape}; expected (n, 3) or more columns")
    if array.column_major and len(axes) > 1:
        raise ValueError(f"the array of shape {array.shape} is column-major; save it in C order")
    names, dtypes = array.columns(source.columns)
    rows, targets = math.prod(axes), plan(names, dtypes, source.needs_z)
    if array.dtype.names:
        records = read_records(source.stream, array.start, array.dtype, rows)
        return Contents(rows, targets, map(fields, records))
    if array.column_major:
        return Contents(rows, targets, _by_column(array))
    return source.records(array.start, dtypes, rows, targets)


def _by_column(array: StoredArray) -> Iterator[Block]:
    (rows, width), size = array.shape, array.dtype.itemsize
    step = max(BLOCK_BYTES // (width * size), 1)
    buffer = np.empty((width, min(step, rows)), array.dtype)
    for first in range(0, rows, step):
        for i in range(width):
            array.stream.seek(array.start + (i * rows + first) * size)
            fill(array.stream, buffer[i, : rows - first])
        yield list(buffer[:, : rows - first])
