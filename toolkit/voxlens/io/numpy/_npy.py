"""NPY: a table of numbers, or records with named fields."""

import math
import tokenize
from collections.abc import Iterator
from typing import IO

import numpy as np

from voxlens.io._names import numbered, plan
from voxlens.io._source import BLOCK_BYTES, Block, Contents, Source, fields, fill, read_records

MAX_COLUMNS = 1024
# What NumPy raises for a damaged header, which it parses as Python.
HEADER_ERRORS = (ValueError, TypeError, ArithmeticError, SyntaxError, tokenize.TokenError)


def read(source: Source) -> Contents:
    """NumPy's memory map gives the layout, but the rows are read from the stream.

    Mapped pages count as the process's memory, which would then follow the file and not a chunk.
    """
    array = _mapped(source)
    # The axes that count points. A depth camera's (height, width, 3) has two.
    axes = array.shape if array.dtype.names else array.shape[:-1]
    if len(axes) not in (1, 2):
        raise ValueError(f"the array has shape {array.shape}; expected (n, 3) or more columns")
    is_column_major = not array.flags.c_contiguous
    if is_column_major and len(axes) > 1:
        raise ValueError(f"the array of shape {array.shape} is column-major; save it in C order")
    names, dtypes = columns_of(array.shape, array.dtype, source.columns)
    rows, targets = math.prod(axes), plan(names, dtypes, source.needs_z)
    if array.dtype.names:
        records = read_records(source.stream, array.offset, array.dtype, rows)
        return Contents(rows, targets, map(fields, records))
    if is_column_major:
        return Contents(rows, targets, _by_column(source.stream, array))
    return source.records(array.offset, dtypes, rows, targets)


def columns_of(
    shape: tuple[int, ...], dtype: np.dtype, given: list[str] | None
) -> tuple[list[str], list[np.dtype]]:
    """The names and dtypes of a table's columns, or of the records' fields."""
    if dtype.names:
        if given is not None:
            raise ValueError("columns is given, but the array names its own fields")
        return list(dtype.names), [dtype[name] for name in dtype.names]
    width = shape[-1]
    if given is not None and len(given) != width:
        raise ValueError(f"the array has {width} columns, but columns has {len(given)}")
    has_few_rows = 3 in shape[:-1] or (len(shape) == 2 and 1 < shape[0] < 10)
    if given is None and has_few_rows and width > 16:
        raise ValueError(
            f"the array has shape {shape}, so each point seems to be a column; save it "
            "with x, y, z along the last axis, or name its columns with columns="
        )
    if given is None and not 3 <= width <= MAX_COLUMNS:
        raise ValueError(
            f"the array has shape {shape}; expected a row for each point, starting with x, y, z"
        )
    return list(given or numbered("xyz", width)), [dtype] * width


def _mapped(source: Source) -> np.memmap:
    try:
        # This is np.load(mmap_mode="r"), without its attempts at other formats.
        with np.errstate(over="raise"):
            array = np.lib.format.open_memmap(source.stream.name, mode="r")
    except HEADER_ERRORS as error:
        raise ValueError(
            f"the file is cut off, is not NPY, or holds pickled objects, which are never loaded "
            f"({error})"
        ) from error
    if array.itemsize == 0:
        raise ValueError(f"no array has shape {array.shape} and dtype {array.dtype}")
    if surplus := source.size - array.offset - array.nbytes:
        raise ValueError(f"the array claims shape {array.shape}, but {surplus:,} more bytes follow")
    return array


def _by_column(stream: IO[bytes], array: np.memmap) -> Iterator[Block]:
    rows, width = array.shape
    step = max(BLOCK_BYTES // (width * array.itemsize), 1)
    buffer = np.empty((width, min(step, rows)), array.dtype)
    for first in range(0, rows, step):
        for column in range(width):
            stream.seek(array.offset + (column * rows + first) * array.itemsize)
            fill(stream, buffer[column, : rows - first])
        yield list(buffer[:, : rows - first])
