"""The Chamfer distance between two clouds."""

import math
from typing import Any

from torch import Tensor

from voxlens import neighbors
from voxlens.torch._arguments import in_one_unit, optional, tensors
from voxlens.torch._distances import with_derivatives
from voxlens.torch._library import device_name, operator
from voxlens.torch._neighbors import empty_lists
from voxlens.torch._reductions import index_reduce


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
    there, _, clouds_of_a, back, _, clouds_of_b = _nearest_each_way(
        a, b, splits, query_splits, device
    )

    # One more group takes the points that have no nearest. An empty group's mean is -1 at first,
    # since `torch.library.opcheck` fails any operator that returns NaN.
    groups = 2 if splits is None else splits.shape[0]
    means_there = index_reduce(there, clouds_of_a, groups, reduce="mean", fill=-1, device=device)
    means_back = index_reduce(back, clouds_of_b, groups, reduce="mean", fill=-1, device=device)
    total = means_there[:-1, 0] + means_back[:-1, 0]
    return total.masked_fill(total < 0, math.nan)


def _empty_one_way(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    squares, rows = empty_lists(points, queries, 1)
    return squares, rows, rows.new_empty((queries.shape[0],))


def _differentiable_nearest(a: Tensor, b: Tensor, *search: Any) -> tuple[Tensor, ...]:
    found = _nearest_each_way(a.detach(), b.detach(), *search)
    there, rows_of_b, clouds_of_a, back, rows_of_a, clouds_of_b = found
    there = with_derivatives(b, a, there, rows_of_b, True, search[-1])
    back = with_derivatives(a, b, back, rows_of_a, True, search[-1])
    return there, rows_of_b, clouds_of_a, back, rows_of_a, clouds_of_b


@operator(lambda a, b, *_: (*_empty_one_way(b, a), *_empty_one_way(a, b)), _differentiable_nearest)
def _nearest_each_way(
    a: Tensor, b: Tensor, splits: Tensor | None, query_splits: Tensor | None, device: str | None
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    return tuple(neighbors.nearest_each_way(a, b, splits, query_splits, device))
