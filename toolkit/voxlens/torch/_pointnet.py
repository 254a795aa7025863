"""PointNet++'s operators on dense batches."""

from typing import Any

import torch
from torch import Tensor

from voxlens import ops
from voxlens.torch._arguments import distance_dtype, integer, narrowed, real, tensors
from voxlens.torch._autograd import Derivatives, multilinear_jvp
from voxlens.torch._distances import with_derivatives
from voxlens.torch._library import device_name, operator


def three_nn(queries: Any, points: Any, *, device: Any = None) -> tuple[Tensor, Tensor]:
    """`ops.three_nn`: `(squared distances, indices)`, each (B, N, 3).

    The distances are differentiable in `queries` and `points`. Padding and a distance of 0 give no
    gradient, even through a square root.

    >>> vx.torch.three_nn([[[0.0, 0, 0]]], [[[3.0, 0, 0], [2, 0, 0], [1, 0, 0]]])[1]
    tensor([[[2, 1, 0]]], dtype=torch.int32)
    """
    return _three_nn(*tensors(queries=queries, points=points), device_name(device))


def ball_query(
    points: Any, centers: Any, radius: float, nsample: int, *, device: Any = None
) -> Tensor:
    """`ops.ball_query`: the indices of the first `nsample` points within `radius` of `centers`.

    >>> vx.torch.ball_query([[[9.0, 0, 0], [1, 0, 0], [0, 0, 0]]], [[[0.0, 0, 0]]], 2, 4)
    tensor([[[1, 2, 1, 1]]], dtype=torch.int32)
    """
    ball = real(radius, "radius"), integer(nsample, "nsample")
    return _ball_query(*tensors(points=points, centers=centers), *ball, device_name(device))


def furthest_point_sampling(points: Any, sample_size: int, *, device: Any = None) -> Tensor:
    """`ops.furthest_point_sampling`: `sample_size` indices for each cloud, starting from 0.

    >>> vx.torch.furthest_point_sampling([[[0.0, 0, 0], [1, 0, 0], [9, 0, 0]]], 2)
    tensor([[0, 2]], dtype=torch.int32)
    """
    sample_size = integer(sample_size, "sample_size")
    return _furthest_point_sampling(*tensors(points=points), sample_size, device_name(device))


def three_interpolate(features: Any, indices: Any, weights: Any, *, device: Any = None) -> Tensor:
    """`ops.three_interpolate` by `indices`, differentiable in `features` and `weights`.

    >>> import torch
    >>> features = torch.tensor([[[10.0, 20.0]]], requires_grad=True)
    >>> vx.torch.three_interpolate(features, [[[0, 1, 1]]], [[[0.2, 0.4, 0.4]]]).sum().backward()
    >>> features.grad
    tensor([[[0.2000, 0.8000]]])
    """
    given = tensors(features=features, indices=indices, weights=weights)
    return narrowed(_three_interpolate(*given, device_name(device)), features)


def three_interpolate_grad(
    grad: Any, indices: Any, weights: Any, M: int, *, device: Any = None
) -> Tensor:
    """`ops.three_interpolate_grad`, itself differentiable in `grad` and `weights`.

    `indices` and `M` are as in `ops.three_interpolate_grad`.

    >>> vx.torch.three_interpolate_grad([[[2.0]]], [[[0, 1, 1]]], [[[0.5, 0.25, 0.25]]], 3)
    tensor([[[1., 1., 0.]]], dtype=torch.float64)
    """
    given = tensors(grad=grad, indices=indices, weights=weights)
    return narrowed(_three_interpolate_grad(*given, integer(M, "M"), device_name(device)), grad)


def _indices(points: Tensor, *shape: int) -> Tensor:
    return points.new_empty(shape, dtype=torch.int32)


def _empty_triples(queries: Tensor, points: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    indices = _indices(queries, *queries.shape[:2], 3)
    return torch.empty_like(indices, dtype=distance_dtype(queries, points)), indices


def _differentiable_triples(
    queries: Tensor, points: Tensor, device: str | None
) -> tuple[Tensor, Tensor]:
    squares, indices = _three_nn(queries.detach(), points.detach(), device)
    starts = points.shape[1] * torch.arange(points.shape[0], device=indices.device)
    rows = (indices + starts[:, None, None]).masked_fill(squares.isinf(), -1)
    flat = [batch.flatten(0, 1) for batch in (points, queries, squares, rows)]
    return with_derivatives(*flat, True, device).view_as(squares), indices


@operator(_empty_triples, _differentiable_triples)
def _three_nn(queries: Tensor, points: Tensor, device: str | None) -> tuple[Tensor, Tensor]:
    return ops.three_nn(queries, points, device=device)


@operator(lambda points, centers, radius, nsample, _: _indices(points, *centers.shape[:2], nsample))
def _ball_query(
    points: Tensor, centers: Tensor, radius: float, nsample: int, device: str | None
) -> Tensor:
    return ops.ball_query(points, centers, radius, nsample, device=device)


@operator(lambda points, sample_size, _: _indices(points, points.shape[0], sample_size))
def _furthest_point_sampling(points: Tensor, sample_size: int, device: str | None) -> Tensor:
    return ops.furthest_point_sampling(points, sample_size, device=device)


# The next three operators are the partial derivatives of one trilinear form,
# sum(grad * three_interpolate(features, indices, weights)). So the derivatives of each operator are
# computed by the other two.


def _channels(like: Tensor, length: int) -> Tensor:
    dtype = like.dtype if like.is_floating_point() else torch.float64
    return like.new_empty((*like.shape[:2], length), dtype=dtype)


def _setup_context(
    ctx: Any, out: Tensor, first: Tensor, indices: Tensor, last: Tensor, *_: Any
) -> None:
    ctx.length = first.shape[2]
    ctx.save_for_backward(first if ctx.needs_input_grad[2] else None, indices, last)


def _three_interpolate_backward(ctx: Any, grad: Tensor) -> tuple:
    features, indices, weights = ctx.saved_tensors
    needed, device = ctx.needs_input_grad, ctx.device
    return (
        _three_interpolate_grad(grad, indices, weights, ctx.length, device) if needed[0] else None,
        None,
        _three_weights_grad(features, indices, grad, device) if needed[2] else None,
    )


@operator(
    lambda features, indices, *_: _channels(features, indices.shape[1]),
    Derivatives(_setup_context, _three_interpolate_backward, multilinear_jvp),
)
def _three_interpolate(
    features: Tensor, indices: Tensor, weights: Tensor, device: str | None
) -> Tensor:
    return ops.three_interpolate(features, indices, weights, device=device)


def _features_grad_backward(ctx: Any, features: Tensor) -> tuple:
    grad, indices, weights = ctx.saved_tensors
    needed, device = ctx.needs_input_grad, ctx.device
    return (
        _three_interpolate(features, indices, weights, device) if needed[0] else None,
        None,
        _three_weights_grad(features, indices, grad, device) if needed[2] else None,
    )


@operator(
    lambda grad, indices, weights, M, _: _channels(grad, M),
    Derivatives(_setup_context, _features_grad_backward, multilinear_jvp),
)
def _three_interpolate_grad(
    grad: Tensor, indices: Tensor, weights: Tensor, M: int, device: str | None
) -> Tensor:
    return ops.three_interpolate_grad(grad, indices, weights, M, device=device)


def _empty_weights(features: Tensor, indices: Tensor, grad: Tensor, _: Any) -> Tensor:
    return grad.new_empty(indices.shape, dtype=torch.promote_types(features.dtype, grad.dtype))


def _weights_grad_backward(ctx: Any, weights: Tensor) -> tuple:
    features, indices, grad = ctx.saved_tensors
    needed, device = ctx.needs_input_grad, ctx.device
    return (
        _three_interpolate_grad(grad, indices, weights, ctx.length, device) if needed[0] else None,
        None,
        _three_interpolate(features, indices, weights, device) if needed[2] else None,
    )


@operator(_empty_weights, Derivatives(_setup_context, _weights_grad_backward, multilinear_jvp))
def _three_weights_grad(
    features: Tensor, indices: Tensor, grad: Tensor, device: str | None
) -> Tensor:
    # In a CUDA graph the indices are unchecked, so they may be out of range.
    inside = indices.long().clamp(0, features.shape[2] - 1)
    # One neighbour is taken at a time, so that no (B, C, N, 3) array is made.
    columns = (rows[:, None].expand_as(grad) for rows in inside.unbind(2))
    sums = torch.stack([(features.gather(2, rows) * grad).sum(1) for rows in columns], dim=2)
    return sums.masked_fill_(inside != indices.long(), 0)
