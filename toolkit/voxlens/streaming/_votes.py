"""Counting labels, for the mode.

Most voxels hold one label, and a LAS point has ten of them. So a voxel's row keeps the first value
that it saw, and only values that differ from it are counted, in a table of their own. The first
value's count is then the voxel's count less theirs, and agreement costs no memory.
"""

import math
from typing import NamedTuple

import numpy as np

from voxlens.runtime import Call
from voxlens.streaming._batch_keys import distinct_keys
from voxlens.streaming._tally import Commit, Tally
from voxlens.voxels import is_numeric


class Dissent(NamedTuple):
    """In voxel `rows[i]`, `counts[i]` points had `values[i]` at flat position `places[i]`."""

    rows: np.ndarray
    places: np.ndarray
    values: np.ndarray
    counts: np.ndarray

    def subset(self, chosen: np.ndarray) -> "Dissent":
        return Dissent(*(array[chosen] for array in self))

    def cells(self, width: int) -> np.ndarray:
        return self.rows if width == 1 else self.rows * np.int64(width) + self.places


class Votes:
    """The dissent in one attribute: a count for each distinct (cell, value)."""

    def __init__(self, call: Call, example: np.ndarray) -> None:
        self._width = _width(example)
        self._codes: dict[bytes, int] = {}
        columns = {"count": ("sum", np.empty(0, np.int64)), "value": ("first", example.ravel())}
        # An ordinary label fits one word with its voxel's row.
        self._is_packed = self._width == 1 and is_numeric(example) and example.itemsize <= 4
        self._tally = Tally(call, 1 if self._is_packed else 2, columns)

    def stage(
        self,
        call: Call,
        rows: np.ndarray,
        firsts: np.ndarray,
        values: np.ndarray,
        counts: np.ndarray | None,
        dissent: Dissent | None,
    ) -> list[Commit]:
        """Row i of a batch lands on voxel `rows[i]`, whose first value is `firsts[i]`.

        It stands for one point, or for `counts[i]` of which `dissent` had other values.
        """
        firsts, values = firsts.ravel(), values.ravel()
        cells = np.flatnonzero(_differ(values, firsts))
        weights = None
        values = values[cells]
        if counts is not None and dissent is not None:
            weights = _agreeing(counts, dissent, self._width)[cells]
            dissent = dissent.subset(_differ(dissent.values, firsts[dissent.cells(self._width)]))
            cells = np.concatenate([cells, dissent.cells(self._width)])
            values = np.concatenate([values, dissent.values])
            weights = np.concatenate([weights, dissent.counts])
        if not len(cells):
            return []
        keys = np.empty((len(cells), 1 if self._is_packed else 2), np.int64)
        if self._is_packed:
            keys[:, 0] = self._code(values) << 32 | rows[cells]
        else:
            keys[:, 0] = rows[cells // self._width] * np.int64(self._width) + cells % self._width
            keys[:, 1] = self._code(values)
        batch = {"count": weights, "value": values}
        return self._tally.stage(call, distinct_keys(call, keys), batch)

    def export(self, call: Call) -> Dissent:
        if self._is_packed:
            rows = self._tally.keys(call)[:, 0].astype(np.int32)  # the low half
            places = np.zeros(len(rows), np.int32)
        else:
            cells = np.divmod(self._tally.keys(call)[:, 0], max(self._width, 1))
            rows, places = (each.astype(np.int32) for each in cells)
        values, counts = self._tally.column(call, "value"), self._tally.column(call, "count")
        dissent = Dissent(rows, places, values, counts)
        # A batch that failed after it was staged leaves its keys behind, uncounted.
        return dissent if counts.all() else dissent.subset(counts > 0)

    def _code(self, values: np.ndarray) -> np.ndarray:
        """Integers that are equal where the values are. Both zeros are one value, as are NaNs."""
        if values.dtype.kind == "f":
            values = np.where(np.isnan(values), np.nan, values + 0)
            return values.view(f"i{values.itemsize}").astype(np.int64)
        if is_numeric(values):
            return values.astype(np.int64)
        distinct, inverse = np.unique(values, return_inverse=True)
        codes = [self._codes.setdefault(each.tobytes(), len(self._codes)) for each in distinct]
        return np.array(codes)[inverse]


def elected(firsts: np.ndarray, counts: np.ndarray, dissent: Dissent, reduction: str) -> np.ndarray:
    """The commonest value in each cell and, of several, the least. Or its `"min"` or `"max"`."""
    if not len(dissent.rows):
        return firsts
    cells, values = dissent.cells(_width(firsts)), dissent.values
    result = firsts.astype(np.result_type(firsts, values)).ravel()
    if reduction == "mode":
        own = _agreeing(counts, dissent, _width(firsts))
        most = own.copy()
        np.maximum.at(most, cells, dissent.counts)
        leading = dissent.counts == most[cells]
        cells, values = cells[leading], values[leading]
        beaten = own[cells] < most[cells]
        result[cells[beaten]] = values[beaten]
    # Ranks stand in for values that have no minimum.at, and put NaN last as index_reduce does.
    distinct, ranks = np.unique(np.concatenate([result[cells], values]), return_inverse=True)
    best = np.empty(len(result), np.intp)
    best[cells] = ranks[: len(cells)]
    (np.maximum if reduction == "max" else np.minimum).at(best, cells, ranks[len(cells) :])
    result[cells] = distinct[best[cells]]
    return result.reshape(firsts.shape)


def _agreeing(counts: np.ndarray, dissent: Dissent, width: int) -> np.ndarray:
    """For each cell, how many points had its first value."""
    agreeing = np.repeat(counts, width)
    np.subtract.at(agreeing, dissent.cells(width), dissent.counts)
    return agreeing


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind in "fmM":
        return (first != second) & ~(np.isnan(first) & np.isnan(second))
    return first != second


def _width(values: np.ndarray) -> int:
    return math.prod(values.shape[1:])
