"""torch_cluster 1.6.3's searches, as its CUDA kernels do them. `num_workers` is ignored."""

from typing import Any

import torch
from torch import Tensor

from voxlens.compat import _search
from voxlens.runtime import one_of
from voxlens.torch import working_dtype

__all__ = ["fps", "grid_cluster", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
__version__ = "1.6.3"


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """(2, E): each row of `y`, above its k nearest of `x`. `batch_size` counts the clouds."""
    splits = _splits(batch_size, x=(x, batch_x), y=(y, batch_y))
    return _search.edges(_search.nearest(x, y, k, splits[0], splits[1], cosine))


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """(2, E): edges to each point from its k nearest."""
    (splits,) = _splits(batch_size, x=(x, batch))
    lists = _search.nearest(x, x, k if loop else k + 1, splits, splits, cosine)
    return _directed(_search.edges(lists, loop), flow)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """(2, E): each row of `y`, above the first rows of `x` that are strictly within `r`."""
    splits = _splits(batch_size, x=(x, batch_x), y=(y, batch_y))
    return _search.within(x, y, r, max_num_neighbors, *splits)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """(2, E): edges to each point from the first that are strictly within `r`.

    As in the original, a point that is not among its own first gets `max_num_neighbors + 1`.
    """
    (splits,) = _splits(batch_size, x=(x, batch))
    most = max_num_neighbors if loop else max_num_neighbors + 1
    return _directed(_search.within(x, x, r, most, splits, splits, loop), flow)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each row of `x`, the nearest row of `y`."""
    return _search.partners(x, y, *_splits(None, x=(x, batch_x), y=(y, batch_y)))


def fps(
    src: Tensor,
    batch: Tensor | None = None,
    ratio: Tensor | float | None = None,
    random_start: bool = True,
    batch_size: int | None = None,
    ptr: Tensor | list[int] | None = None,
) -> Tensor:
    """The furthest `ratio` of each cloud, rounded up; by default half."""
    if ptr is None:
        (ptr,) = _splits(batch_size, src=(src, batch))
    splits = torch.as_tensor([0, src.shape[0]] if ptr is None else ptr, device=src.device)
    if not isinstance(ratio, Tensor):
        dtype = working_dtype(src.dtype)
        ratio = torch.tensor(0.5 if ratio is None else ratio, dtype=dtype, device=src.device)
    sizes = splits.diff()
    counts, starts = (sizes * ratio).ceil().long(), torch.zeros_like(sizes)
    if random_start:
        draws = torch.rand(sizes.shape, dtype=src.dtype, device=src.device)
        starts = (draws.double() * sizes).long()
    return _search.furthest(src, splits, counts, starts)


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's cell, in a full grid whose first axis counts fastest."""
    if pos.shape[0] == 0:
        return pos.new_empty(0, dtype=torch.int64)
    pos = pos.detach().reshape(pos.shape[0], -1)
    if size.numel() != pos.shape[1]:
        raise ValueError(f"size has {size.numel()} entries, but pos has {pos.shape[1]} columns")
    start, end = pos.amin(0) if start is None else start, pos.amax(0) if end is None else end

    def cell(place: Tensor) -> Tensor:
        if place.is_floating_point():
            return ((place - start) / size).long()
        return torch.div(place - start, size, rounding_mode="trunc").long()

    lengths = cell(end) + 1
    strides = torch.cat([lengths.new_ones(1), lengths[:-1].cumprod(0)])
    return (cell(pos) * strides).sum(1)


def _directed(edges: Tensor, flow: str) -> Tensor:
    inward = one_of(flow, "flow", ("source_to_target", "target_to_source")) == "source_to_target"
    return edges.flip(0) if inward else edges


def _splits(count: int | None, **clouds: tuple[Tensor, Tensor | None]) -> list[Any]:
    """Turn batch vectors, which give each point's cloud, into splits.

    If no batch vector is given, all the splits are None.
    """
    if all(batch is None for _, batch in clouds.values()):
        return [None] * len(clouds)
    batches = []
    for name, (points, batch) in clouds.items():
        if batch is None:
            batch = points.new_zeros(points.shape[0], dtype=torch.int64)
        if batch.shape != points.shape[:1]:
            raise ValueError(f"{name} has {len(points)} rows, but its batch has {len(batch)}")
        if not torch.compiler.is_compiling() and (batch[1:] < batch[:-1]).any():
            raise ValueError(f"the batch of {name} is not sorted")
        batches.append(batch.contiguous())
    if count is None or not torch.compiler.is_compiling():
        needed = 1 + max(int(batch[-1]) if batch.numel() else 0 for batch in batches)
        if count is not None and count < needed:
            raise ValueError(f"batch_size is {count}, but there are {needed} clouds")
        count = count or needed
    return [torch.searchsorted(b, torch.arange(count + 1, device=b.device)) for b in batches]
