"""Search, sampling and interpolation in ragged batches."""

import math
from typing import Any

import torch
from torch import Tensor

from voxlens import neighbors
from voxlens.reduce import Grouping, as_real
from voxlens.runtime import Call, describe, numpy_dtype
from voxlens.torch._arguments import (
    distance_dtype,
    integer,
    narrowed,
    optional,
    real,
    tensor,
    tensors,
)
from voxlens.torch._library import device_name, operator


def knn(
    points: Any,
    queries: Any,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    device: Any = None,
) -> tuple[Tensor, Tensor]:
    """`vx.knn`: `(distances, indices)` of the `k` nearest within `radius`, with no gradient.

    >>> points = [[0.0, 0], [1, 0], [0, 0]]
    >>> vx.torch.knn(points, points, 2, splits=[0, 2, 3])[1].tolist()
    [[0, 1], [1, 0], [2, -1]]
    """
    search = _search(k, radius, splits, query_splits, device)
    return _knn(*tensors(points=points, queries=queries), *search)


def first_within(
    points: Any,
    queries: Any,
    radius: float,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    device: Any = None,
) -> Tensor:
    """`ball_query` for ragged batches: the first `k` points strictly within `radius`.

    Returns:
        (m, k) int32, ascending and padded with -1.

    >>> vx.torch.first_within([[9.0, 0], [1, 0], [0, 0]], [[0.0, 0]], 2, 3)
    tensor([[ 1,  2, -1]], dtype=torch.int32)
    """
    search = _search(k, radius, splits, query_splits, device)
    return _first_within(*tensors(points=points, queries=queries), *search)


def furthest_points(
    points: Any, count: Any, *, splits: Any = None, start: Any = 0, device: Any = None
) -> Tensor:
    """`vx.furthest_points`: flat indices. `count` and `start` are one, or one for each cloud.

    >>> vx.torch.furthest_points([[0.0, 0], [1, 0], [9, 0], [5, 5]], [2, 1], splits=[0, 3, 4])
    tensor([0, 2, 3], dtype=torch.int32)
    """
    amounts = *_one_or_each(count, "count"), *_one_or_each(start, "start")
    splits = optional(splits, "splits")
    return _furthest_points(*tensors(points=points), splits, *amounts, device_name(device))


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
    """`vx.interpolate`, differentiable in `values`. `k`, `power` and `radius` are as there.

    >>> import torch
    >>> values = torch.tensor([10.0, 50.0], requires_grad=True)
    >>> vx.torch.interpolate([[0.0, 0], [4, 0]], values, [[1.0, 0]]).sum().backward()
    >>> values.grad
    tensor([0.7500, 0.2500])
    """
    points, wide, queries = tensors(points=points, values=values, queries=queries)
    search = real(power, "power"), *_search(k, radius, splits, query_splits, device)
    if wide.requires_grad and torch.is_grad_enabled() and wide.shape[:1] == points.shape[:1]:
        # In two steps, so that the backward pass need not search again.
        found = _neighbor_weights(points, queries, _real_dtype(wide), *search)
        return narrowed(_blend(wide, *found, search[-1]), values)
    return narrowed(_interpolate(wide, points, queries, *search), values)


def _search(k: Any, radius: Any, splits: Any, query_splits: Any, device: Any) -> tuple:
    batches = optional(splits, "splits"), optional(query_splits, "query_splits")
    return integer(k, "k"), real(radius, "radius"), *batches, device_name(device)


def _one_or_each(value: Any, name: str) -> tuple[int, Tensor | None]:
    if isinstance(value, (Tensor, list, tuple, range)) or getattr(value, "ndim", 0) > 0:
        return 0, tensor(value, name)
    return integer(value, name), None


def _real_dtype(values: Tensor) -> torch.dtype:
    return values.real.dtype if values.is_complex() else values.dtype


def _lists(queries: Tensor, k: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return queries.new_empty((queries.shape[0], k), dtype=dtype)


def _empty_knn(points: Tensor, queries: Tensor, k: int, *_: Any) -> tuple[Tensor, Tensor]:
    return _lists(queries, k, distance_dtype(points, queries)), _lists(queries, k)


@operator(_empty_knn)
def _knn(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> tuple[Tensor, Tensor]:
    return neighbors.knn(
        points, queries, k, splits=splits, query_splits=query_splits, radius=radius, device=device
    )


@operator(lambda points, queries, k, *_: _lists(queries, k))
def _first_within(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> Tensor:
    return neighbors.first_within(
        points, queries, radius, k, splits=splits, query_splits=query_splits, device=device
    )


def _empty_samples(
    points: Tensor, splits: Tensor | None, count: int, counts: Tensor | None, *_: Any
) -> Tensor:
    if counts is not None:
        count = torch.library.get_ctx().new_dynamic_size()
    elif splits is not None:
        count = count * (splits.shape[0] - 1)
    return points.new_empty((count,), dtype=torch.int32)


@operator(_empty_samples)
def _furthest_points(
    points: Tensor,
    splits: Tensor | None,
    count: int,
    counts: Tensor | None,
    start: int,
    starts: Tensor | None,
    device: str | None,
) -> Tensor:
    count, start = count if counts is None else counts, start if starts is None else starts
    return neighbors.furthest_points(points, count, splits=splits, start=start, device=device)


def _empty_weights(
    points: Tensor, queries: Tensor, dtype: torch.dtype, power: float, k: int, *_: Any
) -> tuple[Tensor, Tensor]:
    return _lists(queries, k), _lists(queries, k, dtype)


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


def _keep_search(ctx: Any, out: Tensor, values: Tensor, *search: Any) -> None:
    points, queries, *ctx.numbers, splits, query_splits, _ = search
    ctx.save_for_backward(points, queries, splits, query_splits)


def _of_interpolate(ctx: Any, grad: Tensor) -> tuple:
    """For an exported program that was traced without gradients."""
    points, queries, *batches = ctx.saved_tensors
    found = _neighbor_weights(
        points, queries, _real_dtype(grad), *ctx.numbers, *batches, ctx.device
    )
    return (_spread(grad, *found, points.shape[0], ctx.device),)


@operator(_empty_blend, _keep_search, _of_interpolate)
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


# The next two are linear maps, and each is the other's adjoint.


def _keep(ctx: Any, out: Tensor, rows: Tensor, indices: Tensor, weights: Tensor, *_: Any) -> None:
    ctx.size = rows.shape[0]
    ctx.save_for_backward(indices, weights)


def _of_blend(ctx: Any, grad: Tensor) -> tuple:
    return (_spread(grad, *ctx.saved_tensors, ctx.size, ctx.device),)


@operator(lambda values, indices, *_: _rows_like(values, indices.shape[0]), _keep, _of_blend)
def _blend(values: Tensor, indices: Tensor, weights: Tensor, device: str | None) -> Tensor:
    call, source, rows, shares = _taken(device, values=values, indices=indices, weights=weights)
    out = call.result((len(rows), *source.shape[1:]), source.dtype)
    return call.give(neighbors.blend_rows(call, as_real(source), rows, shares, out))


def _of_spread(ctx: Any, grad: Tensor) -> tuple:
    return (_blend(grad, *ctx.saved_tensors, ctx.device),)


@operator(lambda grad, indices, weights, size, _: _rows_like(grad, size), _keep, _of_spread)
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
