"""Search and sampling in ragged batches."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor

from voxlens import neighbors
from voxlens.torch._arguments import (
    distance_dtype,
    in_one_unit,
    integer,
    optional,
    real,
    tensor,
    tensors,
)
from voxlens.torch._distances import with_derivatives
from voxlens.torch._library import device_name, operator

# An operator's kernel does not need `@opaque_to_pytorch`, which takes 2 µs a call.
_plain_knn = inspect.unwrap(neighbors.knn)


def knn(
    points: Any,
    queries: Any,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    device: Any = None,
) -> tuple[Tensor, Tensor]:
    """`vx.knn`: `(distances, indices)` of the `k` nearest within `radius`.

    The distances are differentiable in `points` and `queries`. Padding and a distance of 0 give no
    gradient.

    >>> points = [[0.0, 0], [1, 0], [0, 0]]
    >>> vx.torch.knn(points, points, 2, splits=[0, 2, 3])[1].tolist()
    [[0, 1], [1, 0], [2, -1]]
    """
    search = search_options(k, radius, splits, query_splits, device)
    points, queries = in_one_unit(points, queries)
    return _knn(*tensors(points=points, queries=queries), *search)


def first_within(
    points: Any,
    queries: Any,
    radius: float,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    device: Any = None,
) -> Tensor:
    """`ball_query` for ragged batches: the first `k` points strictly within `radius`.

    Returns:
        (m, k) int32, ascending and padded with -1.

    >>> vx.torch.first_within([[9.0, 0], [1, 0], [0, 0]], [[0.0, 0]], 2, 3)
    tensor([[ 1,  2, -1]], dtype=torch.int32)
    """
    search = search_options(k, radius, splits, query_splits, device)
    points, queries = in_one_unit(points, queries)
    return _first_within(*tensors(points=points, queries=queries), *search)


def furthest_points(
    points: Any, count: Any, *, splits: Any = None, start: Any = 0, device: Any = None
) -> Tensor:
    """`vx.furthest_points`: flat indices. `count` and `start` may be given for each cloud.

    >>> vx.torch.furthest_points([[0.0, 0], [1, 0], [9, 0], [5, 5]], [2, 1], splits=[0, 3, 4])
    tensor([0, 2, 3], dtype=torch.int32)
    """
    amounts = *_one_or_each(count, "count"), *_one_or_each(start, "start")
    splits = optional(splits, "splits")
    points, _ = in_one_unit(points, None)
    return _furthest_points(*tensors(points=points), splits, *amounts, device_name(device))


def search_options(k: Any, radius: Any, splits: Any, query_splits: Any, device: Any) -> tuple:
    batches = optional(splits, "splits"), optional(query_splits, "query_splits")
    return integer(k, "k"), real(radius, "radius"), *batches, device_name(device)


def _one_or_each(value: Any, name: str) -> tuple[int, Tensor | None]:
    """Split an argument in two, as a schema needs: a number for all clouds, or one for each."""
    if isinstance(value, (Tensor, list, tuple, range)) or getattr(value, "ndim", 0) > 0:
        return 0, tensor(value, name)
    return integer(value, name), None


def _lists(queries: Tensor, k: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return queries.new_empty((queries.shape[0], k), dtype=dtype)


def empty_lists(points: Tensor, queries: Tensor, k: int, *_: Any) -> tuple[Tensor, Tensor]:
    return _lists(queries, k, distance_dtype(points, queries)), _lists(queries, k)


def _differentiable_knn(points: Tensor, queries: Tensor, *search: Any) -> tuple[Tensor, Tensor]:
    distances, indices = _knn(points.detach(), queries.detach(), *search)
    return with_derivatives(points, queries, distances, indices, False, search[-1]), indices


@operator(empty_lists, _differentiable_knn)
def _knn(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> tuple[Tensor, Tensor]:
    return _plain_knn(
        points, queries, k, splits=splits, query_splits=query_splits, radius=radius, device=device
    )


@operator(lambda points, queries, k, *_: _lists(queries, k))
def _first_within(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> Tensor:
    return neighbors.first_within(
        points, queries, radius, k, splits=splits, query_splits=query_splits, device=device
    )


def _empty_samples(
    points: Tensor, splits: Tensor | None, count: int, counts: Tensor | None, *_: Any
) -> Tensor:
    if counts is not None:
        count = torch.library.get_ctx().new_dynamic_size()
    elif splits is not None:
        count = count * (splits.shape[0] - 1)
    return points.new_empty((count,), dtype=torch.int32)


@operator(_empty_samples)
def _furthest_points(
    points: Tensor,
    splits: Tensor | None,
    count: int,
    counts: Tensor | None,
    start: int,
    starts: Tensor | None,
    device: str | None,
) -> Tensor:
    count, start = count if counts is None else counts, start if starts is None else starts
    return neighbors.furthest_points(points, count, splits=splits, start=start, device=device)
