"""A sparse convolution's products by voxlens's own CPU kernels, which suit few channels."""

from typing import Any

from torch import Tensor

from voxlens.runtime.kernels import PRODUCT_COLUMNS
from voxlens.torch._products import padded
from voxlens.voxels import convolve_rows, outer_products


def convolve(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    mirrored: bool,
    device: Any,
) -> Tensor:
    weight = weight.flip(0) if mirrored else weight
    matrices = padded(weight.float(), PRODUCT_COLUMNS)
    start = None if bias is None else padded(bias.float(), PRODUCT_COLUMNS)
    out = convolve_rows(features.float(), matrices, start, neighbors, device=device)
    return out[:, : weight.shape[2]].to(features.dtype).contiguous()


def weight_gradient(features: Tensor, grad: Tensor, neighbors: Tensor, device: Any) -> Tensor:
    factors = padded(features.float(), 4), padded(grad.float(), PRODUCT_COLUMNS)
    sums = outer_products(*factors, neighbors, device=device).sum(0)
    return sums[:, : features.shape[1], : grad.shape[1]].to(features.dtype).contiguous()
