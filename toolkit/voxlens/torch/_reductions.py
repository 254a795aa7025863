"""Gathering rows, and reducing them by index or by segment."""

from typing import Any

import torch
from torch import Tensor
from torch.types import Number

from voxlens import reduce as plain
from voxlens.runtime import numpy_dtype
from voxlens.torch._arguments import integer, narrowed, scalar, tensor, tensors, text
from voxlens.torch._autograd import Derivatives, multilinear_jvp
from voxlens.torch._library import device_name, operator
from voxlens.torch._reduction_gradients import (
    LINEAR,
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
    if isinstance(src, Tensor):  # half precision can stay, since a copy is exact
        return _gather(src, tensor(index, "index").to(src.device), device_name(device))
    return _gather(*tensors(src=src, index=index), device_name(device))


def index_add(
    dst: Any, index: Any, src: Any, *, axis: int = 0, deterministic: bool = True, device: Any = None
) -> Tensor:
    """`vx.index_add` into a copy of `dst`, which it returns. Differentiable in `dst` and `src`.

    `index`, `axis` and `deterministic` are as in `vx.index_add`.

    >>> import torch
    >>> vx.torch.index_add(torch.zeros(3), [2, 0, 2], torch.tensor([1.0, 10.0, 100.0]))
    tensor([ 10.,   0., 101.])
    """
    options = integer(axis, "axis"), bool(deterministic), device_name(device)
    return narrowed(_index_add(*tensors(dst=dst, index=index, src=src), *options), dst)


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

    `index`, `size`, `reduce`, `axis`, `fill` and `deterministic` are as in `vx.index_reduce`. For
    `"min"`, `"max"` and `"mode"`, the entries that equal a result share its gradient evenly.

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
    out = _index_reduce(*tensors(src=src, index=index), size, *how, device_name(device))
    return narrowed(out, src)


def segment_reduce(
    src: Any, splits: Any, reduce: str = "sum", *, fill: Any = 0, device: Any = None
) -> Tensor:
    """Reduce the runs of rows that `splits` cuts apart. Differentiable in `src`.

    Args:
        src: (n, ...).
        reduce: as in `index_reduce`.
        fill: the value of an empty run.

    Returns:
        (B, ...), in the dtype that `index_reduce` gives. Row b reduces
        `src[splits[b]:splits[b + 1]]`.

    >>> import torch
    >>> vx.torch.segment_reduce(torch.tensor([1.0, 5.0, 2.0]), [0, 2, 2, 3], "max")
    tensor([5., 0., 2.])
    """
    how = text(reduce, "reduce"), scalar(fill, "fill"), device_name(device)
    out = _segment_reduce(*tensors(src=src), tensor(splits, "splits"), *how)
    return narrowed(out, src)


# `_gather` and `_add_rows` are linear maps, and each is the other's adjoint.


def _save_index(ctx: Any, out: Tensor, src: Tensor, index: Tensor, *_: Any) -> None:
    ctx.shape = src.shape
    ctx.save_for_backward(index)


def _gather_backward(ctx: Any, grad: Tensor) -> tuple:
    return (_add_rows(grad, *ctx.saved_tensors, ctx.shape[0], ctx.device),)


@operator(
    lambda src, index, _: src.new_empty((*index.shape, *src.shape[1:])),
    Derivatives(_save_index, _gather_backward, multilinear_jvp),
)
def _gather(src: Tensor, index: Tensor, device: str | None) -> Tensor:
    if src.dtype == torch.bfloat16:  # copied as bits, or the runtime would widen it to float32
        return plain.gather_rows(src.view(torch.int16), index, device=device).view(src.dtype)
    return plain.gather_rows(src, index, device=device)


def _add_rows_backward(ctx: Any, grad: Tensor) -> tuple:
    return (_gather(grad, *ctx.saved_tensors, ctx.device),)


@operator(
    lambda src, index, size, _: src.new_empty((size, *src.shape[index.ndim :])),
    Derivatives(_save_index, _add_rows_backward, multilinear_jvp),
)
def _add_rows(src: Tensor, index: Tensor, size: int, device: str | None) -> Tensor:
    return plain.add_rows(src, index, size, device=device)


def _save_index_and_axis(
    ctx: Any, out: Tensor, dst: Tensor, index: Tensor, src: Tensor, axis: int, *_: Any
) -> None:
    ctx.axis = axis
    ctx.save_for_backward(index)


def _index_add_backward(ctx: Any, grad: Tensor) -> tuple:
    if not ctx.needs_input_grad[2]:
        return (grad,)
    rows = _gather(grad.movedim(ctx.axis, 0), *ctx.saved_tensors, ctx.device)
    return grad, None, rows.movedim(0, ctx.axis)


def _index_add_jvp(
    _: Any, tangents: tuple, dst: Tensor, index: Tensor, src: Tensor, *options: Any
) -> Tensor:
    dst_tangent, _, src_tangent = tangents[:3]
    if src_tangent is None:
        return dst_tangent.clone()
    if dst_tangent is None:
        dst_tangent = torch.zeros_like(dst)
    return _index_add(dst_tangent, index, src_tangent, *options)


@operator(
    lambda dst, *_: torch.empty_like(dst),
    Derivatives(_save_index_and_axis, _index_add_backward, _index_add_jvp),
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


def _save_groups(
    ctx: Any, out: Tensor, src: Tensor, groups: Tensor, reduce: str, axis: int = 0
) -> None:
    ctx.reduce, ctx.axis, ctx.rows = reduce, axis, src.shape[axis]
    if reduce in LINEAR:
        ctx.save_for_backward(groups)
    else:
        ctx.save_for_backward(groups, src, out)


def _groups_backward(ctx: Any, grad: Tensor, groups: Groups) -> tuple:
    rows_first = [values.movedim(ctx.axis, 0) for values in (grad, *ctx.saved_tensors[1:])]
    return (gradient_of_reduction(ctx.reduce, groups, *rows_first).movedim(0, ctx.axis),)


def _by_index(index: Tensor, size: int, device: str | None) -> Groups:
    return Groups(
        index,
        lambda values, reduce: _index_reduce(values, index, size, reduce, 0, 0, True, device),
        lambda values: _gather(values, index, device),
    )


def _index_reduce_backward(ctx: Any, grad: Tensor) -> tuple:
    return _groups_backward(
        ctx, grad, _by_index(ctx.saved_tensors[0], grad.shape[ctx.axis], ctx.device)
    )


def _index_reduce_jvp(_: Any, tangents: tuple, *arguments: Any) -> Tensor | None:
    src, index, _, reduce, axis, *_, device = arguments
    out = _index_reduce(*arguments)
    rows_first = [values.movedim(axis, 0) for values in (tangents[0], src, out)]
    found = tangent_of_reduction(reduce, _by_index(index, out.shape[axis], device), *rows_first)
    return None if found is None else found.movedim(0, axis)


@operator(
    _empty_by_index,
    Derivatives(
        lambda ctx, out, src, index, size, reduce, axis, *_: _save_groups(
            ctx, out, src, index, reduce, axis
        ),
        _index_reduce_backward,
        _index_reduce_jvp,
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
    # Searching splits[1:] would be simpler, but PyTorch 2.11's Inductor loses that offset on a GPU.
    starts = splits.to(place, torch.int64).contiguous()
    index = torch.searchsorted(starts, torch.arange(rows, device=place), right=True) - 1
    return Groups(
        index,
        lambda values, reduce: _segment_reduce(values, splits, reduce, 0, device),
        lambda values: _gather(values, index, device),
    )


def _segment_reduce_backward(ctx: Any, grad: Tensor) -> tuple:
    groups = _by_segment(ctx.saved_tensors[0], ctx.rows, grad.device, ctx.device)
    return _groups_backward(ctx, grad, groups)


def _segment_reduce_jvp(_: Any, tangents: tuple, *arguments: Any) -> Tensor | None:
    src, splits, reduce, _, device = arguments
    groups = _by_segment(splits, src.shape[0], src.device, device)
    return tangent_of_reduction(reduce, groups, tangents[0], src, _segment_reduce(*arguments))


@operator(
    lambda src, splits, reduce, *_: _empty_reduced(src, splits.shape[0] - 1, reduce),
    Derivatives(
        lambda ctx, out, src, splits, reduce, *_: _save_groups(ctx, out, src, splits, reduce),
        _segment_reduce_backward,
        _segment_reduce_jvp,
    ),
)
def _segment_reduce(
    src: Tensor, splits: Tensor, reduce: str, fill: Number, device: str | None
) -> Tensor:
    return plain.segment_reduce(src, splits, reduce, fill=fill, device=device)
