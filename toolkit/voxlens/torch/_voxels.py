"""Pooling into a grid's voxels, and back."""

from typing import Any

import torch
from torch import Tensor

from voxlens.runtime import has_derivative
from voxlens.torch._arguments import tensor
from voxlens.torch._internals import is_transformed, outside_transforms
from voxlens.torch._reductions import gather, index_reduce
from voxlens.voxels import VoxelGrid


def pool(grid: VoxelGrid, values: Any, reduce: str = "mean") -> Tensor:
    """`grid.pool(values, reduce)`, differentiable in `values`. A dropped point's gradient is 0.

    >>> import torch
    >>> grid = vx.voxelize([[0.2, 0], [5, 0], [0.4, 0]], 1)
    >>> vx.torch.pool(grid, torch.tensor([10.0, 5.0, 20.0]))
    tensor([15.,  5.])
    """
    values = tensor(values, "values")
    if not (torch.compiler.is_compiling() or is_transformed() or has_derivative(values)):
        return grid.pool(values, reduce)
    inverse, voxels, has_dropped, device = _operands(grid, values)
    _check_rows(values, len(inverse), "point")
    if not has_dropped:
        return index_reduce(values, inverse, voxels, reduce=reduce, device=device)
    # Dropped points go to a spare voxel. They are zeroed, or a NaN would reach their gradient.
    dropped = inverse < 0
    values = values.masked_fill(dropped.view(-1, *[1] * (values.ndim - 1)), 0)
    inverse = inverse.masked_fill(dropped, voxels)
    return index_reduce(values, inverse, voxels + 1, reduce=reduce, device=device)[:voxels]


def unpool(grid: VoxelGrid, values: Any) -> Tensor:
    """`grid.unpool(values)`, differentiable in `values`. A dropped point gets zeros.

    >>> import torch
    >>> vx.torch.unpool(vx.voxelize([[0.2, 0], [5, 0], [0.4, 0]], 1), torch.tensor([15.0, 5.0]))
    tensor([15.,  5., 15.])
    """
    values = tensor(values, "values")
    inverse, voxels, _, device = _operands(grid, values)
    _check_rows(values, voxels, "voxel")
    return gather(values, inverse, device=device)


def _operands(grid: VoxelGrid, near: Tensor) -> tuple[Tensor, int, bool, Any]:
    """Return each point's voxel, the voxel count, whether points were dropped, and the device.

    This avoids `grid.inverse`, which may be another library's array, and which the user may have
    changed. The compiler cannot call a grid's methods, so the grid keeps a plain attribute for it.
    """
    inverse, voxels, has_dropped, device = grid._operands
    if torch.compiler.is_compiling() and inverse is not None:
        return torch.as_tensor(inverse).to(near.device), voxels, has_dropped, device
    return _inverse(grid, near.device), voxels, has_dropped, grid.device


@torch.compiler.disable
def _inverse(grid: VoxelGrid, place: torch.device) -> Tensor:
    with outside_transforms():
        return grid.unpool(torch.arange(len(grid), dtype=torch.int32, device=place), fill=-1)


def _check_rows(values: Tensor, count: int, of: str) -> None:
    if values.shape[:1] != (count,):
        raise ValueError(
            f"values has shape {tuple(values.shape)}; expected {count} rows, one for each {of}"
        )
