"""The derivatives of each reduction, whether its rows were grouped by an index or by segments."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

LINEAR = ("sum", "mean", "first")  # their gradients do not depend on the values


class Groups(NamedTuple):
    index: Tensor  # each row's group
    by_group: Callable[[Tensor, str], Tensor]  # reduces rows to groups
    by_row: Callable[[Tensor], Tensor]  # gives each row its group's value


def tangent_of_reduction(
    reduce: str, groups: Groups, tangent: Tensor, src: Tensor, result: Tensor
) -> Tensor | None:
    """Each entry affects only one result, so the gradient of their sum holds the whole Jacobian."""
    if not (result.is_floating_point() or result.is_complex()):
        return None
    if reduce in LINEAR:
        return groups.by_group(tangent, reduce)
    partials = gradient_of_reduction(reduce, groups, torch.ones_like(result), src, result)
    return groups.by_group(partials * tangent, "sum")


def gradient_of_reduction(
    reduce: str, groups: Groups, grad: Tensor, *src_and_result: Tensor
) -> Tensor:
    index, by_group, by_row = groups
    if reduce == "sum":
        return by_row(grad)
    column = (index.shape[0], *[1] * (grad.ndim - 1))

    def count(chosen: Tensor | None = None) -> Tensor:
        chosen = grad.new_ones(column, dtype=torch.bool) if chosen is None else chosen
        return by_group(chosen, "sum").clamp(min=1)

    if reduce == "mean":
        return by_row(grad / count())
    if reduce == "first":
        rows = torch.arange(column[0], device=grad.device).view(column)
        return torch.where(rows == by_row(by_group(rows, "min")), by_row(grad), 0)

    src, result = src_and_result
    if reduce == "std":
        is_constant = result == 0
        scale = torch.where(is_constant, 0, grad / (count() * result.masked_fill(is_constant, 1)))
        return (src - by_row(by_group(src, "mean"))) * by_row(scale)
    if reduce in ("min", "max", "mode"):
        results = by_row(result.detach())
        chosen = (src == results) | (src.isnan() & results.isnan())
        return torch.where(chosen, by_row(grad / count(chosen)), 0)

    # A percentile lies between the two values whose ranks are nearest to its own.
    places = _places_in_order(src.detach(), index)
    ranks = places - by_row(by_group(places, "min"))
    share = 0.5 if reduce == "median" else float(reduce.removeprefix("p")) / 100
    weights = 1 - (ranks - share * by_row(count() - 1).double()).abs()
    return torch.where(weights > 0, weights.to(grad.dtype) * by_row(grad), 0)


def _places_in_order(src: Tensor, index: Tensor) -> Tensor:
    """Return each entry's position in its column, sorted by group and then by value."""
    by_value = src.argsort(dim=0, stable=True)
    order = by_value.gather(0, index.long()[by_value].argsort(dim=0, stable=True))
    return order.argsort(dim=0)
