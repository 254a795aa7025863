"""The gradients behind `voxlens.torch`.

Each backward pass is made of these same functions, so gradients of any order are deterministic.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from voxlens import ops
from voxlens.reduce import index_add, index_reduce


class Linear(torch.autograd.Function):
    """`linear_map(x, *constants)`, whose gradient is `adjoint(grad, *constants)`."""

    @staticmethod
    def forward(
        ctx: Any, linear_map: Callable, adjoint: Callable, x: Tensor, *constants: Tensor
    ) -> Tensor:
        ctx.backward_maps = adjoint, linear_map
        ctx.save_for_backward(*constants)
        return linear_map(x, *constants)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        constants = ctx.saved_tensors
        x_grad = Linear.apply(*ctx.backward_maps, grad, *constants)
        return None, None, x_grad, *[None] * len(constants)


def _gather(rows: Tensor, index: Tensor, axis: int, device: Any) -> Tensor:
    def pick(rows: Tensor, index: Tensor) -> Tensor:
        return rows.index_select(axis, index.long())

    add_up = partial(index_reduce, size=rows.shape[axis], axis=axis, device=device)
    return Linear.apply(pick, add_up, rows, index)


class IndexAdd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dst: Tensor, index: Tensor, src: Tensor, options: dict) -> Tensor:
        ctx.place = options["axis"], options["device"]
        ctx.save_for_backward(index)
        return index_add(dst.clone(), index, src, **options)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (index,) = ctx.saved_tensors
        return (
            grad,
            None,
            _gather(grad, index, *ctx.place) if ctx.needs_input_grad[2] else None,
            None,
        )


class IndexReduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, index: Tensor, options: dict) -> Tensor:
        out = index_reduce(src, index, **options)
        ctx.reduce, ctx.place = options["reduce"], (options["axis"], options["device"])
        ctx.save_for_backward(index, *((src, out) if ctx.reduce in ("min", "max", "mode") else ()))
        return out

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (index, *compared), (axis, device) = ctx.saved_tensors, ctx.place
        if ctx.reduce == "sum":
            return _gather(grad, index, axis, device), None, None
        by_row = partial(index_reduce, index=index, size=grad.shape[axis], axis=axis, device=device)
        along_axis = [1] * grad.ndim
        along_axis[axis] = len(index)
        if ctx.reduce == "mean":
            chosen = torch.ones(along_axis, dtype=torch.bool, device=grad.device)
        elif ctx.reduce == "first":
            positions = torch.arange(len(index), device=grad.device).view(along_axis)
            chosen = positions == by_row(positions, reduce="min").index_select(axis, index.long())
        else:
            src, results = compared[0], compared[1].index_select(axis, index.long())
            chosen = (src == results) | (src.isnan() & results.isnan())
        shares = _gather(grad / by_row(chosen).clamp(min=1), index, axis, device)
        return torch.where(chosen, shares, 0), None, None


# The next three are the partial derivatives of one form that is linear in each of its arguments,
# sum(grad * three_interpolate(features, indices, weights)). So each one's are the other two.


class ThreeInterpolate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weights: Tensor, indices: Tensor, device: Any
    ) -> Tensor:
        out = ops.three_interpolate(features, indices, weights, device=device)
        ctx.device, ctx.length = device, features.shape[2]
        ctx.save_for_backward(features if ctx.needs_input_grad[1] else None, weights, indices)
        return out

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        features, weights, indices = ctx.saved_tensors
        of_features = of_weights = None
        if ctx.needs_input_grad[0]:
            of_features = FeatureGradient.apply(grad, weights, indices, ctx.length, ctx.device)
        if ctx.needs_input_grad[1]:
            of_weights = _WeightGradient.apply(features, grad, indices, ctx.device)
        return of_features, of_weights, None, None


class FeatureGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, grad: Tensor, weights: Tensor, indices: Tensor, length: int, device: Any
    ) -> Tensor:
        ctx.device = device
        ctx.save_for_backward(grad, weights, indices)
        return ops.three_interpolate_grad(grad, indices, weights, length, device=device)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, features: Tensor) -> tuple:
        grad, weights, indices = ctx.saved_tensors
        of_grad = of_weights = None
        if ctx.needs_input_grad[0]:
            of_grad = ThreeInterpolate.apply(features, weights, indices, ctx.device)
        if ctx.needs_input_grad[1]:
            of_weights = _WeightGradient.apply(features, grad, indices, ctx.device)
        return of_grad, of_weights, None, None, None


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, grad: Tensor, indices: Tensor, device: Any) -> Tensor:
        ctx.device = device
        ctx.save_for_backward(features, grad, indices)
        # A neighbour at a time, so that no (B, C, N, 3) array is made.
        columns = (rows[:, None].expand_as(grad) for rows in indices.long().unbind(2))
        return torch.stack([(features.gather(2, rows) * grad).sum(1) for rows in columns], dim=2)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, weights: Tensor) -> tuple:
        features, grad, indices = ctx.saved_tensors
        of_features = of_grad = None
        if ctx.needs_input_grad[0]:
            of_features = FeatureGradient.apply(
                grad, weights, indices, features.shape[2], ctx.device
            )
        if ctx.needs_input_grad[1]:
            of_grad = ThreeInterpolate.apply(features, weights, indices, ctx.device)
        return of_features, of_grad, None, None
