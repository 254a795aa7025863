"""The operators as PyTorch functions, differentiable in features, weights and values.

Coordinates get no gradient. Results are tensors on the device of the first tensor passed, and
gradients have the same bits on every run. float16 and bfloat16 are computed in float32. The
kernels work on raw addresses, so `torch.compile` calls these functions without tracing them.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from voxlens import neighbors, ops
from voxlens.neighbors import blend_rows
from voxlens.reduce import Grouping, as_real
from voxlens.runtime import (
    Call,
    TorchOnHost,
    describe,
    describe_integers,
    describe_rows,
    require,
)

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

from voxlens.torch import _autograd  # last, so that a missing PyTorch is reported with its cure

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "index_add",
    "index_reduce",
    "interpolate",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]


@torch.compiler.disable
def three_nn(queries: Any, points: Any, *, device: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
    """`ops.three_nn`: `(squared distances, indices)`, each (B, N, 3). Neither has a gradient.

    >>> vx.torch.three_nn([[[0.0, 0, 0]]], [[[3.0, 0, 0], [2, 0, 0], [1, 0, 0]]])[1]
    tensor([[[2, 1, 0]]], dtype=torch.int32)
    """
    return ops.three_nn(*_tensors(queries=queries, points=points), device=device)


@torch.compiler.disable
def ball_query(
    points: Any, centers: Any, radius: float, nsample: int, *, device: Any = None
) -> torch.Tensor:
    """`ops.ball_query`: (B, M, nsample) indices of the first points within `radius`.

    >>> vx.torch.ball_query([[[9.0, 0, 0], [1, 0, 0], [0, 0, 0]]], [[[0.0, 0, 0]]], 2, 4)
    tensor([[[1, 2, 1, 1]]], dtype=torch.int32)
    """
    points, centers = _tensors(points=points, centers=centers)
    return ops.ball_query(points, centers, radius, nsample, device=device)


@torch.compiler.disable
def furthest_point_sampling(points: Any, sample_size: int, *, device: Any = None) -> torch.Tensor:
    """`ops.furthest_point_sampling`: (B, sample_size) indices, starting from 0.

    >>> vx.torch.furthest_point_sampling([[[0.0, 0, 0], [1, 0, 0], [9, 0, 0]]], 2)
    tensor([[0, 2]], dtype=torch.int32)
    """
    (points,) = _tensors(points=points)
    return ops.furthest_point_sampling(points, sample_size, device=device)


@torch.compiler.disable
def three_interpolate(
    features: Any, indices: Any, weights: Any, *, device: Any = None
) -> torch.Tensor:
    """`ops.three_interpolate`: (B, C, N), differentiable in `features` and `weights`.

    >>> import torch
    >>> features = torch.tensor([[[10.0, 20.0]]], requires_grad=True)
    >>> vx.torch.three_interpolate(features, [[[0, 1, 1]]], [[[0.2, 0.4, 0.4]]]).sum().backward()
    >>> features.grad
    tensor([[[0.2000, 0.8000]]])
    """
    wide, indices, weights = _tensors(features=features, indices=indices, weights=weights)
    return _narrowed(_autograd.ThreeInterpolate.apply(wide, weights, indices, device), features)


@torch.compiler.disable
def three_interpolate_grad(
    grad: Any, indices: Any, weights: Any, M: int, *, device: Any = None
) -> torch.Tensor:
    """`ops.three_interpolate_grad`: (B, C, M), itself differentiable in `grad` and `weights`.

    >>> vx.torch.three_interpolate_grad([[[2.0]]], [[[0, 1, 1]]], [[[0.5, 0.25, 0.25]]], 3)
    tensor([[[1., 1., 0.]]], dtype=torch.float64)
    """
    wide, indices, weights = _tensors(grad=grad, indices=indices, weights=weights)
    return _narrowed(_autograd.FeatureGradient.apply(wide, weights, indices, M, device), grad)


@torch.compiler.disable
def interpolate(
    points: Any, values: Any, queries: Any, k: int = 3, power: float = 1.0, *, device: Any = None
) -> torch.Tensor:
    """`vx.interpolate`, differentiable in `values`.

    >>> import torch
    >>> values = torch.tensor([10.0, 50.0], requires_grad=True)
    >>> vx.torch.interpolate([[0.0, 0], [4, 0]], values, [[1.0, 0]]).sum().backward()
    >>> values.grad
    tensor([0.7500, 0.2500])
    """
    points, wide, queries = _tensors(points=points, values=values, queries=queries)
    if wide.requires_grad and torch.is_grad_enabled():
        found = _weighted_neighbors(points, wide, queries, k, power, device)
        blend, spread = partial(_blend, device), partial(_spread, device, len(wide))
        out = _autograd.Linear.apply(blend, spread, wide, *found)
    else:
        out = neighbors.interpolate(points, wide, queries, k, power, device=device)
    return _narrowed(out, values)


@torch.compiler.disable
def index_add(
    dst: Any, index: Any, src: Any, *, axis: int = 0, deterministic: bool = True, device: Any = None
) -> torch.Tensor:
    """`vx.index_add` into a copy of `dst`, differentiable in `dst` and `src`.

    >>> import torch
    >>> vx.torch.index_add(torch.zeros(3), [2, 0, 2], torch.tensor([1.0, 10.0, 100.0]))
    tensor([ 10.,   0., 101.])
    """
    options = {"axis": axis, "deterministic": deterministic, "device": device}
    out = _autograd.IndexAdd.apply(*_tensors(dst=dst, index=index, src=src), options)
    return _narrowed(out, dst)


@torch.compiler.disable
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
) -> torch.Tensor:
    """`vx.index_reduce`, differentiable in `src`.

    For `"min"`, `"max"` and `"mode"`, the entries that equal a result share its gradient evenly.

    >>> import torch
    >>> src = torch.tensor([1.0, 5.0, 5.0, 2.0], requires_grad=True)
    >>> vx.torch.index_reduce(src, [0, 0, 0, 1], reduce="max").sum().backward()
    >>> src.grad
    tensor([0.0000, 0.5000, 0.5000, 1.0000])
    """
    options = {"size": size, "reduce": reduce, "axis": axis, "fill": fill}
    options |= {"deterministic": deterministic, "device": device}
    return _narrowed(_autograd.IndexReduce.apply(*_tensors(src=src, index=index), options), src)


def _is_half(value: Any) -> bool:
    return torch.is_tensor(value) and value.dtype in (torch.float16, torch.bfloat16)


def _tensors(**arguments: Any) -> list[torch.Tensor]:
    """All on one device. Other arrays are copied, since autograd would not see them change."""
    place = next((value.device for value in arguments.values() if torch.is_tensor(value)), "cpu")
    tensors = []
    for name, value in arguments.items():
        if not torch.is_tensor(value):
            array = (describe_integers if name == "index" else describe)(value, name)
            value = Call("host", array).export(array, TorchOnHost())
        tensors.append(value.to(place, torch.float32 if _is_half(value) else value.dtype))
    return tensors


def _narrowed(result: torch.Tensor, given: Any) -> torch.Tensor:
    return result.to(given.dtype) if _is_half(given) else result


def _weighted_neighbors(
    points: Any, values: Any, queries: Any, k: int, power: float, device: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    real = np.finfo(describe_rows(values, "values", len(points), "point").dtype).dtype
    indices, weights = neighbors.neighbor_weights(points, queries, k, power, real, device=device)
    # A neighbour without weight gets no gradient, even where that is not finite.
    return indices.masked_fill_(weights == 0, -1), weights


def _blend(device: Any, values: Any, indices: Any, weights: Any) -> torch.Tensor:
    arrays = describe(values, "values"), describe(indices, "indices"), describe(weights, "weights")
    call = Call(device, *arrays)
    source, rows, shares = map(call.take, arrays)
    out = call.result((len(rows), *source.shape[1:]), source.dtype)
    return call.give(blend_rows(call, as_real(source), rows, shares, out))


def _spread(device: Any, size: int, grad: Any, indices: Any, weights: Any) -> torch.Tensor:
    arrays = describe(grad, "grad"), describe(indices, "indices"), describe(weights, "weights")
    call = Call(device, *arrays)
    source, rows, shares = map(call.take, arrays)
    out = call.fill(call.result((size, *source.shape[1:]), source.dtype), 0)
    Grouping(rows.view((rows.size,)), size, in_order=True).combine(call, out, source, "add", shares)
    return call.give(out)
