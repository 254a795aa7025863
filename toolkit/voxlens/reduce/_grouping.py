"""Rows grouped by destination. One grouping serves every deterministic reduction."""

from typing import Any

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Call, type_code

REDUCTIONS = ("sum", "mean", "min", "max", "first", "mode")
_CODES = {"add": 0, "sum": 1, "mean": 2, "min": 3, "max": 4, "mean of integers": 5}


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


def source_of(values: Array, weights: Array | None = None) -> tuple[Any, int, int, int, int]:
    """With (n, k) weights, each of the n rows of values is a source k times."""
    if weights is None:
        return values.typed, len(values), values.columns, 0, 1
    return values.typed, weights.size, values.columns, weights.address, weights.shape[-1]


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
            if call.device._gpu_schedule:
                call.run("group_sizes", self._groups(call), self.size, counts.address)
            else:
                ones = ((0, type_code(counts.dtype)), self.index.size, 1, 0, 1)
                self._run(call, "add", call.fill(counts, 0), ones, replace=False)
            self._cache.setdefault("counts", counts)
        return self._cache["counts"]

    def combine(
        self, call: Call, out: Array, values: Array, reduction: str, weights: Array | None = None
    ) -> None:
        """Into what `out` holds. Both are of one working dtype."""
        source = source_of(as_real(values), weights)
        self._run(call, reduction, as_real(out), source, replace=False)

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
            reduction = "mean of integers"
        values = call.take(values, working)
        out = (allocate if working == dtype else call.empty)(shape, working)
        if fill is not None:
            call.fill(out, fill)
        if reduction == "mode":
            destination = out.address, self.size, True, 0
            call.run("reduce_to_mode", destination, self.index.indices, source_of(values))
        else:
            self._run(call, reduction, as_real(out), source_of(as_real(values)), replace=True)
        return out if working == dtype else call.convert(allocate(shape, dtype), out)

    def _firsts(self, call: Call) -> Array:
        return self.reduce(call, call.iota(self.index.size), "min", -1)

    def _run(self, call: Call, reduction: str, out: Array, source: Any, replace: bool) -> None:
        code = _CODES[reduction]
        if call.device._gpu_schedule:
            destination = out.address, self.size, replace, 0
            call.run("reduce_groups", code, destination, self._groups(call), source)
        else:
            counts = self.counts(call).address if replace else 0
            destination = out.address, self.size, replace, counts
            index = self.index.indices
            call.run(
                "reduce_by_ranges", code, destination, index, *self._span, source, self._in_order
            )

    def _groups(self, call: Call) -> tuple[int, int, int, int]:
        if "groups" not in self._cache:
            count = self.index.size
            if count > MOST_ROWS:
                raise ValueError(f"there are {count} indices; at most {MOST_ROWS} are supported")
            arrays = [call.empty((count,), np.int32) for _ in range(4)]
            starts = call.empty((min(count, self.size + 1) + 1,), np.int32)
            pairs, spare = ((a.address, b.address) for a, b in (arrays[:2], arrays[2:]))
            found, moved = call.run(
                "group_by_index", self.index.indices, count, self.size, pairs, spare, starts.address
            )
            destinations, order = arrays[2:] if moved else arrays[:2]
            self._cache.setdefault("groups", (order, destinations, starts, found))
        order, destinations, starts, found = self._cache["groups"]
        return order.address, destinations.address, starts.address, found
