"""Some points of a survey, each with the tile and row that it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, concatenated

_ROW_BITS = 32


class Part(NamedTuple):
    """A point's id holds its tile's number and its row there, so ids sort in the survey's order."""

    ids: np.ndarray
    cloud: PointCloud

    @classmethod
    def of_tile(cls, number: int, cloud: PointCloud, first_row: int = 0) -> "Part":
        return cls(first_id(number) + first_row + np.arange(len(cloud)), cloud)

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        return cls(np.concatenate([p.ids for p in parts]), concatenated([p.cloud for p in parts]))

    @property
    def tiles(self) -> np.ndarray:
        return self.ids >> _ROW_BITS

    @property
    def rows(self) -> np.ndarray:
        return self.ids & (2**_ROW_BITS - 1)

    def take(self, rows: Any) -> "Part":
        return Part(self.ids[rows], self.cloud[rows])

    def in_order(self) -> "Part":
        """Sorted by id, with each point once."""
        if (self.ids[1:] > self.ids[:-1]).all():
            return self
        return self.take(np.unique(self.ids, return_index=True)[1])

    def as_arrays(self) -> list[np.ndarray]:
        """What a scratch file holds of it."""
        attributes = {name: _fixed_width(values) for name, values in self.cloud.attributes.items()}
        return [self.cloud.points, self.ids, np.array(list(attributes), str), *attributes.values()]

    @classmethod
    def of_arrays(cls, arrays: Sequence[np.ndarray]) -> "Part":
        """The inverse of `as_arrays`. Of mapped arrays, only the rows that are used are read."""
        points, ids, names, *values = arrays
        return cls(ids, PointCloud(points, dict(zip(names.tolist(), values, strict=True))))


def first_id(tile: int) -> int:
    return tile << _ROW_BITS


def among(own: Part, number: int, borrowed: Part) -> tuple[Part, slice]:
    """Tile `number` among its sorted borrowed points, and its own rows there."""
    start = int(np.searchsorted(borrowed.ids, first_id(number)))
    rows = slice(start, start + len(own.ids))
    if not len(borrowed.ids):
        return own, rows
    return Part.joined([borrowed.take(slice(start)), own, borrowed.take(slice(start, None))]), rows


def _fixed_width(values: np.ndarray) -> np.ndarray:
    """Text of any length lives outside its array, so it has to be converted to be saved."""
    if values.dtype.kind != "T":
        return values
    return values.astype(f"U{np.strings.str_len(values).max(initial=1)}")
