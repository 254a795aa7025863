"""Counting labels, for the mode.

Most voxels hold one label, and a LAS point has ten of them. So a voxel's row keeps the first value
that it saw, and only values that differ from it are counted, in a table of their own. The first
value's count is then the voxel's count less theirs, and agreement costs no memory.

Missing values are counted in the same way, as the exceptions to a mask that is False.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from voxlens.cloud import is_missing
from voxlens.reduce import index_reduce
from voxlens.runtime import Call
from voxlens.voxels._reduction import Reduction, is_numeric, pool_any
from voxlens.voxels.streamed._batch_keys import distinct_keys
from voxlens.voxels.streamed._totals import Commit, RunningTotals


class OtherValues(NamedTuple):
    """In voxel `rows[i]`, `counts[i]` points had `values[i]` at flat position `places[i]`."""

    rows: np.ndarray
    places: np.ndarray
    values: np.ndarray
    counts: np.ndarray

    def subset(self, chosen: np.ndarray) -> "OtherValues":
        return OtherValues(*(array[chosen] for array in self))

    def cells(self, width: int) -> np.ndarray:
        return self.rows if width == 1 else self.rows * np.int64(width) + self.places


class ValueCounts:
    """The other values of one attribute: a count for each distinct (cell, value)."""

    def __init__(self, call: Call, example: np.ndarray) -> None:
        self._width = _width(example)
        self._codes: dict[bytes, int] = {}
        columns = {"count": ("sum", np.empty(0, np.int64)), "value": ("first", example.ravel())}
        # An ordinary label fits one word with its voxel's row.
        self._is_packed = self._width == 1 and is_numeric(example) and example.itemsize <= 4
        self._totals = RunningTotals(call, 1 if self._is_packed else 2, columns)

    def stage(
        self,
        call: Call,
        rows: np.ndarray,
        firsts: np.ndarray,
        values: np.ndarray,
        counts: np.ndarray | None,
        others: OtherValues | None,
    ) -> list[Commit]:
        """Row i of a batch lands on voxel `rows[i]`, whose first value is `firsts[i]`.

        It stands for one point, or for `counts[i]` of which some had `others`.
        """
        firsts, values = firsts.ravel(), values.ravel()
        cells = np.flatnonzero(_differ(values, firsts))
        weights = None
        values = values[cells]
        if counts is not None and others is not None:
            weights = agreeing(counts, others, self._width)[cells]
            others = others.subset(_differ(others.values, firsts[others.cells(self._width)]))
            cells = np.concatenate([cells, others.cells(self._width)])
            values = np.concatenate([values, others.values])
            weights = np.concatenate([weights, others.counts])
        if not len(cells):
            return []
        keys = np.empty((len(cells), 1 if self._is_packed else 2), np.int64)
        if self._is_packed:
            keys[:, 0] = self._code(values) << 32 | rows[cells]
        else:
            keys[:, 0] = rows[cells // self._width] * np.int64(self._width) + cells % self._width
            keys[:, 1] = self._code(values)
        batch = {"count": weights, "value": values}
        return self._totals.stage(call, distinct_keys(call, keys), batch)

    def export(self, call: Call) -> OtherValues:
        if self._is_packed:
            rows = self._totals.keys(call)[:, 0].astype(np.int32)  # the low half
            places = np.zeros(len(rows), np.int32)
        else:
            cells = np.divmod(self._totals.keys(call)[:, 0], max(self._width, 1))
            rows, places = (each.astype(np.int32) for each in cells)
        values, counts = self._totals.column(call, "value"), self._totals.column(call, "count")
        others = OtherValues(rows, places, values, counts)
        # A batch that failed after it was staged leaves its keys behind, uncounted.
        return others if counts.all() else others.subset(counts > 0)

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


def chosen_values(
    firsts: np.ndarray, counts: np.ndarray, others: OtherValues, reduction: Reduction
) -> np.ndarray:
    """The `"mode"`, `"min"` or `"max"` of all that each cell has seen."""
    how, width = reduction.how, _width(firsts)
    chosen = firsts.astype(np.result_type(firsts, others.values)).ravel()
    contested, groups = np.unique(others.cells(width), return_inverse=True)
    groups = np.concatenate([np.arange(len(contested)), groups])
    values = np.concatenate([chosen[contested], others.values])
    if how == "mode" and len(contested):  # the kernel counts rows, so it gets the leaders alone
        votes = np.concatenate([agreeing(counts, others, width)[contested], others.counts])
        if reduction.may_be_missing:
            no_data = reduction.no_data
            no_data = None if no_data is None else no_data.ravel()[contested[groups] % width]
            votes[is_missing(values, no_data)] = 0
        leading = votes == index_reduce(votes, groups, reduce="max", device="host")[groups]
        groups, values = groups[leading], values[leading]
    chosen[contested] = pool_any(partial(index_reduce, index=groups, device="host"), values, how)
    return chosen.reshape(firsts.shape)


def agreeing(counts: np.ndarray, others: OtherValues, width: int) -> np.ndarray:
    """For each cell, how many points had its first value."""
    left = np.repeat(counts, width)
    np.subtract.at(left, others.cells(width), others.counts)
    return left


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind in "fmM":
        return (first != second) & ~(np.isnan(first) & np.isnan(second))
    return first != second


def _width(values: np.ndarray) -> int:
    return math.prod(values.shape[1:])
