"""Rows grouped by destination. One grouping serves every deterministic reduction."""

from typing import Any, cast

import numpy as np

from voxlens.reduce._reductions import quantile_of, result_dtype, working_dtype
from voxlens.runtime import MOST_ROWS, Array, Batch, Call, kernels
from voxlens.runtime.kernels import (
    Destination,
    Groups,
    HashKind,
    KeyFormat,
    Pairs,
    Reduction,
    Source,
)

# Kernels read a source with a null address as all ones.
_ONES = Array(0, (), np.dtype(np.int32), None)
# A GPU tries a counting sort for at least so many rows, in groups of at most this mean size.
_LEAST_COUNTED, _COUNTED_GROUP = 2**20, 8
_MANY_CLOUDS = 4096


def as_real(array: Array) -> Array:
    """View complex numbers as pairs of reals, in a new last axis."""
    if array.dtype.kind != "c":
        return array
    return array.view((*array.shape, 2), f"f{array.dtype.itemsize // 2}")


def source_of(values: Array, weights: Array | None = None) -> Source:
    """Describe the rows to reduce. With (n, k) weights, each of the n rows is used k times."""
    if weights is None:
        return Source(values, len(values), values.columns, None, 1)
    return Source(values, weights.size, values.columns, weights, weights.shape[-1])


def number_distinct(call: Call, keys: Array) -> tuple[Array, Array]:
    """Number the distinct keys in order of first appearance.

    Return each key's number, and the position at which each number first appears.
    """
    count = len(keys)
    numbers, firsts = call.fill(call.empty((count,), np.int32), -1), call.empty((count,), np.int32)
    batch = KeyFormat(keys.columns, keys.dtype.itemsize, HashKind.DEFAULT), keys, count, count
    distinct = call.run(kernels.number_distinct, *batch, numbers, firsts)
    return numbers, firsts.rows(0, distinct)


def takes_extremes(values: Array, reduction: str) -> bool:
    """Whether the kernel for minima and maxima applies, which needs no sort and no extra memory."""
    return reduction in ("min", "max") and values.columns == 1


class Grouping:
    """The rows that `index` sends to each of `size` groups.

    The indices must already be known to lie in the half-open range `span`. With `in_order`, each
    group's rows are combined strictly in order, and a negative index skips its row.
    """

    def __init__(
        self, index: Array, size: int, span: tuple[int, int] | None = None, in_order: bool = False
    ) -> None:
        self.index, self.size = index, size
        self._span = span or (0, size)
        self._in_order = in_order
        # Filled with setdefault, so that no thread frees what another has begun to use.
        self._cache: dict[str, Any] = {}

    @classmethod
    def of_batch(cls, call: Call, batch: Batch) -> "Grouping":
        """Make each cloud a group. Its rows are adjacent, so a GPU need not sort them."""
        # On a CPU, many short clouds give every thread its share without cutting any of them.
        in_order = batch.longest * _MANY_CLOUDS <= batch.rows
        grouping = cls(call.empty((batch.rows,), np.int32), batch.clouds, in_order=in_order)
        call.run(kernels.number_clouds, batch, grouping.index)
        if call.gpu_schedule and isinstance(batch.starts, Array):
            starts = call.take(batch.starts, np.int32)
            groups = Groups(call.iota(batch.rows), grouping.index, starts, batch.clouds)
            grouping._cache["groups"] = groups
        elif batch.sizes is not None:
            grouping._cache["counts"] = call.constant(batch.sizes.astype(np.int32))
        return grouping

    def counts(self, call: Call) -> Array:
        if "counts" not in self._cache:
            counts = call.empty((self.size,), np.int32)
            if call.gpu_schedule:
                call.run(kernels.group_sizes, self._groups(call), self.size, counts)
            else:
                ones = Source(_ONES, self.index.size, 1, None, 1)
                self._run(call, Reduction.ADD, call.fill(counts, 0), ones, replace=False)
            if call.capturing:
                return counts
            self._cache.setdefault("counts", counts)
        return self._cache["counts"]

    def combine(
        self, call: Call, out: Array, values: Array, reduction: str, weights: Array | None = None
    ) -> None:
        """Reduce `values` into what `out` already holds. Both must have one working dtype."""
        source = source_of(as_real(values), weights)
        self._run(call, Reduction[reduction.upper()], as_real(out), source, replace=False)

    def reduce(
        self, call: Call, values: Array, reduction: str, fill: Any = None, *, result: bool = False
    ) -> Array:
        """Return a new array with a row for each group. `fill` may be None if no group is empty."""
        dtype = result_dtype(values.dtype, reduction)
        if reduction == "first":
            firsts = self.reduce(call, call.iota(self.index.size), "min", -1)
            return call.gather(call.take(values), firsts, fill or 0, result=result)
        if reduction in ("argmin", "argmax"):
            values = call.take(values)
            best = self.reduce(call, values, reduction.removeprefix("arg"))
            return self.positions_of(call, values, best, result=result)
        allocate = call.result if result else call.empty
        shape = (self.size, *values.shape[1:])
        if reduction == "count":
            counts = self.reduce(
                call, call.fill(call.empty(self.index.shape, dtype), 1), "sum", fill
            )
            # Strides of 0 repeat each group's count in all of its columns.
            alike = (counts.dtype.itemsize, *[0] * (len(shape) - 1))
            return call.write(allocate(shape, dtype), counts.view(shape, strides=alike))
        working = dtype if reduction == "mode" else working_dtype(dtype)
        if reduction == "mean" and values.dtype.kind in "biu" and values.dtype.itemsize < 8:
            reduction = "mean_of_integers"
        out = (allocate if working == dtype else call.empty)(shape, working)
        values = call.take(values, working)
        if takes_extremes(values, reduction):
            empty = int.from_bytes(
                np.array(0 if fill is None else fill, working).tobytes(), "little"
            )
            given = out, self.size, self.index, source_of(values)
            call.run(kernels.reduce_to_extremes, reduction == "max", *given, empty)
        else:
            if fill is not None:
                call.fill(out, fill)
            self._reduce_into(call, out, values, reduction)
        return out if working == dtype else call.convert(allocate(shape, dtype), out)

    def positions_of(
        self, call: Call, values: Array, best: Array, *, result: bool = False
    ) -> Array:
        """For each cell of `best`, return the first row of its group that has that value."""
        positions = call.empty(values.shape, np.int32)
        call.run(kernels.best_positions, self.index, source_of(values), best, positions)
        return self.reduce(call, positions, "min", -1, result=result)

    def members(self, call: Call) -> tuple[Array, Array]:
        """Return the rows sorted by group, and where each group starts among them.

        Skipped rows come last. No group may be empty.
        """
        groups = self._groups(call) if call.gpu_schedule else self._sorted(call)
        return cast(Array, groups.order), cast(Array, groups.starts).rows(0, self.size + 1)

    def _reduce_into(self, call: Call, out: Array, values: Array, reduction: str) -> None:
        source, to = source_of(as_real(values)), Destination(out, self.size, True, None)
        if reduction == "mode":
            call.run(kernels.reduce_to_mode, to, self.index, source)
        elif reduction == "std":
            pairs = call.empty((*values.shape, 2), values.dtype)
            call.run(
                kernels.deviations, self.index, source, self.reduce(call, values, "mean"), pairs
            )
            means = self.reduce(call, pairs, "mean")
            call.run(kernels.spreads, means, self.size, self.counts(call), out.columns, out)
        elif (share := quantile_of(reduction)) is not None:
            call.run(kernels.reduce_to_quantile, to, self.index, source, *share.as_integer_ratio())
        else:
            self._run(call, Reduction[reduction.upper()], as_real(out), source, replace=True)

    def _run(self, call: Call, how: Reduction, out: Array, source: Source, replace: bool) -> None:
        if call.gpu_schedule:
            to = Destination(out, self.size, replace, None)
            call.run(kernels.reduce_groups, how, to, self._groups(call), source)
        else:
            to = Destination(out, self.size, replace, self.counts(call) if replace else None)
            index, (low, high) = self.index, self._span
            call.run(kernels.reduce_by_ranges, how, to, index, low, high, source, self._in_order)

    def _groups(self, call: Call) -> Groups:
        if "groups" not in self._cache:
            if call.capturing:  # not cached: a graph computes nothing until it is replayed
                return self._sorted(call)
            self._cache.setdefault("groups", self._sorted(call))
        return self._cache["groups"]

    def _is_worth_counting(self, call: Call) -> bool:
        """Whether the groups are likely to be small, and the rows enough to pay for a wait."""
        count = self.index.size
        is_dense = self.size <= count <= _COUNTED_GROUP * self.size
        return is_dense and count >= _LEAST_COUNTED and call.gpu_schedule and not call.capturing

    def _sorted(self, call: Call) -> Groups:
        count = self.index.size
        if count > MOST_ROWS:
            raise ValueError(f"there are {count} indices; at most {MOST_ROWS} are supported")
        most = self.size if call.capturing else min(count, self.size)
        rows, starts = call.empty((count,), np.int32), call.empty((most + 2,), np.int32)
        if self._is_worth_counting(call) and call.run(
            kernels.group_by_counting, self.index, count, self.size, rows, starts
        ):
            return Groups(rows, None, starts, self.size)
        others = [call.empty((count,), np.int32) for _ in range(3)]
        pairs, spare = Pairs(others[0], rows), Pairs(*others[1:])
        found, moved = call.run(
            kernels.group_by_index, self.index, count, self.size, pairs, spare, starts
        )
        destinations, order = spare if moved else pairs
        return Groups(order, destinations, starts, found)
