"""Sparse convolution over a neighbour map, and its derivatives.

The sum of `features[neighbors[i, k]] @ weight[k] @ grad[i]` over all i and k is linear in each of
its three factors. The three operators here are its gradients, so each one's derivatives are made
of the other two.
"""

import functools
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from voxlens.reduce import add_rows
from voxlens.torch import _narrow_products, _products
from voxlens.torch._arguments import optional, tensor, working_dtype
from voxlens.torch._autograd import Derivatives, autograd_if_needed, multilinear_jvp
from voxlens.torch._library import device_name, operator
from voxlens.voxels import check_neighbors, reverse_of

# Of in x out channels. Wider layers are bound by their arithmetic, at which PyTorch is better.
_MOST_NARROW_WEIGHTS = 128 * 128


def sparse_conv(
    features: Any, weight: Any, neighbors: Any, bias: Any = None, *, device: Any = None
) -> Tensor:
    """Convolve features over a neighbour map. Differentiable in `features`, `weight` and `bias`.

    Row i of the result is `bias` plus the sum over k of `features[neighbors[i, k]] @ weight[k]`.
    Under autocast the three are first cast to its dtype. Sums are kept in float32 or wider.

    Args:
        features: (n, in), of floats.
        weight: (K, in, out), of the same dtype.
        neighbors: (m, K) rows of `features`, with -1 for none, such as `VoxelGrid.neighbors` gives.
        bias: None, or (out,) of the same dtype.
        device: where the map is read. The products are computed where `features` is.

    Returns:
        (m, out), in the dtype of `features`.

    Raises:
        IndexError: a neighbour is below -1, or not below n.
        ValueError: K is over 65,536.

    >>> import torch
    >>> grid = vx.voxelize([[0, 0], [1, 0], [5, 0]], 1)
    >>> neighbors = grid.neighbors(offsets=[[-1, 0], [0, 0], [1, 0]])
    >>> features, weight = torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([100.0, 10.0, 1.0])
    >>> vx.torch.sparse_conv(features, weight.view(3, 1, 1), neighbors)
    tensor([[ 12.],
            [120.],
            [ 40.]])
    """
    features = tensor(features, "features")
    neighbors = tensor(neighbors, "neighbors").to(features.device)
    weight, bias = tensor(weight, "weight"), optional(bias, "bias")
    return convolve(features, weight, bias, neighbors, None, device_name(device))


def convolve(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    reverse: Tensor | None,
    device: str | None = None,
) -> Tensor:
    """`sparse_conv`. A map that comes with its reverse is taken as checked."""
    kind = features.device.type
    if kind != "meta" and torch.is_autocast_enabled(kind):
        dtype = torch.get_autocast_dtype(kind)
        features, weight = _autocast(features, dtype), _autocast(weight, dtype)
        bias = None if bias is None else _autocast(bias, dtype)
    return _sparse_conv(features, weight, bias, neighbors, reverse, device)


def _autocast(values: Tensor, dtype: torch.dtype) -> Tensor:
    is_eligible = values.is_floating_point() and values.dtype != torch.float64
    return values.to(dtype) if is_eligible else values


def _check(features: Tensor, weight: Tensor, bias: Tensor | None, neighbors: Tensor) -> None:
    if features.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise TypeError(f"features has dtype {features.dtype}; expected floats of 16 bits or more")
    for name, given in ("weight", weight), ("bias", bias):
        if given is not None and given.dtype != features.dtype:
            raise TypeError(f"{name} has dtype {given.dtype}, but features has {features.dtype}")
        if given is not None and given.device != features.device:
            raise ValueError(f"{name} is on {given.device}, but features is on {features.device}")
    if features.ndim != 2:
        raise ValueError(f"features has shape {tuple(features.shape)}; expected (n, in)")
    if neighbors.ndim != 2:
        raise ValueError(f"neighbors has shape {tuple(neighbors.shape)}; expected (m, K)")
    offsets, channels = neighbors.shape[1], features.shape[1]
    if weight.ndim != 3 or weight.shape[:2] != (offsets, channels):
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}; expected ({offsets}, {channels}, out), since "
            f"neighbors has {offsets} columns and features has {channels}"
        )
    if bias is not None and bias.shape != weight.shape[2:]:
        raise ValueError(f"bias has shape {tuple(bias.shape)}; expected ({weight.shape[2]},)")


def _products_for(features: Tensor, out_channels: int) -> ModuleType:
    """Choose who multiplies. The choice depends on no timing, so that results repeat."""
    if features.dtype == torch.float64:
        return _products
    if features.is_cpu and features.shape[1] * out_channels <= _MOST_NARROW_WEIGHTS:
        return _narrow_products
    return _triton_products_on(features.device) or _products


@functools.cache
def _triton_products_on(place: torch.device) -> ModuleType | None:
    """The Triton kernels, if this is a GPU whose tensor cores Triton can use."""
    is_nvidia = place.type == "cuda" and not torch.version.hip
    if is_nvidia and torch.cuda.get_device_capability(place) >= (8, 0) and find_spec("triton"):
        from voxlens.torch import _triton_products

        return _triton_products
    return None


def _multiply(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    mirrored: bool,
    device: Any,
) -> Tensor:
    """Convolve. A `mirrored` map has the weight's offsets backwards, as a reverse does."""
    if 0 in (features.numel(), weight.numel(), neighbors.numel()):
        out = features.new_zeros((len(neighbors), weight.shape[2]))
        return out if bias is None else out.add_(bias)
    products = _products_for(features, weight.shape[2])
    return products.convolve(features, weight, bias, neighbors, mirrored, device)


def _save(ctx: Any, out: Tensor, first: Tensor, second: Tensor, _: Any, *rest: Any) -> None:
    neighbors, reverse, _ = rest
    ctx.save_for_backward(first, second, neighbors, reverse)


def _conv_backward(ctx: Any, grad: Tensor) -> tuple:
    (features, weight, *maps), needed = ctx.saved_tensors, ctx.needs_input_grad
    inputs, rest = features.shape[0], (*maps, ctx.device)
    grad = grad.contiguous()  # once for both, since that of a sum is a broadcast view
    with autograd_if_needed(grad, features, weight):
        return (
            _sparse_conv_transposed(grad, weight, inputs, *rest) if needed[0] else None,
            _sparse_conv_weight(features, grad, *rest) if needed[1] else None,
            grad.sum(0) if needed[2] else None,
        )


def _conv_jvp(
    conv: Any, tangents: tuple, features: Tensor, weight: Tensor, _: Any, *rest: Any
) -> Tensor:
    bias_tangent, neighbors = tangents[2], rest[0]
    if tangents[0] is None and tangents[1] is None:
        return bias_tangent.repeat(neighbors.shape[0], 1)
    tangent = multilinear_jvp(conv, list(tangents[:2]), features, weight, None, *rest)
    return tangent if bias_tangent is None else tangent + bias_tangent


def _empty_conv(
    features: Tensor, weight: Tensor, bias: Tensor | None, neighbors: Tensor, *_: Any
) -> Tensor:
    _check(features, weight, bias, neighbors)
    return features.new_empty((neighbors.shape[0], weight.shape[2]))


@operator(_empty_conv, Derivatives(_save, _conv_backward, _conv_jvp))
def _sparse_conv(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    reverse: Tensor | None,
    device: str | None,
) -> Tensor:
    _check(features, weight, bias, neighbors)
    if reverse is None:
        check_neighbors(neighbors, len(features), device=device)
    return _multiply(features, weight, bias, neighbors, mirrored=False, device=device)


def _transposed_backward(ctx: Any, outer: Tensor) -> tuple:
    (grad, weight, *maps), needed = ctx.saved_tensors, ctx.needs_input_grad
    return (
        _sparse_conv(outer, weight, None, *maps, ctx.device) if needed[0] else None,
        _sparse_conv_weight(outer, grad, *maps, ctx.device) if needed[1] else None,
    )


@operator(
    lambda grad, weight, inputs, *_: grad.new_empty((inputs, weight.shape[1])),
    Derivatives(_save, _transposed_backward, multilinear_jvp),
)
def _sparse_conv_transposed(
    grad: Tensor,
    weight: Tensor,
    inputs: int,
    neighbors: Tensor,
    reverse: Tensor | None,
    device: str | None,
) -> Tensor:
    """The gradient in the features, of which there are `inputs` rows."""
    if reverse is None:
        reverse = reverse_of(neighbors, inputs, device=device)
        if grad.is_cuda:
            # A CUDA graph takes the second way below, and cannot start cuBLAS. Its warm-up must.
            torch.cuda.current_blas_handle()
    if reverse is not None:
        return _multiply(grad, weight.mT, None, reverse, mirrored=True, device=device)
    # Several outputs may read an input at one offset, so each offset takes an index-add.
    working = working_dtype(grad.dtype)
    wide, out = grad.to(working), grad.new_zeros((inputs, weight.shape[1]), dtype=working)
    product = wide.new_empty((len(grad), weight.shape[1]))
    for rows, matrix in zip(neighbors.T, weight.to(working), strict=True):
        out += add_rows(torch.mm(wide, matrix.T, out=product), rows, inputs, device=device)
    return out.to(grad.dtype)


def _save_factors(ctx: Any, out: Tensor, features: Tensor, grad: Tensor, *rest: Any) -> None:
    _save(ctx, out, features, grad, None, *rest)


def _weight_backward(ctx: Any, outer: Tensor) -> tuple:
    (features, grad, *maps), needed = ctx.saved_tensors, ctx.needs_input_grad
    inputs, rest = features.shape[0], (*maps, ctx.device)
    return (
        _sparse_conv_transposed(grad, outer, inputs, *rest) if needed[0] else None,
        _sparse_conv(features, outer, None, *rest) if needed[1] else None,
    )


def _empty_weight(features: Tensor, grad: Tensor, neighbors: Tensor, *_: Any) -> Tensor:
    return grad.new_empty((neighbors.shape[1], features.shape[1], grad.shape[1]))


@operator(_empty_weight, Derivatives(_save_factors, _weight_backward, multilinear_jvp))
def _sparse_conv_weight(
    features: Tensor, grad: Tensor, neighbors: Tensor, reverse: Tensor | None, device: str | None
) -> Tensor:
    """The gradient in the weight. `reverse` is only passed on to its derivatives."""
    if 0 in (features.numel(), grad.numel(), neighbors.numel()):
        return _empty_weight(features, grad, neighbors).zero_()
    products = _products_for(features, grad.shape[1])
    return products.weight_gradient(features, grad, neighbors, device)
