"""NumPy's NPY: a table of numbers, or records with named fields. Nothing is ever unpickled."""

import math
import tokenize
from collections.abc import Iterator
from typing import IO, NamedTuple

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
    fixed_records,
    read_records,
    record_dtype,
)

MAX_COLUMNS = 1024


class Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype
    start: int


def count(source: Source) -> int:
    return math.prod(_row_shape(read_header(source.stream, source.size)))


def read(source: Source) -> Contents:
    header = read_header(source.stream, source.size)
    rows = math.prod(_row_shape(header))
    if header.column_major and len(_row_shape(header)) > 1:
        raise ValueError(f"the array of shape {header.shape} is column-major; save it in C order")
    if header.dtype.names:
        if source.columns is not None:
            raise ValueError("columns is given, but the array names its own fields")
        names = list(header.dtype.names)
        targets = plan(names, [header.dtype[name] for name in names])
        records = read_records(source.stream, header.start, header.dtype, rows)
        return Contents(rows, targets, map(fields, records))

    names = column_names(source, header.shape)
    targets = plan(names, [header.dtype] * len(names))
    if header.column_major:
        return Contents(rows, targets, _by_column(source, header))
    record = record_dtype([header.dtype] * len(names))
    return fixed_records(source, header.start, record, rows, targets)


def read_header(stream: IO[bytes], size: int) -> Header:
    """The header of an NPY stream, which has to account for all `size` bytes."""
    readers = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
    try:
        version = np.lib.format.read_magic(stream)
        if version[0] not in readers:
            raise ValueError(f"version {version} is not read; give the fields ASCII names")
        shape, column_major, dtype = readers[version[0]](stream)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"not a whole NPY header: {error}") from error
    if dtype.hasobject:
        raise ValueError("the array holds pickled objects, which are never loaded")
    if dtype.itemsize == 0 or min(shape, default=0) < 0:
        raise ValueError(f"no array has shape {shape} and dtype {dtype}")
    start = stream.tell()
    end = start + math.prod(shape) * dtype.itemsize
    if end > size:
        raise cut_off(f"an array of shape {shape}", end, size)
    if end < size:
        raise ValueError(f"the header claims shape {shape}, but {size - end:,} more bytes follow")
    return Header(shape, column_major and len(shape) > 1, dtype, start)


def column_names(source: Source, shape: tuple[int, ...]) -> list[str]:
    width = shape[-1]
    if source.columns is not None:
        if len(source.columns) != width:
            raise ValueError(
                f"the array has {width} columns, but columns has {len(source.columns)}"
            )
        return source.columns
    transposed = len(shape) == 2 and shape[0] == 3 and width > 16
    if transposed or not 3 <= width <= MAX_COLUMNS:
        raise ValueError(
            f"the array has shape {shape}; expected a row for each point, starting with x, y, z"
        )
    return numbered("xyz", width)


def _row_shape(header: Header) -> tuple[int, ...]:
    """The axes that count points. A depth camera's (height, width, 3) has two."""
    shape = header.shape if header.dtype.names else header.shape[:-1]
    if len(shape) not in (1, 2):
        raise ValueError(f"the array has shape {header.shape}; expected (n, 3) or more columns")
    return shape


def _by_column(source: Source, header: Header) -> Iterator[Block]:
    (rows, width), size = header.shape, header.dtype.itemsize
    step = max(BLOCK_BYTES // (width * size), 1)
    buffer = np.empty((width, min(step, rows)), header.dtype)
    for first in range(0, rows, step):
        for i in range(width):
            source.stream.seek(header.start + (i * rows + first) * size)
            fill(source.stream, buffer[i, : rows - first])
        yield list(buffer[:, : rows - first])
