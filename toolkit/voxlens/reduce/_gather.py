"""Picking rows by index, and the adjoint of that. In both, the index -1 means no row."""

from typing import Any

from voxlens.reduce._grouping import Grouping
from voxlens.reduce._reductions import working_dtype
from voxlens.runtime import Call, checked_indices, describe, describe_integers, whole_number


def gather_rows(src: Any, index: Any, *, device: Any = None) -> Any:
    """`src[index]`, for an index of any shape. -1 gives zeros."""
    source, rows = describe(src, "src"), describe_integers(index, "index")
    if not source.shape:
        raise ValueError("src is a scalar; expected an array")
    call = Call(device, source, rows)
    rows = checked_indices(call, rows, "index", len(source), f"src has {len(source)} rows", -1)[0]
    out = call.gather(call.take(source), rows.view((rows.size,)), result=True)
    return call.give(out.view((*rows.shape, *source.shape[1:])), source)


def add_rows(src: Any, index: Any, size: int, *, device: Any = None) -> Any:
    """Return `size` rows. Row r is the sum of the rows of `src` whose index is r, in order."""
    source, rows, size = (
        describe(src, "src"),
        describe_integers(index, "index"),
        whole_number(size, "size"),
    )
    rank = len(rows.shape)
    if source.shape[:rank] != rows.shape:
        raise ValueError(f"src has shape {source.shape}, but index has {rows.shape}")
    call = Call(device, source, rows)
    rows, span = checked_indices(call, rows, "index", size, f"size is {size}", -1)
    element, working = source.shape[rank:], working_dtype(source.dtype)
    values = call.take(source, working).view((rows.size, *element))
    out = call.fill(call.result((size, *element), working), 0)
    Grouping(rows.view((rows.size,)), size, span, in_order=True).combine(call, out, values, "add")
    return call.give(call.take(out, source.dtype), source)
