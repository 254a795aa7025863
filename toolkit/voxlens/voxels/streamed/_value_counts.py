"""Counting labels, for the mode.

A LAS point has ten labels, and in most voxels the points agree on each. So a voxel's row keeps the
first value that it saw, and only the values that differ from it are counted, in a table of their
own. The count of the first value is the voxel's count minus theirs, so agreement costs no memory.

Missing values are counted in the same way: the label is "is missing", and its first value is False.

An attribute may have several numbers for each point, which are counted apart. `width` says how
many, a *place* is one of them, and a *cell* is one place of one voxel: `row * width + place`.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from voxlens.cloud import is_missing
from voxlens.hashing import Commit
from voxlens.reduce import index_reduce
from voxlens.runtime import Call
from voxlens.voxels._reduction import Reduction, is_numeric, pool_any
from voxlens.voxels.streamed._batch_keys import distinct_keys
from voxlens.voxels.streamed._totals import COUNTS, Column, RunningTotals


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
    """Counts the values of one attribute that differ from their cell's first value."""

    def __init__(self, call: Call, example: np.ndarray) -> None:
        self._width = _width(example)
        self._codes: dict[bytes, int] = {}
        columns = {"count": COUNTS, "value": Column("first", example.dtype)}
        # A key is (cell, code of the value). For an ordinary label, both are packed into one int64,
        # with the code in its high half and the voxel's row in its low half.
        self._is_packed = self._width == 1 and is_numeric(example) and example.itemsize <= 4
        self._totals = RunningTotals(call, 1 if self._is_packed else 2, columns)

    def prepare(
        self,
        call: Call,
        rows: np.ndarray,
        firsts: np.ndarray,
        values: np.ndarray,
        counts: np.ndarray | None,
        others: OtherValues | None,
    ) -> list[Commit]:
        """Return the commits that count a batch.

        Row i of the batch has `values[i]`, and belongs to the voxel `rows[i]`, whose first value is
        `firsts[i]`. Without `counts`, that row is one point. Otherwise it is a voxel of another
        table with `counts[i]` points, and `others` lists those of them that had another value.
        """
        firsts, values = firsts.ravel(), values.ravel()
        cells = np.flatnonzero(_differ(values, firsts))
        weights = None
        values = values[cells]
        if counts is not None and others is not None:
            weights = counts_of_first_values(counts, others, self._width)[cells]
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
        return self._totals.prepare(call, distinct_keys(call, keys), batch)

    def export(self, call: Call) -> OtherValues:
        keys = self._totals.read_keys(call)
        if self._is_packed:
            rows = keys[:, 0].astype(np.int32)  # the low half
            places = np.zeros(len(rows), np.int32)
        else:
            cells = np.divmod(keys[:, 0], max(self._width, 1))
            rows, places = (each.astype(np.int32) for each in cells)
        values = self._totals.read_column(call, "value")
        counts = self._totals.read_column(call, "count")
        others = OtherValues(rows, places, values, counts)
        # A batch that failed after `prepare` has left its keys behind, with counts of zero.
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
    if how == "mode" and len(contested):
        # The kernel for the mode takes no weights. So the votes are compared here, and the kernel
        # only breaks the ties between the values with the most votes.
        votes = np.concatenate(
            [counts_of_first_values(counts, others, width)[contested], others.counts]
        )
        if reduction.may_be_missing:
            no_data = reduction.no_data
            no_data = None if no_data is None else no_data.ravel()[contested[groups] % width]
            votes[is_missing(values, no_data)] = 0
        leading = votes == index_reduce(votes, groups, reduce="max", device="host")[groups]
        groups, values = groups[leading], values[leading]
    chosen[contested] = pool_any(partial(index_reduce, index=groups, device="host"), values, how)
    return chosen.reshape(firsts.shape)


def counts_of_first_values(counts: np.ndarray, others: OtherValues, width: int) -> np.ndarray:
    """For each cell, how many points had its first value. `counts` are the voxels' points."""
    left = np.repeat(counts, width)
    np.subtract.at(left, others.cells(width), others.counts)
    return left


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Like `first != second`, but NaN equals NaN, and NaT equals NaT."""
    if first.dtype.kind in "fmM":
        return (first != second) & ~(np.isnan(first) & np.isnan(second))
    return first != second


def _width(values: np.ndarray) -> int:
    return math.prod(values.shape[1:])
