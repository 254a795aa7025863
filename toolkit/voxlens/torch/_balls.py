"""The searches of `voxlens.compat` whose radius may hold far more points than they return.

To bound their memory, they count the neighbours first, and then take the queries in pieces.
"""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voxlens import neighbors
from voxlens.runtime import MOST_ROWS, describe, kernels, point_array, whole_number
from voxlens.torch._arguments import integer, real, tensors
from voxlens.torch._distances import with_derivatives
from voxlens.torch._library import operator
from voxlens.torch._neighbors import empty_lists

_SAME_POINT = 1e-5**0.5  # pointops always includes points this near, whatever the radii
_PACKET = 32  # this many queries walk the tree together, so their order does not matter


def pairs_at_once(points: Tensor) -> int:
    """How many (query, point) pairs to hold in memory. A GPU needs more of them to stay busy."""
    return max(2**20 if points.is_cpu else 2**22, points.shape[0])


def spaced_within(
    points: Tensor,
    queries: Tensor,
    k: int,
    min_radius: float,
    max_radius: float,
    splits: Tensor,
    query_splits: Tensor,
) -> tuple[Tensor, Tensor]:
    """Like `knn`, but among the points between two radii.

    Where there are more than `k`, it takes those at evenly spaced ranks of distance.
    """
    points, queries, splits, query_splits = tensors(
        points=points, queries=queries, splits=splits, query_splits=query_splits
    )
    radii = real(min_radius, "min_radius"), real(max_radius, "max_radius")
    return _spaced_within(
        points, queries, integer(k, "nsample"), *radii, splits, query_splits, None
    )


def _differentiable(points: Tensor, queries: Tensor, *search: Any) -> tuple[Tensor, Tensor]:
    distances, indices = _spaced_within(points.detach(), queries.detach(), *search)
    return with_derivatives(points, queries, distances, indices, False, search[-1]), indices


@operator(empty_lists, _differentiable)
def _spaced_within(
    points: Tensor,
    queries: Tensor,
    k: int,
    min_radius: float,
    max_radius: float,
    splits: Tensor,
    query_splits: Tensor,
    device: str | None,
) -> tuple[Tensor, Tensor]:
    distances, indices = empty_lists(points, queries, whole_number(k, "nsample"))
    balls = _Balls(points, queries, splits, query_splits, device)
    same = neighbors.inclusive_bound(_SAME_POINT, balls.dtype)
    outer = max(neighbors.bound_below(max(max_radius, _SAME_POINT), balls.dtype), same)
    counts = balls.count(outer)
    # Each list is sorted by distance: first the points that coincide with the query, then those
    # inside `min_radius`, which are skipped, and then the rest.
    coinciding = skipped = torch.zeros_like(counts)
    if hollow := min_radius > _SAME_POINT:
        coinciding = balls.count(same)
        inner = max(neighbors.bound_below(min_radius, balls.dtype), same)
        skipped = balls.count(inner) - coinciding

    for piece in _pieces(counts + k, pairs_at_once(points)):
        near, rows, starts = balls.lists(piece, outer, counts[piece])
        ranks, padding = _spaced_ranks(counts[piece, None] - skipped[piece, None], k)
        if hollow:
            ranks += torch.where(ranks >= coinciding[piece, None], skipped[piece, None], 0)
        entries = ranks.add_(starts[:-1, None]).masked_fill_(padding, -1)
        distances.index_copy_(0, balls.order[piece], near.take(entries))
        indices.index_copy_(0, balls.order[piece], rows.take(entries))
        del near, rows
    return distances, indices


class _Balls:
    """Radius searches for pieces of the queries.

    `order` sorts the queries so that near ones are together, which makes each piece quick to
    search.
    """

    def __init__(self, points: Tensor, queries: Tensor, *where: Any) -> None:
        call, self._forest, asking, _ = neighbors.prepared(points, queries, 1, *where)
        self._call, self.dtype = call, self._forest.dtype
        order = call.result((len(queries),), np.int32)
        call.run(kernels.spatial_order, point_array(asking.points, asking.batch), _PACKET, order)
        self._queries = neighbors.Queries(call.gather(asking.points, order), asking.batch)
        self.order = call.give(order).long()

    def _asking(self, piece: slice) -> kernels.Queries:
        queries = self._queries.rows(self._call, piece.start, piece.stop)
        return kernels.Queries(point_array(queries.points, queries.batch), None, False)

    def count(self, bound: float) -> Tensor:
        call, rows = self._call, len(self.order)
        counts, asking = call.result((rows,), np.int32), self._asking(slice(0, rows))
        call.run(kernels.count_neighbors, self._forest.native, asking, bound, MOST_ROWS, counts)
        return call.give(counts).long()

    def lists(self, piece: slice, bound: float, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the lists that `NeighborIndex.radius` would, with one entry of padding added."""
        call, starts = self._call, torch.nn.functional.pad(counts.cumsum(0), (1, 0))
        total, longest = torch.stack([starts[-1], counts.max()]).tolist()
        near, rows = call.result((total + 1,), self.dtype), call.result((total + 1,), np.int32)
        call.fill(near.rows(total, total + 1), np.inf)
        call.fill(rows.rows(total, total + 1), -1)
        splits = call.take(describe(starts, "splits"))
        out = kernels.Neighbors(near, rows, longest, splits, kernels.Listing.DISTANCES)
        call.run(kernels.search, self._forest.native, self._asking(piece), bound, out)
        return call.give(near), call.give(rows), starts


def _spaced_ranks(counts: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return (m, k) evenly spaced ranks below the (m, 1) `counts`, and a mask of the padding."""
    places = torch.arange(k, device=counts.device)
    # To round as pointops does, this divides in float32, and by a tensor: given a plain number,
    # PyTorch on CUDA would multiply by its reciprocal.
    steps = (counts.float() / torch.full((), float(k), device=counts.device)).clamp(min=1)
    return (steps * places).long(), places >= counts


def _pieces(sizes: Tensor, most: int) -> list[slice]:
    """Cut the rows into runs whose sizes, after the run's first, add up to less than `most`."""
    _, lengths = (sizes.cumsum(0) // most).unique_consecutive(return_counts=True)
    bounds = [0, *lengths.cumsum(0).tolist()]
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def _cut(splits: Tensor, piece: slice) -> Tensor:
    return splits.clamp(piece.start, piece.stop) - piece.start


def _empty_edges(points: Tensor, *_: Any) -> Tensor:
    return points.new_empty((2, torch.library.get_ctx().new_dynamic_size()), dtype=torch.int64)


@operator(_empty_edges)
def edges_within(
    points: Tensor,
    queries: Tensor,
    k: int,
    radius: float,
    splits: Tensor | None,
    query_splits: Tensor | None,
    device: str | None,
) -> Tensor:
    """Like `first_within`, but as (2, E) int64 pairs of query and point, with no padding."""
    index = neighbors.NeighborIndex(points, splits=splits, device=device)
    counts = index.count(queries, radius, splits=query_splits, limit=k)
    width = int(counts.max()) if len(counts) else 0
    step = max(pairs_at_once(points) // max(width, 1), 1)
    edges = [counts.new_empty((2, 0), dtype=torch.int64)]
    for start in range(0, len(queries), step):
        piece = slice(start, min(start + step, len(queries)))
        lists = neighbors.first_within(
            points,
            queries[piece],
            radius,
            max(int(counts[piece].max()), 1),
            splits=splits,
            query_splits=None if query_splits is None else _cut(query_splits, piece),
            device=device,
        )
        query, place = (lists >= 0).nonzero().unbind(1)
        edges.append(torch.stack([start + query, lists[query, place].long()]))
    return torch.cat(edges, dim=1)
