"""The work of `HashMap.accumulate`: combining values into their rows, without overflow."""

from functools import partial

import numpy as np

from voxlens.hashing._insertion import Commit, Update
from voxlens.hashing._store import Store
from voxlens.reduce import Grouping, number_distinct, working_dtype
from voxlens.runtime import Array, Call, kernels


def accumulation(call: Call, which: int, rows: Array, values: Array, reduction: str) -> Update:
    """An update that combines `values[i]` into row `rows[i]` of the value array number `which`."""

    def prepare(store: Store) -> list[Commit]:
        target = store.values[which]
        if store.next_row <= 2 * len(rows):
            touched, index = None, rows
            old = target = target.rows(0, store.next_row)
        else:
            # A small batch copies only the rows that it touches.
            index, firsts = number_distinct(call, rows)
            touched = call.gather(rows, firsts)
            old = call.gather(target, touched)
        if reduction == "sum" and target.dtype.kind in "iu" and _may_overflow(call, old, values):
            _check_sums(call, old, index, values)
        totals = call.take(old, working_dtype(target.dtype), copy=touched is None)
        how = "add" if reduction == "sum" else reduction
        Grouping(index, len(totals)).combine(call, totals, call.take(values, totals.dtype), how)
        totals = call.take(totals, target.dtype)
        return [partial(call.copy_rows, target, touched, totals, None)]

    return prepare


def _may_overflow(call: Call, totals: Array, values: Array) -> bool:
    """A quick test: whether a sum could overflow if the whole batch went to the worst row."""
    if not values.size:
        return False
    (low, high), (least, most) = (
        call.run(kernels.integer_range, array, array.size) for array in (totals, values)
    )
    limits, count = np.iinfo(totals.dtype), len(values)
    if totals.dtype.kind == "u" and min(low, least) < 0:
        return True  # from 2^63 on, uint64 reads as negative
    return low + count * min(least, 0) < limits.min or high + count * max(most, 0) > limits.max


def _check_sums(call: Call, totals: Array, index: Array, values: Array) -> None:
    """Raise if the exact sum of any row does not fit its dtype.

    Narrower integers are summed in int64. Those of 64 bits are summed in two halves.
    """
    dtype, grouping = totals.dtype, Grouping(index, len(totals))

    def summed(old: Array, new: Array) -> Array:
        sums = call.take(old, np.int64, copy=True)
        grouping.combine(call, sums, call.take(new, np.int64), "add")
        return sums

    limits = np.iinfo(dtype)
    if dtype.itemsize < 8:
        low, high = call.run(kernels.integer_range, summed(totals, values), totals.size)
    else:
        both = call.read(totals), call.read(values)
        upper = call.read(summed(*(Array.from_numpy(each >> 32) for each in both)))
        lower = call.read(summed(*(Array.from_numpy(each & 0xFFFFFFFF) for each in both)))
        carried = upper + (lower >> 32)
        low, high = int(carried.min()) << 32, int(carried.max()) << 32
    if low < limits.min or high > limits.max:
        remedy = "float64" if dtype.itemsize == 8 else "a wider dtype, such as int64"
        raise ValueError(
            f"a key's sum would be about {high if high > limits.max else low:.3g}, which the "
            f"table's {dtype} values cannot hold. Give its values {remedy}"
        )
