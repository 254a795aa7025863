"""The Chamfer distance between two clouds."""

from typing import Any

import torch
from torch import Tensor

from voxlens import neighbors
from voxlens.torch._arguments import in_one_unit, optional, tensors
from voxlens.torch._distances import with_derivatives
from voxlens.torch._library import device_name, operator
from voxlens.torch._neighbors import empty_lists
from voxlens.torch._reductions import _segment_reduce

Nearest = tuple[Tensor, Tensor, Tensor, Tensor]


def chamfer(
    a: Any, b: Any, *, splits: Any = None, query_splits: Any = None, device: Any = None
) -> Tensor:
    """The mean squared distance from `a` to the nearest of `b`, plus that from `b` to `a`.

    It is differentiable in both clouds. Points that are not finite take no part.

    Args:
        a: (n, 3) or (n, 2).
        b: (m, 3) or (m, 2).
        splits: cuts `a` into a batch of clouds.
        query_splits: cuts `b` into as many. It may be left out if it equals `splits`.

    Returns:
        (B,): one value for each pair of clouds, so (1,) without `splits`. It is NaN where either
        cloud is empty, and such a pair gets a gradient of zero.

    >>> import torch
    >>> a = torch.tensor([[0.0, 0], [4, 0]], requires_grad=True)
    >>> loss = vx.torch.chamfer(a, [[1.0, 0]])
    >>> loss.backward()
    >>> loss.item(), a.grad.tolist()
    (6.0, [[-3.0, 0.0], [3.0, 0.0]])
    """
    splits, query_splits = optional(splits, "splits"), optional(query_splits, "query_splits")
    device = device_name(device)
    a, b = in_one_unit(a, b, ("a", "b"))
    a, b = tensors(a=a, b=b)
    nearest = _nearest_each_way(a, b, splits, query_splits, device)
    there = _mean_square(*nearest[:2], splits, device)
    back = _mean_square(*nearest[2:], splits if query_splits is None else query_splits, device)
    return there + back


def _mean_square(
    squares: Tensor, indices: Tensor, splits: Tensor | None, device: str | None
) -> Tensor:
    """For each cloud, over its points that have a nearest one."""
    if splits is None:
        splits = torch.arange(2, device=squares.device) * squares.shape[0]
    found = indices >= 0
    columns = torch.cat([squares.where(found, 0), found.to(squares.dtype)], dim=1)
    total, count = _segment_reduce(columns, splits, "sum", 0, device).unbind(1)
    return total / count.detach()


def _empty_nearest(a: Tensor, b: Tensor, *_: Any) -> Nearest:
    return *empty_lists(b, a, 1), *empty_lists(a, b, 1)


def _differentiable_nearest(a: Tensor, b: Tensor, *search: Any) -> Nearest:
    there, rows_of_b, back, rows_of_a = _nearest_each_way(a.detach(), b.detach(), *search)
    there = with_derivatives(b, a, there, rows_of_b, True, search[-1])
    back = with_derivatives(a, b, back, rows_of_a, True, search[-1])
    return there, rows_of_b, back, rows_of_a


@operator(_empty_nearest, _differentiable_nearest)
def _nearest_each_way(
    a: Tensor, b: Tensor, splits: Tensor | None, query_splits: Tensor | None, device: str | None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return neighbors.nearest_each_way(a, b, splits, query_splits, device)
