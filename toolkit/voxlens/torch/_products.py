"""A sparse convolution's products in PyTorch's own operators, for any device.

Rows are taken a block at a time, and only the entries of the map that are not gaps are multiplied.
The blocks depend on the shapes alone, and nothing is added atomically, so the sums repeat.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from voxlens.torch._arguments import working_dtype
from voxlens.voxels import pairs_of

# Room for a block's products, if its map had no gaps. On a CPU more would leave the cache. On a GPU
# fewer would spend their time in launches.
_PRODUCTS_ON_CPU, _PRODUCTS_ON_GPU = 12_000_000, 100_000_000


def padded(values: Tensor, multiple: int) -> Tensor:
    """Make the tensor contiguous, with zeros that fill its last axis to a multiple."""
    lacking = -values.shape[-1] % multiple
    return (pad(values, (0, lacking)) if lacking else values).contiguous()


def convolve(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    mirrored: bool,
    device: Any,
) -> Tensor:
    weight = weight.flip(0) if mirrored else weight
    out = features.new_empty((len(neighbors), weight.shape[2]))
    working, (offsets, _, channels) = working_dtype(features.dtype), weight.shape
    features, matrices = features.to(working).contiguous(), weight.to(working).contiguous().unbind()
    length = _block_length(neighbors, max(weight.shape[1:]))
    pairs = pairs_of(neighbors, len(features), length, with_places=True, device=device)
    products = features.new_empty((offsets * length + 1, channels))
    products[-1] = 0  # what a gap adds
    by_offset = products[:-1].split(length)
    blocks = pairs.counts.tolist(), pairs.inputs, pairs.places.split(length), out.split(length)
    for counts, inputs, places, block in zip(*blocks, strict=True):
        for count, rows, matrix, room in zip(counts, inputs, matrices, by_offset, strict=True):
            if count:
                torch.mm(_rows_of(features, rows[:count]), matrix, out=room[:count])
        sums = embedding_bag(places, products, mode="sum")
        block.copy_(sums if bias is None else sums.add_(bias))
    return out


def weight_gradient(features: Tensor, grad: Tensor, neighbors: Tensor, device: Any) -> Tensor:
    dtype, working = features.dtype, working_dtype(features.dtype)
    features, grad = features.to(working).contiguous(), grad.to(working).contiguous()
    out = features.new_zeros((neighbors.shape[1], features.shape[1], grad.shape[1]))
    length = _block_length(neighbors, max(out.shape[1:]))
    pairs, matrices = pairs_of(neighbors, len(features), length, device=device), out.unbind()
    for block in zip(pairs.counts.tolist(), pairs.inputs, pairs.outputs, strict=True):
        for count, inputs, outputs, matrix in zip(*block, matrices, strict=True):
            if count:
                matrix.addmm_(_rows_of(features, inputs[:count]).T, _rows_of(grad, outputs[:count]))
    return out.to(dtype)


def _block_length(neighbors: Tensor, channels: int) -> int:
    rows, offsets = neighbors.shape
    room = _PRODUCTS_ON_CPU if neighbors.is_cpu else _PRODUCTS_ON_GPU
    return min(rows, max(min(room // (offsets * channels), rows // 4), 256))


def _rows_of(values: Tensor, rows: Tensor) -> Tensor:
    return values.index_select(0, rows)
