"""Gathering rows, and reducing them by index or by segment."""

from typing import Any

import torch
from torch import Tensor
from torch.types import Number

from voxlens import reduce as plain
from voxlens.runtime import numpy_dtype
from voxlens.torch._arguments import integer, narrowed, scalar, tensor, tensors, text
from voxlens.torch._autograd import Derivatives, dispatch, multilinear
from voxlens.torch._library import device_name, operator
from voxlens.torch._reduction_gradients import (
    COUNTING,
    Groups,
    gradient_of_reduction,
    tangent_of_reduction,
)


def gather(src: Any, index: Any, *, device: Any = None) -> Tensor:
    """`src[index]`, differentiable in `src`.

    Args:
        src: (n, ...).
        index: integers, of any shape. -1 gives a row of zeros.

    Returns:
        shape `(*index.shape, ...)`, in the dtype of `src`.

    Raises:
        IndexError: an index is below -1, or not below n.

    >>> import torch
    >>> vx.torch.gather(torch.tensor([10.0, 20.0]), [[1, 1], [0, -1]])
    tensor([[20., 20.],
            [10.,  0.]])
    """
    if isinstance(src, Tensor):  # not widened: a copy is exact
        return dispatch(_gather, src, tensor(index, "index").to(src.device), device_name(device))
    return _gather(*tensors(src=src, index=index), device_name(device))


def index_add(
    dst: Any, index: Any, src: Any, *, axis: int = 0, deterministic: bool = True, device: Any = None
) -> Tensor:
    """`vx.index_add` into a copy of `dst`, which it returns. Differentiable in `dst` and `src`.

    `index`, `axis` and `deterministic` are as there.

    >>> import torch
    >>> vx.torch.index_add(torch.zeros(3), [2, 0, 2], torch.tensor([1.0, 10.0, 100.0]))
    tensor([ 10.,   0., 101.])
    """
    options = integer(axis, "axis"), bool(deterministic), device_name(device)
    return narrowed(dispatch(_index_add, *tensors(dst=dst, index=index, src=src), *options), dst)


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
) -> Tensor:
    """`vx.index_reduce`, differentiable in `src`.

    `index`, `size`, `reduce`, `axis`, `fill` and `deterministic` are as there. For `"min"`, `"max"`
    and `"mode"`, the entries that equal a result share its gradient evenly.

    Raises:
        ValueError: `size` is missing while a CUDA graph is captured.

    >>> import torch
    >>> src = torch.tensor([1.0, 5.0, 5.0, 2.0], requires_grad=True)
    >>> vx.torch.index_reduce(src, [0, 0, 0, 1], reduce="max").sum().backward()
    >>> src.grad
    tensor([0.0000, 0.5000, 0.5000, 1.0000])
    """
    size = None if size is None else integer(size, "size")
    how = text(reduce, "reduce"), integer(axis, "axis"), scalar(fill, "fill"), bool(deterministic)
    out = dispatch(_index_reduce, *tensors(src=src, index=index), size, *how, device_name(device))
    return narrowed(out, src)


def segment_reduce(
    src: Any, splits: Any, reduce: str = "sum", *, fill: Any = 0, device: Any = None
) -> Tensor:
    """Reduce the runs of rows that `splits` cuts apart. Differentiable in `src`.

    Args:
        src: (n, ...).
        reduce: as in `index_reduce`. So is `fill`, which an empty run gets.

    Returns:
        (B, ...), in the dtype that `index_reduce` gives. Row b is of
        `src[splits[b]:splits[b + 1]]`.

    >>> import torch
    >>> vx.torch.segment_reduce(torch.tensor([1.0, 5.0, 2.0]), [0, 2, 2, 3], "max")
    tensor([5., 0., 2.])
    """
    how = text(reduce, "reduce"), scalar(fill, "fill"), device_name(device)
    out = dispatch(_segment_reduce, *tensors(src=src), tensor(splits, "splits"), *how)
    return narrowed(out, src)


# The next two are linear maps, and each is the other's adjoint.


def _keep_index(ctx: Any, out: Tensor, src: Tensor, index: Tensor, *_: Any) -> None:
    ctx.shape = src.shape
    ctx.save_for_backward(index)


def _of_gather(ctx: Any, grad: Tensor) -> tuple:
    return (_add_rows(grad, *ctx.saved_tensors, ctx.shape[0], ctx.device),)


@operator(
    lambda src, index, _: src.new_empty((*index.shape, *src.shape[1:])),
    Derivatives(_keep_index, _of_gather, multilinear),
)
def _gather(src: Tensor, index: Tensor, device: str | None) -> Tensor:
    if src.dtype == torch.bfloat16:  # which would be widened
        return plain.gather_rows(src.view(torch.int16), index, device=device).view(src.dtype)
    return plain.gather_rows(src, index, device=device)


def _of_add_rows(ctx: Any, grad: Tensor) -> tuple:
    return (_gather(grad, *ctx.saved_tensors, ctx.device),)


@operator(
    lambda src, index, size, _: src.new_empty((size, *src.shape[index.ndim :])),
    Derivatives(_keep_index, _of_add_rows, multilinear),
)
def _add_rows(src: Tensor, index: Tensor, size: int, device: str | None) -> Tensor:
    return plain.add_rows(src, index, size, device=device)


def _keep_axis(ctx: Any, out: Tensor, dst: Tensor, index: Tensor, *rest: Any) -> None:
    ctx.axis = rest[1]
    ctx.save_for_backward(index)


def _of_index_add(ctx: Any, grad: Tensor) -> tuple:
    if not ctx.needs_input_grad[2]:
        return (grad,)
    rows = _gather(grad.movedim(ctx.axis, 0), *ctx.saved_tensors, ctx.device)
    return grad, None, rows.movedim(0, ctx.axis)


def _index_add_tangent(_: Any, tangents: tuple, dst: Tensor, index: Tensor, *rest: Any) -> Tensor:
    of_dst, _, of_src = tangents[:3]
    if of_src is None:
        return of_dst.clone()
    return _index_add(torch.zeros_like(dst) if of_dst is None else of_dst, index, of_src, *rest[1:])


@operator(
    lambda dst, *_: torch.empty_like(dst),
    Derivatives(_keep_axis, _of_index_add, _index_add_tangent),
)
def _index_add(
    dst: Tensor, index: Tensor, src: Tensor, axis: int, deterministic: bool, device: str | None
) -> Tensor:
    return plain.index_add(
        dst.clone(), index, src, axis=axis, deterministic=deterministic, device=device
    )


def _empty_reduced(src: Tensor, size: int, reduce: str, axis: int = 0) -> Tensor:
    shape = list(src.shape)
    shape[axis] = size
    dtype = plain.result_dtype(numpy_dtype(src.dtype), reduce)
    return src.new_empty(shape, dtype=getattr(torch, dtype.name))


def _empty_by_index(
    src: Tensor, index: Tensor, size: int | None, reduce: str, axis: int, *_: Any
) -> Tensor:
    rows = torch.library.get_ctx().new_dynamic_size() if size is None else size
    return _empty_reduced(src, rows, reduce, axis)


def _keep_groups(
    ctx: Any, out: Tensor, src: Tensor, groups: Tensor, reduce: str, axis: int = 0
) -> None:
    ctx.reduce, ctx.axis, ctx.rows = reduce, axis, src.shape[axis]
    ctx.save_for_backward(groups, *(() if reduce in COUNTING else (src, out)))


def _of_groups(ctx: Any, grad: Tensor, groups: Groups) -> tuple:
    rows_first = [values.movedim(ctx.axis, 0) for values in (grad, *ctx.saved_tensors[1:])]
    return (gradient_of_reduction(ctx.reduce, groups, *rows_first).movedim(0, ctx.axis),)


def _by_index(index: Tensor, size: int, device: str | None) -> Groups:
    return Groups(
        index,
        lambda values, reduce: _index_reduce(values, index, size, reduce, 0, 0, True, device),
        lambda values: _gather(values, index, device),
    )


def _of_index_reduce(ctx: Any, grad: Tensor) -> tuple:
    return _of_groups(ctx, grad, _by_index(ctx.saved_tensors[0], grad.shape[ctx.axis], ctx.device))


def _index_reduce_tangent(_: Any, tangents: tuple, *arguments: Any) -> Tensor | None:
    src, index, _, reduce, axis, *_, device = arguments
    out = _index_reduce(*arguments)
    rows_first = [values.movedim(axis, 0) for values in (tangents[0], src, out)]
    found = tangent_of_reduction(reduce, _by_index(index, out.shape[axis], device), *rows_first)
    return None if found is None else found.movedim(0, axis)


@operator(
    _empty_by_index,
    Derivatives(
        lambda ctx, out, src, index, size, *how: _keep_groups(ctx, out, src, index, *how[:2]),
        _of_index_reduce,
        _index_reduce_tangent,
    ),
)
def _index_reduce(
    src: Tensor,
    index: Tensor,
    size: int | None,
    reduce: str,
    axis: int,
    fill: Number,
    deterministic: bool,
    device: str | None,
) -> Tensor:
    how: dict[str, Any] = {"reduce": reduce, "fill": fill, "deterministic": deterministic}
    return plain.index_reduce(src, index, size, axis=axis, device=device, **how)


def _by_segment(splits: Tensor, rows: int, place: torch.device, device: str | None) -> Groups:
    # Not among splits[1:]: on a GPU, PyTorch 2.11's Inductor loses the offset of that slice.
    starts = splits.to(place, torch.int64).contiguous()
    index = torch.searchsorted(starts, torch.arange(rows, device=place), right=True) - 1
    return Groups(
        index,
        lambda values, reduce: _segment_reduce(values, splits, reduce, 0, device),
        lambda values: _gather(values, index, device),
    )


def _of_segment_reduce(ctx: Any, grad: Tensor) -> tuple:
    groups = _by_segment(ctx.saved_tensors[0], ctx.rows, grad.device, ctx.device)
    return _of_groups(ctx, grad, groups)


def _segment_reduce_tangent(_: Any, tangents: tuple, *arguments: Any) -> Tensor | None:
    src, splits, reduce, _, device = arguments
    groups = _by_segment(splits, src.shape[0], src.device, device)
    return tangent_of_reduction(reduce, groups, tangents[0], src, _segment_reduce(*arguments))


@operator(
    lambda src, splits, reduce, *_: _empty_reduced(src, splits.shape[0] - 1, reduce),
    Derivatives(
        lambda ctx, out, src, splits, reduce, *_: _keep_groups(ctx, out, src, splits, reduce),
        _of_segment_reduce,
        _segment_reduce_tangent,
    ),
)
def _segment_reduce(
    src: Tensor, splits: Tensor, reduce: str, fill: Number, device: str | None
) -> Tensor:
    return plain.segment_reduce(src, splits, reduce, fill=fill, device=device)
