"""Writes binary little-endian PLY."""

from typing import IO

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import _columns
from voxlens.io._ply_elements import TYPE_NAMES


def write(stream: IO[bytes], cloud: PointCloud, suffix: str) -> list[str]:
    losses = _columns.context_losses(cloud)
    columns = _columns.coordinates(cloud)
    columns += _columns.flat_columns(cloud.attributes, losses, legal=_columns.one_word)
    dtypes = [_dtype(column, losses) for column in columns]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    for column, dtype in zip(columns, dtypes, strict=True):
        lines.append(f"property {TYPE_NAMES[dtype.str[1:]]} {column.name}")
    stream.write("\n".join([*lines, "end_header\n"]).encode())
    _columns.write_records(stream, columns, dtypes)
    return losses


def _dtype(column: _columns.Column, losses: list[str]) -> np.dtype:
    """PLY has no 64-bit integers, so they take the first type that holds their values."""
    dtype = _columns.storage_dtype(column.values)
    if dtype.str[1:] in TYPE_NAMES:
        return dtype
    for narrower in (np.dtype("<i4"), np.dtype("<u4")):
        if _columns.fits(column.values, np.iinfo(narrower).min, np.iinfo(narrower).max):
            return narrower
    exact = _columns.fits(column.values, -(2**53), 2**53)
    losses.append(
        f"the 64-bit integers of {column.name!r} (they become "
        f"{'doubles of equal value' if exact else 'rounded doubles'})"
    )
    return np.dtype("<f8")
