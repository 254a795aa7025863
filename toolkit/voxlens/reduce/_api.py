"""index_add, and reductions by index or by splits."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from voxlens.reduce._grouping import Grouping, number_distinct, source_of, takes_extremes
from voxlens.reduce._reductions import checked_reduction, result_dtype, working_dtype
from voxlens.reduce._small_sum import add_small_tensors
from voxlens.runtime import (
    MOST_ROWS,
    Array,
    Batch,
    Call,
    checked_indices,
    describe,
    describe_integers,
    describe_splits,
    describe_writable,
    fill_value,
    kernels,
    note_changed,
    opaque_to_pytorch,
    take_as,
    take_indices,
    whole_change,
    whole_number,
)

# Rows this wide are added faster by groups than by one atomic for each cell.
_WIDE_ROW_BYTES = 64
_CELLS_IN_ONE_TASK = 2048
_UNPROTECTED = nullcontext()


@opaque_to_pytorch
def index_add(
    dst: Any, index: Any, src: Any, *, axis: int = 0, deterministic: bool = True, device: Any = None
) -> Any:
    """Add `src[i]` to `dst[index[i]]` along `axis`, in place.

    Args:
        dst: floats, int32 or int64, of any rank. It may be strided. 16-bit floats are added in
            float32.
        index: one integer for each row of `src`.
        src: shaped like `dst` but for `axis`. It may overlap `dst`.
        axis: the axis that is indexed.
        deterministic: False lets a GPU use atomics, whose float results vary from run to run.

    Returns:
        `dst`.

    Raises:
        IndexError: an index is negative, or beyond `dst`, which is then unchanged.
        TypeError: `dst` is a list, or holds integers while `src` holds floats.
        ValueError: `dst` is read-only, or its dtype cannot hold an integer of `src`.

    >>> vx.index_add(np.zeros(3), [2, 0, 2], [1.0, 10.0, 100.0])
    array([ 10.,   0., 101.])
    """
    if type(axis) is int and axis == 0 and device is None and add_small_tensors(dst, index, src):
        return dst
    target = describe_writable(dst, "dst")
    indices, source = _describe_index(index), describe(src, "src")
    if target.dtype.char not in "efdilq":
        raise TypeError(f"dst is {target.dtype}; expected floats, int32 or int64")
    axis = _axis(axis, target)
    expected = (*target.shape[:axis], len(indices), *target.shape[axis + 1 :])
    if source.shape != expected:
        raise ValueError(f"src has shape {source.shape}; dst and index ask for {expected}")
    call = Call(device, target, indices, source)
    rows = target.moved_axis(axis, 0)
    if axis:
        whole_number(len(rows), f"the length of dst along axis {axis}")
    indices = take_indices(call, indices)
    working = working_dtype(target.dtype)
    values = take_as(call, source.moved_axis(axis, 0), working, "dst is", "src")
    out = call.take(rows, working)
    if values.overlaps(out):
        values = call.take(values, copy=True)
    if indices.overlaps(out):
        indices = call.take(indices, copy=True)
    # Ctrl-C must not leave `dst` half changed. A CPU kernel checks for it only between its tasks,
    # so a sum that fits in one task needs no protection.
    in_tasks = call.device.is_cpu and values.size + out.size > _CELLS_IN_ONE_TASK
    with whole_change() if in_tasks else _UNPROTECTED:
        _add(call, out, indices, values, deterministic, f"dst has {len(out)} rows")
        if out is not rows:
            call.write(rows, call.take(out, target.dtype))
        note_changed(dst, target)
    return dst


@opaque_to_pytorch
def index_reduce(
    src: Any,
    index: Any,
    size: int | None = None,
    *,
    reduce: str = "sum",
    axis: int = 0,
    fill: Any = 0,
    deterministic: bool = True,
    device: Any = None,
) -> Any:
    """A new array whose row r reduces the rows of `src` where `index` is r.

    Args:
        src: numbers of any dtype and rank.
        index: one integer for each row of `src`, along `axis`.
        size: the rows of the result; by default the greatest index + 1.
        reduce: `"sum"`, `"mean"`, `"min"`, `"max"`, `"first"`, `"mode"` (ties to the smallest),
            `"count"`, `"std"` (of the population), `"median"`, a percentile such as `"p95"` (as
            `np.percentile`), or `"argmin"` or `"argmax"` (the first such row of `src`; -1 for none,
            whatever `fill`). A NaN wins `"min"` and `"max"`, and makes a percentile NaN.
        axis: the axis that is indexed.
        fill: the value of rows on which nothing lands. The result's dtype must hold it.
        deterministic: False lets a GPU sum with atomics, whose results vary from run to run.

    Returns:
        an array like `src`, with `size` rows along `axis`. Counts and sums of integers are int64;
        means, deviations and percentiles of integers float64; `"argmin"` and `"argmax"` int32.

    Raises:
        IndexError: an index is negative, or not below `size`.
        TypeError: `src` is complex, and `reduce` is not a sum, mean, count or `"first"`.

    >>> vx.index_reduce([2, 2, 6, 5], [0, 0, 0, 2], reduce="mode", fill=-1)
    array([ 2, -1,  5])
    """
    source, indices = describe(src, "src"), _describe_index(index)
    reduce, axis = checked_reduction(reduce), _axis(axis, source)
    if source.shape[axis] != len(indices):
        raise ValueError(
            f"index has {len(indices)} entries, but src has shape {source.shape} and axis is {axis}"
        )
    dtype = result_dtype(source.dtype, reduce)
    fill = _fill_for(reduce, fill, dtype)
    most = MOST_ROWS if size is None else whole_number(size, "size")
    call = Call(device, source, indices)
    if size is None and call.capturing:
        raise ValueError("size is needed while a CUDA graph is captured")
    limit = f"indices run from 0 to {most - 1}" if size is None else f"size is {most}"
    indices, span = checked_indices(call, indices, "index", most, limit)
    rows = span[1] if size is None else most
    values = source.moved_axis(axis, 0)
    atomic = call.gpu_schedule and not deterministic
    if atomic and reduce == "sum" and fill == 0 and dtype.char in "fdl":
        out = call.fill(call.result((rows, *values.shape[1:]), dtype), 0)
        _add(call, out, indices, call.take(values, dtype), deterministic, limit)
    else:
        out = reduce_checked(call, values, indices, rows, span, reduce, fill)
    return call.give(out.moved_axis(0, axis), source)


def reduce_checked(
    call: Call, values: Array, indices: Array, rows: int, span: tuple[int, int], how: str, fill: Any
) -> Array:
    """`index_reduce` on the device, for indices that are known to lie in `span`."""
    in_place = takes_extremes(values, how) and working_dtype(values.dtype) == values.dtype
    if rows <= 4 * len(indices) + 65536 or call.capturing or in_place:
        return Grouping(indices, rows, span).reduce(call, values, how, fill, result=True)
    # A grouping keeps totals for every destination, so it is given only those that are used.
    numbers, firsts = number_distinct(call, indices)
    used = Grouping(numbers, len(firsts)).reduce(call, values, how)
    out = call.fill(call.result((rows, *values.shape[1:]), used.dtype), fill)
    return call.copy_rows(out, call.gather(indices, firsts), used, None)


def segment_reduce(
    src: Any, splits: Any, reduce: str = "sum", *, fill: Any = 0, device: Any = None
) -> Any:
    """`index_reduce` of the runs of rows that `splits` cuts apart."""
    source, given, reduce = describe(src, "src"), describe_splits(splits), checked_reduction(reduce)
    _axis(0, source)
    fill = _fill_for(reduce, fill, result_dtype(source.dtype, reduce))
    call = Call(device, source, given)
    grouping = Grouping.of_batch(call, Batch.checked(call, given, source))
    return call.give(grouping.reduce(call, source, reduce, fill, result=True), source)


def _fill_for(reduction: str, fill: Any, dtype: np.dtype) -> Any:
    return -1 if reduction in ("argmin", "argmax") else fill_value(fill, dtype)


def _add(
    call: Call, out: Array, indices: Array, values: Array, deterministic: bool, limit: str
) -> None:
    """Add `values` to the rows of `out`. `limit` ends the error for an index out of range.

    On a GPU, a single kernel is tried first. If it declines, the rows are grouped by destination.
    """
    if call.gpu_schedule and not call.capturing:
        atomic = not deterministic and out.row_bytes < _WIDE_ROW_BYTES
        add = kernels.add_atomically if atomic else kernels.add_few
        if call.run(
            add, kernels.Destination(out, len(out), False, None), indices, source_of(values)
        ):
            return
    indices, span = checked_indices(call, indices, "index", len(out), limit)
    Grouping(indices, len(out), span).combine(call, out, values, "add")


def _describe_index(index: Any) -> Array:
    indices = describe_integers(index, "index")
    if len(indices.shape) != 1:
        raise ValueError(f"index has shape {indices.shape}; expected one dimension")
    return indices


def _axis(axis: Any, array: Array) -> int:
    rank = len(array.shape)
    if rank == 0:
        raise ValueError(f"{array.name} is a scalar; expected an array")
    return whole_number(axis, "axis", -rank, rank - 1) % rank
