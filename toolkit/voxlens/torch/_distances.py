"""The derivatives of a search's distances with respect to its points and its queries."""

from typing import Any

import torch
from torch import Tensor

from voxlens.torch._autograd import Derivatives
from voxlens.torch._library import operator
from voxlens.torch._reductions import _add_rows, _gather


def offsets(
    points: Tensor, queries: Tensor, indices: Tensor, dtype: torch.dtype, device: str | None
) -> Tensor:
    """Return the (m, k, dims) vectors from each query to its neighbours, with 0 for padding."""
    steps = _gather(points.to(dtype), indices, device) - queries.to(dtype)[:, None]
    return steps.masked_fill(indices[..., None] < 0, 0)


def lengths(steps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the vectors' lengths, and a mask of those that are 0.

    A length has no derivative at 0, so a constant 1 stands in for it there.
    """
    squares = steps.square().sum(2)
    zero = squares == 0
    return squares.masked_fill(zero, 1).sqrt(), zero


def _setup_context(ctx: Any, out: Tensor, points: Tensor, queries: Tensor, *found: Any) -> None:
    _, indices, ctx.squared, _ = found
    ctx.save_for_backward(points, queries, indices.clone())  # the user may change the result


def _backward(ctx: Any, grad: Tensor) -> tuple:
    (points, queries, indices), needed = ctx.saved_tensors, ctx.needs_input_grad
    steps = offsets(points, queries, indices, grad.dtype, ctx.device)
    length, zero = lengths(steps)
    if ctx.squared:
        # PointNet++ takes the square root of these, whose gradient at 0 is not finite.
        scale = 2 * grad.masked_fill(zero & ~grad.isfinite(), 0)
    else:
        scale = grad.masked_fill(zero, 0) / length
    by_neighbor = (scale[..., None] * steps).masked_fill(indices[..., None] < 0, 0)
    return (
        _add_rows(by_neighbor, indices, points.shape[0], ctx.device) if needed[0] else None,
        -by_neighbor.sum(1) if needed[1] else None,
    )


def _jvp(_: Any, tangents: tuple, points: Tensor, queries: Tensor, *found: Any) -> Tensor:
    distances, indices, squared, device = found
    moves = [
        torch.zeros_like(place) if move is None else move
        for place, move in zip((points, queries), tangents, strict=False)
    ]
    steps = offsets(points, queries, indices, distances.dtype, device)
    along = (steps * offsets(moves[0], moves[1], indices, distances.dtype, device)).sum(2)
    if squared:
        return 2 * along
    length, zero = lengths(steps)
    return (along / length).masked_fill(zero, 0)


@operator(
    lambda points, queries, distances, *_: torch.empty_like(distances),
    Derivatives(_setup_context, _backward, _jvp),
)
def with_derivatives(
    points: Tensor,
    queries: Tensor,
    distances: Tensor,
    indices: Tensor,
    squared: bool,
    device: str | None,
) -> Tensor:
    """Attach derivatives to a search's (m, k) `distances`, and change none of their bits.

    In `indices`, -1 marks padding.
    """
    return distances.clone()
