"""Rows grouped by destination. One grouping serves every deterministic reduction."""

from typing import Any

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Call, kernels
from voxlens.runtime.kernels import (
    Destination,
    Groups,
    HashKind,
    KeyFormat,
    Pairs,
    Reduction,
    Source,
)

REDUCTIONS = ("sum", "mean", "min", "max", "first", "mode")
_ONES = Array(0, (), np.dtype(np.int32), None)  # a source without an address


def result_dtype(dtype: np.dtype, reduction: str) -> np.dtype:
    if dtype.kind == "c" and reduction in ("min", "max", "mode"):
        raise TypeError(f"reduce={reduction!r} needs ordered values, but they are {dtype}")
    if dtype.kind in "biu" and reduction in ("sum", "mean"):
        return np.dtype(np.int64 if reduction == "sum" else np.float64)
    return dtype


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest dtype that holds `dtype` and has kernels."""
    if dtype.itemsize < 4:
        return np.dtype(np.float32 if dtype.kind == "f" else np.int32)
    return np.dtype(np.int64) if dtype == np.uint32 else dtype


def as_real(array: Array) -> Array:
    if array.dtype.kind != "c":
        return array
    return array.view((*array.shape, 2), f"f{array.dtype.itemsize // 2}")


def source_of(values: Array, weights: Array | None = None) -> Source:
    """With (n, k) weights, each of the n rows of values is a source k times."""
    if weights is None:
        return Source(values, len(values), values.columns, None, 1)
    return Source(values, weights.size, values.columns, weights, weights.shape[-1])


def number_distinct(call: Call, keys: Array) -> tuple[Array, Array]:
    """Each key's number, in order of first appearance, and each number's first position."""
    count = len(keys)
    numbers, firsts = call.fill(call.empty((count,), np.int32), -1), call.empty((count,), np.int32)
    batch = KeyFormat(keys.columns, keys.dtype.itemsize, HashKind.DEFAULT), keys, count, count
    distinct = call.run(kernels.number_distinct, *batch, numbers, firsts)
    return numbers, firsts.rows(0, distinct)


class Grouping:
    """`index` was checked to lie in `span`. It may be negative, for no group, if `in_order`."""

    def __init__(
        self, index: Array, size: int, span: tuple[int, int] | None = None, in_order: bool = False
    ) -> None:
        self.index, self.size = index, size
        self._span = span or (0, size)
        self._in_order = in_order
        # Filled with setdefault, so that no thread frees what another has begun to use.
        self._cache: dict[str, Any] = {}

    def counts(self, call: Call) -> Array:
        if "counts" not in self._cache:
            counts = call.empty((self.size,), np.int32)
            if call.gpu_schedule:
                call.run(kernels.group_sizes, self._groups(call), self.size, counts)
            else:
                ones = Source(_ONES, self.index.size, 1, None, 1)
                self._run(call, Reduction.ADD, call.fill(counts, 0), ones, replace=False)
            self._cache.setdefault("counts", counts)
        return self._cache["counts"]

    def combine(
        self, call: Call, out: Array, values: Array, reduction: str, weights: Array | None = None
    ) -> None:
        """Into what `out` holds. Both are of one working dtype."""
        source = source_of(as_real(values), weights)
        self._run(call, Reduction[reduction.upper()], as_real(out), source, replace=False)

    def reduce(
        self, call: Call, values: Array, reduction: str, fill: Any = None, *, result: bool = False
    ) -> Array:
        """A new array. `fill` may be None where no group is empty."""
        dtype = result_dtype(values.dtype, reduction)
        if reduction == "first":
            return call.gather(call.take(values), self._firsts(call), fill or 0, result=result)
        allocate = call.result if result else call.empty
        shape = (self.size, *values.shape[1:])
        working = dtype if reduction == "mode" else working_dtype(dtype)
        if reduction == "mean" and values.dtype.kind in "biu" and values.dtype.itemsize < 8:
            reduction = "mean_of_integers"
        values = call.take(values, working)
        out = (allocate if working == dtype else call.empty)(shape, working)
        if fill is not None:
            call.fill(out, fill)
        if reduction == "mode":
            destination = Destination(out, self.size, True, None)
            call.run(kernels.reduce_to_mode, destination, self.index, source_of(values))
        else:
            source = source_of(as_real(values))
            self._run(call, Reduction[reduction.upper()], as_real(out), source, replace=True)
        return out if working == dtype else call.convert(allocate(shape, dtype), out)

    def _firsts(self, call: Call) -> Array:
        return self.reduce(call, call.iota(self.index.size), "min", -1)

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
            count = self.index.size
            if count > MOST_ROWS:
                raise ValueError(f"there are {count} indices; at most {MOST_ROWS} are supported")
            arrays = [call.empty((count,), np.int32) for _ in range(4)]
            pairs, spare = Pairs(*arrays[:2]), Pairs(*arrays[2:])
            starts = call.empty((min(count, self.size + 1) + 1,), np.int32)
            found, moved = call.run(
                kernels.group_by_index, self.index, count, self.size, pairs, spare, starts
            )
            destinations, order = spare if moved else pairs
            self._cache.setdefault("groups", Groups(order, destinations, starts, found))
        return self._cache["groups"]
