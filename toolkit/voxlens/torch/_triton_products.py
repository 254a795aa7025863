"""A sparse convolution's products as Triton kernels, which gather straight into the tensor cores.

Each output has one program that owns it, so there are no atomics. Tiles are chosen from the shapes,
never by timing, so the sums repeat from one process to the next as well.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from voxlens.runtime.kernels import MOST_MASKED_OFFSETS
from voxlens.torch._fixed_maps import derived
from voxlens.torch._products import padded
from voxlens.torch._triton_launch import launch
from voxlens.voxels import pairs_of, sort_by_gaps

# About as many programs as a weight's gradient is split into: several for each core of a large
# GPU. Each writes a tile of partial sums, so this also bounds their memory.
_PROGRAMS = 2400
# Sorting the rows pays from about this many weights at an offset, and this many products in all.
_WIDE_LAYER, _LONG_JOB = 96 * 96, 5e10


@triton.jit
def _either(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return first | second


@triton.jit(do_not_specialize=["inputs", "outputs", "offset_stride"])
def _convolve(
    features: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    neighbors: tl.tensor,
    order: tl.tensor,
    masks: tl.tensor,
    out: tl.tensor,
    inputs: tl.int32,
    outputs: tl.int32,
    offset_stride: tl.int64,
    ROW_STRIDE: tl.constexpr,
    MIRRORED: tl.constexpr,
    OFFSETS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """A program sums a tile of `out` over the offsets. `weight` is (OUT, OFFSETS, IN).

    With an `order` the map is sorted, and a tile skips the offsets that none of its rows has.
    """
    across: tl.constexpr = (OUT + TILE_OUT - 1) // TILE_OUT
    steps: tl.constexpr = (IN + TILE_IN - 1) // TILE_IN
    rows = (tl.program_id(0) // across).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    columns = tl.program_id(0) % across * TILE_OUT + tl.arange(0, TILE_OUT)
    is_row, is_column = rows < outputs, columns < OUT
    count = OFFSETS
    if order is not None:
        remaining = tl.reduce(tl.load(masks + rows, is_row, 0), 0, _either)
        count = tl.sum(remaining >> tl.arange(0, 32) & 1)
    entries = neighbors + rows * ROW_STRIDE
    kernels = weight + columns.to(tl.int64) * (OFFSETS * IN)
    sums = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    # One flat loop, since Triton overlaps loads with products only in the innermost.
    for step in range(count * steps):
        offset, channels = step // steps, step % steps * TILE_IN + tl.arange(0, TILE_IN)
        if order is not None:
            lowest = remaining & -remaining
            offset = (lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127  # its exponent
            remaining = tl.where(step % steps == steps - 1, remaining - lowest, remaining)
        found = tl.load(entries + offset * offset_stride, is_row, -1)
        has_values = ((found >= 0) & (found < inputs))[:, None]
        has_weight = is_column[None, :]
        if IN % TILE_IN != 0:
            has_values = has_values & (channels < IN)[None, :]
            has_weight = has_weight & (channels < IN)[:, None]
        sources = features + found.to(tl.int64) * IN
        values = tl.load(sources[:, None] + channels[None, :], has_values, 0.0)
        if MIRRORED:
            offset = OFFSETS - 1 - offset
        matrix = tl.load(kernels[None, :] + offset * IN + channels[:, None], has_weight, 0.0)
        sums = tl.dot(values, matrix, sums, input_precision=PRECISION)
    if bias is not None:
        sums += tl.load(bias + columns, is_column, 0.0).to(tl.float32)[None, :]
    if order is not None:
        rows = tl.load(order + rows, is_row, 0).to(tl.int64)
    targets = out + rows[:, None] * OUT + columns[None, :]
    tl.store(targets, sums.to(out.dtype.element_ty), is_row[:, None] & is_column[None, :])


@triton.jit(do_not_specialize=["length"])
def _sum_outer_products(
    features: tl.tensor,
    grad: tl.tensor,
    counts: tl.tensor,
    inputs: tl.tensor,
    outputs: tl.tensor,
    out: tl.tensor,
    length: tl.int32,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_PAIRS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
) -> None:
    """A program sums a tile of the weight's gradient over one list of pairs."""
    across: tl.constexpr = (OUT + TILE_OUT - 1) // TILE_OUT
    tiles: tl.constexpr = across * ((IN + TILE_IN - 1) // TILE_IN)
    number, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    channels = tile // across * TILE_IN + tl.arange(0, TILE_IN)
    columns = tile % across * TILE_OUT + tl.arange(0, TILE_OUT)
    is_channel, is_column = channels < IN, columns < OUT
    count = tl.load(counts + number)
    inputs += number * length
    outputs += number * length
    sums = tl.zeros((TILE_IN, TILE_OUT), tl.float32)
    for first in range(0, count, TILE_PAIRS):
        pairs = first + tl.arange(0, TILE_PAIRS)
        is_pair = pairs < count
        sources = features + tl.load(inputs + pairs, is_pair, 0).to(tl.int64) * IN
        targets = grad + tl.load(outputs + pairs, is_pair, 0).to(tl.int64) * OUT
        has_values = is_pair[:, None] & is_channel[None, :]
        has_grads = is_pair[:, None] & is_column[None, :]
        values = tl.load(sources[:, None] + channels[None, :], has_values, 0.0)
        grads = tl.load(targets[:, None] + columns[None, :], has_grads, 0.0)
        # Tensor cores read no transposed TF32, and are slower for it than plain float32.
        sums = tl.dot(values.T, grads, sums, input_precision="ieee")
    results = out + (number * IN + channels[:, None]) * OUT + columns[None, :]
    tl.store(results, sums, is_channel[:, None] & is_column[None, :])


def convolve(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    neighbors: Tensor,
    mirrored: bool,
    device: Any,
) -> Tensor:
    (outputs, offsets), columns = neighbors.shape, weight.shape[2]
    out = features.new_empty((outputs, columns))
    features, weight = _aligned(features), _aligned(weight.permute(2, 0, 1))
    bias = None if bias is None else bias.contiguous()
    neighbors = neighbors if neighbors.dtype.is_signed else neighbors.int()  # for the -1 of a gap
    (inputs, channels), is_half = features.shape, features.element_size() == 2
    tile_rows, tile_out = 128, _tile(columns, 128 if is_half else 64)
    tile_in = _tile(channels, 64 if is_half and channels % 64 != 32 else 32)
    programs = -(-outputs // tile_rows) * -(-columns // tile_out)
    is_wide = channels * columns >= _WIDE_LAYER and outputs * weight.numel() >= _LONG_JOB
    order = masks = None
    if is_wide and 1 < offsets <= MOST_MASKED_OFFSETS:
        neighbors, order, masks = derived(sort_by_gaps, neighbors, inputs, device=device)
    row_stride, offset_stride = neighbors.stride()
    shape, tile = (offsets, channels, columns), (tile_rows, tile_in, tile_out)
    launch(
        _convolve,
        programs,
        (features, weight, bias, neighbors, order, masks, out),
        (inputs, outputs, offset_stride),
        (row_stride, mirrored, *shape, *tile, _precision(features)),
    )
    return out


def weight_gradient(features: Tensor, grad: Tensor, neighbors: Tensor, device: Any) -> Tensor:
    (outputs, offsets), wanted = neighbors.shape, (features.shape[1], grad.shape[1])
    features, grad = _aligned(features), _aligned(grad)
    channels, columns, is_half = features.shape[1], grad.shape[1], features.element_size() == 2
    tile_in, tile_out = (_tile(width, 128 if is_half else 64) for width in (channels, columns))
    tile_pairs = (64 if is_half else 32) * (2 if tile_in + tile_out <= 64 else 1)
    tiles = -(-channels // tile_in) * -(-columns // tile_out)
    blocks = max(min(_PROGRAMS // (offsets * tiles), outputs // 1024), 1)
    length = min(-(-outputs // blocks), 2**30 // offsets)
    pairs = derived(pairs_of, neighbors, features.shape[0], length, device=device)
    partial = features.new_empty((*pairs.counts.shape, channels, columns), dtype=torch.float32)
    launch(
        _sum_outer_products,
        pairs.counts.numel() * tiles,
        (features, grad, pairs.counts, pairs.inputs, pairs.outputs, partial),
        (length,),
        (channels, columns, tile_pairs, tile_in, tile_out),
    )
    sums = partial.sum(0).to(features.dtype)
    return sums if wanted == (channels, columns) else sums[:, : wanted[0], : wanted[1]].contiguous()


def _aligned(values: Tensor) -> Tensor:
    """Pad the last axis to whole loads of 16 bytes. Triton prefetches no narrower ones."""
    return padded(values, 16 // values.element_size())


def _tile(width: int, most: int) -> int:
    """The least power of two that covers `width`, between `tl.dot`'s 16 and `most`."""
    return min(max(1 << (width - 1).bit_length(), 16), most)


def _precision(features: Tensor) -> str:
    """Three TF32 products have nearly float32's precision. One does if the user allows TF32."""
    if features.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32":
        return "tf32x3"
    return "tf32"
