"""From a cloud's attributes to the flat columns that PLY, PCD, CSV and LAS store."""

import math
from collections.abc import Callable, Mapping
from typing import IO, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io._names import PADDING, TRIPLES, normalise, unclashed
from voxlens.io._source import record_dtype, row_slices

SPELLINGS = {group: spellings[0] for group, spellings in TRIPLES.items()}


class Column(NamedTuple):
    name: str
    values: np.ndarray


class Encoded(NamedTuple):
    """A cloud that is ready to be written as a header and then rows of binary records."""

    header: Callable[[int], bytes]  # takes the number of rows in the file
    columns: list[Column]
    record: np.dtype
    losses: list[str]

    def write_rows(self, stream: IO[bytes]) -> None:
        write_records(stream, self.columns, self.record)


def coordinates(cloud: PointCloud) -> list[Column]:
    return [Column(axis, cloud.points[:, i]) for i, axis in enumerate("xyz")]


def flat_columns(
    attributes: Mapping[str, np.ndarray],
    losses: list[str],
    *,
    legal: Callable[[str], str],
    spellings: Mapping[str, tuple[str, ...]] = SPELLINGS,
    reserved: frozenset[str] = frozenset(),
    kinds: str = "biuf",
    keep_rows: bool = False,
    keep_case: bool = False,
) -> list[Column]:
    """Columns with names that the format allows. What is left out or renamed goes in `losses`.

    An (n, k) attribute becomes `name[0]` to `name[k-1]`, unless the format can `keep_rows`.
    """
    storable = {}
    for name, values in attributes.items():
        width = math.prod(values.shape[1:])
        if values.dtype.kind not in kinds or width == 0 or (width > 1 and is_text(values)):
            losses.append(f"attribute {name!r} ({'text' if is_text(values) else values.dtype})")
            continue
        if values.ndim > 2 or (keep_rows and values.shape[1:] == (1,)):
            losses.append(f"the shape {values.shape[1:]} of {name!r} (it is flattened)")
        if values.dtype.kind == "f" and values.dtype.itemsize > 8:
            losses.append(f"the precision of {name!r} (it is rounded to float64)")
            values = values.astype(np.float64)
        storable[name] = values.reshape(len(values), width) if values.ndim > 2 else values

    triples = {name for name in spellings if name in storable and storable[name].shape[1:] == (3,)}
    taken = {"x", "y", "z", PADDING, *reserved, *(c for name in triples for c in spellings[name])}

    def claim(name: str) -> str:
        free = unclashed(name.lower(), taken)
        return name if free == name.lower() else free

    columns: list[Column] = []
    for name, values in storable.items():
        if name in triples:
            columns += map(Column, spellings[name], values.T)
            continue
        stored = claim(legal(name.strip() if keep_case else normalise(name)) or PADDING)
        if stored.lower() != name.lower():
            losses.append(f"the name {name!r} (it becomes {stored!r})")
        if values.ndim == 1 or keep_rows:
            columns.append(Column(stored, values[:, 0] if values.shape[1:] == (1,) else values))
        else:
            columns += (Column(claim(f"{stored}[{i}]"), v) for i, v in enumerate(values.T))
    return columns


def context_losses(cloud: PointCloud, kept: frozenset[str] = frozenset()) -> list[str]:
    """What a format without a CRS or a LAS header leaves behind."""
    losses = ["the CRS"] if cloud.crs else []
    if keys := [key for key in cloud.metadata if key not in kept]:
        losses.append("the LAS header" if "point_format" in keys else f"the metadata {keys}")
    return losses


def unlike_the_first(fault: str) -> ValueError:
    return ValueError(
        f"a later cloud {fault} that the first one decided; write a list of the clouds, which are "
        "then all seen first"
    )


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "UT"


def one_word(name: str) -> str:
    return "_".join(name.replace("\0", " ").split())


def fits(values: np.ndarray, low: float, high: float) -> bool:
    """Whether all the values are whole numbers from `low` to `high`."""
    if values.size == 0:
        return True
    within = low <= values.min().item() and values.max().item() <= high
    return within and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))


def color_range(colors: np.ndarray) -> int | None:
    """The value that stands for full brightness, as far as the values that are not NaN tell."""
    ranges = (1, 255, 65535) if colors.dtype.kind == "f" else (255, 65535)
    low, high = (end.reduce(colors, None, initial=0).item() for end in (np.fmin, np.fmax))
    return next((full for full in ranges if low >= 0 and high <= full), None)


def harmless_shift(points: np.ndarray) -> float:
    """How far rounding may move finite points without a warning, in degrees or in metres."""
    extent = np.ptp(points, axis=0).max() if points.size else 0
    return float(np.clip(1e-5 * extent, 1e-6, 1e-3))


def storage_dtype(values: np.ndarray) -> np.dtype:
    """The little-endian dtype to store. No binary point format has booleans or half floats."""
    widened = {"?": "u1", "e": "f4"}.get(values.dtype.char)
    return np.dtype(widened or values.dtype).newbyteorder("<")


def as_records(
    header: Callable[[int], bytes], columns: list[Column], dtypes: list[np.dtype], losses: list[str]
) -> Encoded:
    record = record_dtype(
        np.dtype((dtype, column.values.shape[1:]))
        for column, dtype in zip(columns, dtypes, strict=True)
    )
    return Encoded(header, columns, record, losses)


def write_records(stream: IO[bytes], columns: list[Column], record: np.dtype) -> None:
    for rows in row_slices(len(columns[0].values), record.itemsize):
        records = np.empty(rows.stop - rows.start, record)
        for field, column in zip(record.names or (), columns, strict=True):
            records[field] = column.values[rows]
        stream.write(records.data)
