"""Pooling into a grid's voxels, and back. A compiler cannot look into a grid."""

from typing import Any

import torch
from torch import Tensor

from voxlens.torch._arguments import tensor
from voxlens.torch._reductions import gather, index_reduce
from voxlens.voxels import VoxelGrid


@torch.compiler.disable
def pool(grid: VoxelGrid, values: Any, reduce: str = "mean") -> Tensor:
    """`grid.pool(values, reduce)`, differentiable in `values`. A dropped point's gradient is 0.

    >>> import torch
    >>> grid = vx.voxelize([[0.2, 0], [5, 0], [0.4, 0]], 1)
    >>> vx.torch.pool(grid, torch.tensor([10.0, 5.0, 20.0]))
    tensor([15.,  5.])
    """
    values = tensor(values, "values")
    if not (values.requires_grad and torch.is_grad_enabled()):
        return grid.pool(values, reduce)
    inverse, voxels = _inverse(grid, values), len(grid)
    _check_rows(values, len(inverse), "point")
    if not grid.dropped:
        return index_reduce(values, inverse, voxels, reduce=reduce, device=grid.device)
    # They go to a spare voxel, as zeros, lest a NaN among them reach their gradient.
    dropped = inverse < 0
    values = values.index_put((dropped,), values.new_zeros(()))
    inverse = inverse.masked_fill_(dropped, voxels)
    return index_reduce(values, inverse, voxels + 1, reduce=reduce, device=grid.device)[:voxels]


@torch.compiler.disable
def unpool(grid: VoxelGrid, values: Any) -> Tensor:
    """`grid.unpool(values)`, differentiable in `values`. A dropped point gets zeros.

    >>> import torch
    >>> vx.torch.unpool(vx.voxelize([[0.2, 0], [5, 0], [0.4, 0]], 1), torch.tensor([15.0, 5.0]))
    tensor([15.,  5., 15.])
    """
    values = tensor(values, "values")
    _check_rows(values, len(grid), "voxel")
    return gather(values, _inverse(grid, values), device=grid.device)


def _inverse(grid: VoxelGrid, near: Tensor) -> Tensor:
    """`grid.inverse` may be of another library, and the user may have changed it."""
    return grid.unpool(torch.arange(len(grid), dtype=torch.int32, device=near.device), fill=-1)


def _check_rows(values: Tensor, count: int, of: str) -> None:
    if values.shape[:1] != (count,):
        raise ValueError(
            f"values has shape {tuple(values.shape)}; expected {count} rows, one for each {of}"
        )
