"""Inverse-distance interpolation in ragged batches."""

import math
from typing import Any

import torch
from torch import Tensor

from voxlens import neighbors
from voxlens.reduce import Grouping, as_real
from voxlens.runtime import Call, describe, numpy_dtype
from voxlens.torch._arguments import constant, distance_dtype, in_one_unit, narrowed, real, tensors
from voxlens.torch._autograd import (
    Derivatives,
    is_differentiated,
    multilinear_jvp,
)
from voxlens.torch._distances import lengths, offsets
from voxlens.torch._internals import is_transformed
from voxlens.torch._library import operator
from voxlens.torch._neighbors import empty_lists, search_options
from voxlens.torch._reductions import _gather

_SOFTENING = 1e-8  # the kernel adds this to each distance


def interpolate(
    points: Any,
    values: Any,
    queries: Any,
    k: int = 3,
    power: float = 1.0,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    device: Any = None,
) -> Tensor:
    """`vx.interpolate`, differentiable in `values`, `points` and `queries`.

    `k`, `power` and `radius` are as in `vx.interpolate`. A query that lies on a point gives the
    coordinates no gradient.

    >>> import torch
    >>> values = torch.tensor([10.0, 50.0], requires_grad=True)
    >>> vx.torch.interpolate([[0.0, 0], [4, 0]], values, [[1.0, 0]]).sum().backward()
    >>> values.grad
    tensor([0.7500, 0.2500])
    """
    points, queries = in_one_unit(points, queries)
    points, wide, queries = tensors(points=points, values=values, queries=queries)
    power = real(constant(power, "power"), "power")
    search = power, *search_options(k, radius, splits, query_splits, device)
    return narrowed(_interpolate(wide, points, queries, *search), values)


def _real_dtype(values: Tensor) -> torch.dtype:
    return values.real.dtype if values.is_complex() else values.dtype


def _empty_weights(
    points: Tensor, queries: Tensor, dtype: torch.dtype, power: float, k: int, *_: Any
) -> tuple[Tensor, Tensor]:
    weights, indices = empty_lists(points, queries, k)
    return indices, weights.to(dtype)


@operator(_empty_weights)
def _neighbor_weights(
    points: Tensor,
    queries: Tensor,
    dtype: torch.dtype,
    power: float,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> tuple[Tensor, Tensor]:
    where: dict[str, Any] = {"splits": splits, "query_splits": query_splits, "radius": radius}
    indices, weights = neighbors.neighbor_weights(
        points, queries, k, power, numpy_dtype(dtype), device=device, **where
    )
    # A neighbour without weight gets no gradient, even where that is not finite.
    return indices.masked_fill_(weights == 0, -1), weights


def _rows_like(values: Tensor, count: int, dtype: torch.dtype | None = None) -> Tensor:
    return values.new_empty((count, *values.shape[1:]), dtype=dtype)


def _empty_blend(
    values: Tensor, points: Tensor, queries: Tensor, power: float, k: int, *_: Any
) -> Tensor:
    same = values.is_floating_point() or values.is_complex() or k == 1
    return _rows_like(values, queries.shape[0], None if same else torch.float64)


def _differentiable(values: Tensor, points: Tensor, queries: Tensor, *search: Any) -> Tensor:
    """Search, and then blend as a separate step, so that the backward pass need not search."""
    power, k, *_, device = search
    fixed = points.detach(), queries.detach()
    is_integer = not (values.is_floating_point() or values.is_complex())
    if values.shape[:1] != points.shape[:1] or (is_integer and k == 1):
        # The kernel reports the wrong shape, or copies labels, which have no derivative.
        return _interpolate(values.detach(), *fixed, *search)
    values = values.double() if is_integer else values
    indices, weights = _neighbor_weights(*fixed, _real_dtype(values), *search)
    out = _blend(values, indices, weights, device)
    if not (is_transformed() or is_differentiated(points, queries)):
        return out
    rows = _gather(values, indices, device)
    change = _change_of_weights(points, queries, indices, weights, power, device)
    change = change.view(*indices.shape, *[1] * (values.ndim - 1))
    return out + (change * rows.masked_fill(~rows.isfinite(), 0)).sum(1)


def _change_of_weights(
    points: Tensor,
    queries: Tensor,
    indices: Tensor,
    weights: Tensor,
    power: float,
    device: str | None,
) -> Tensor:
    """Return zeros that carry the weights' derivatives with respect to the coordinates.

    Adding them gives a result those derivatives, and changes none of its bits.
    """
    steps = offsets(points, queries, indices, distance_dtype(points, queries), device)
    softened = lengths(steps)[0] + _SOFTENING
    moved = weights * ((softened.detach() / softened) ** power).to(weights.dtype)
    totals = moved.sum(1, keepdim=True)
    moved = moved / totals.masked_fill(totals == 0, 1)
    return moved - moved.detach()


@operator(_empty_blend, _differentiable)
def _interpolate(
    values: Tensor,
    points: Tensor,
    queries: Tensor,
    power: float,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> Tensor:
    where: dict[str, Any] = {"splits": splits, "query_splits": query_splits, "radius": radius}
    return neighbors.interpolate(points, values, queries, k, power, device=device, **where)


# `_blend` and `_spread` are linear maps, and each is the other's adjoint.


def _setup_context(
    ctx: Any, out: Tensor, rows: Tensor, indices: Tensor, weights: Tensor, *_: Any
) -> None:
    ctx.size = rows.shape[0]
    ctx.save_for_backward(indices, weights)


def _blend_backward(ctx: Any, grad: Tensor) -> tuple:
    return (_spread(grad, *ctx.saved_tensors, ctx.size, ctx.device),)


def _linear_blend(values: Tensor, indices: Tensor, weights: Tensor, device: str | None) -> Tensor:
    """The NaN of a query without neighbours is a constant, so its derivative is 0."""
    alone = (indices[:, 0] < 0).view(-1, *[1] * (values.ndim - 1))
    return _blend(values, indices, weights, device).masked_fill(alone, 0)


@operator(
    lambda values, indices, *_: _rows_like(values, indices.shape[0]),
    Derivatives(
        _setup_context, _blend_backward, lambda _, *given: multilinear_jvp(_linear_blend, *given)
    ),
)
def _blend(values: Tensor, indices: Tensor, weights: Tensor, device: str | None) -> Tensor:
    call, source, rows, shares = _taken(device, values=values, indices=indices, weights=weights)
    out = call.result((len(rows), *source.shape[1:]), source.dtype)
    return call.give(neighbors.blend_rows(call, as_real(source), rows, shares, out))


def _spread_backward(ctx: Any, grad: Tensor) -> tuple:
    indices, weights = ctx.saved_tensors
    return (_linear_blend(grad, indices, weights, ctx.device),)


@operator(
    lambda grad, indices, weights, size, _: _rows_like(grad, size),
    Derivatives(_setup_context, _spread_backward, multilinear_jvp),
)
def _spread(
    grad: Tensor, indices: Tensor, weights: Tensor, size: int, device: str | None
) -> Tensor:
    call, source, rows, shares = _taken(device, grad=grad, indices=indices, weights=weights)
    out = call.fill(call.result((size, *source.shape[1:]), source.dtype), 0)
    Grouping(rows.view((rows.size,)), size, in_order=True).combine(call, out, source, "add", shares)
    return call.give(out)


def _taken(device: Any, **given: Tensor) -> tuple:
    arrays = [describe(value, name) for name, value in given.items()]
    call = Call(device, *arrays)
    return call, *map(call.take, arrays)
