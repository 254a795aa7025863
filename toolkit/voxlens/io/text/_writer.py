"""Writes CSV that reads back to the same values and is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxlens.cloud import PointCloud
from voxlens.io import _columns
from voxlens.io._source import row_slices
from voxlens.io.text._cells import FORMULA, escape

BLOCK_BYTES = 1 << 22


def write(stream: IO[bytes], first: PointCloud, rest: Iterable[PointCloud]) -> list[str]:
    """Returns what CSV cannot hold. The header has no count, so rows go straight to the file."""
    losses = _columns.context_losses(first)
    header = ",".join(_quoted(escape(name)) for name, _ in _columns_of(first[:0], [])) + "\n"
    # Without a byte-order mark, Excel takes the file to be in the system's legacy encoding.
    stream.write(header.encode("ascii" if header.isascii() else "utf-8-sig"))
    for cloud in chain([first], rest):
        _write_rows(stream, _columns_of(cloud, losses))
    return losses


def _columns_of(cloud: PointCloud, losses: list[str]) -> list[_columns.Column]:
    attributes = _columns.flat_columns(cloud.attributes, losses, legal=_one_line, kinds="biufUT")
    return _columns.coordinates(cloud) + attributes


def _write_rows(stream: IO[bytes], columns: list[_columns.Column]) -> None:
    row_bytes = sum(max(column.values.itemsize, 20) for column in columns)
    for rows in row_slices(len(columns[0].values), row_bytes, BLOCK_BYTES):
        cells = [_cells(column.values[rows]) for column in columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        stream.write(text[0].as_buffer())
        stream.write(b"\n")


def _one_line(name: str) -> str:
    return " ".join(name.replace("\0", " ").replace("\t", " ").splitlines())


def _quoted(name: str) -> str:
    # Where lists are separated by semicolons, a spreadsheet starts a new cell at one.
    return '"{}"'.format(name.replace('"', '""')) if re.search('[",;|]', name) else name


def _cells(values: np.ndarray) -> pa.Array:
    if _columns.is_text(values):
        text = pc.replace_substring_regex(pa.array(values.tolist()), f"^('*{FORMULA})", r"'\1")
        return pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    if values.dtype.kind != "f":
        integers = values.astype(np.uint64 if values.dtype.kind == "u" else np.int64)
        return pa.array(integers).cast(pa.string())
    # Text is read as float64, so float32 is written with the digits that give the same number.
    values = values.astype(np.float64)
    text = pa.array(values).cast(pa.string())
    if not (values == np.rint(values)).any():
        return text
    # A column of "1" and "2" would come back as integers.
    return pc.replace_substring_regex(text, r"^(-?[0-9]+)$", r"\1.0")
