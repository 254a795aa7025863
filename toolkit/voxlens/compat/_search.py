"""torch_cluster's searches: by voxlens in up to three dimensions, and by PyTorch in more.

`x` holds the points and `y` the queries. "Lists" are (m, k) indices into `x`, a row for each query,
padded with -1. "Edges" are (2, E) int64: the queries, ascending, above the points.
"""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

import voxlens.torch as vxt
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.runtime import MOST_ROWS


def rows(points: Tensor) -> Tensor:
    """Return the points as (n, d), with at least two columns and at least float32's precision."""
    points = points.detach()
    if points.ndim != 2:
        points = points[:, None] if points.ndim == 1 else points.flatten(1)
    if points.dtype != torch.float64:
        points = points.float() if points.is_floating_point() else points.double()
    return torch.nn.functional.pad(points, (0, 1)) if points.shape[1] == 1 else points


def nearest(
    x: Tensor,
    y: Tensor,
    k: int,
    x_splits: Tensor | None,
    y_splits: Tensor | None,
    cosine: bool = False,
) -> Tensor:
    x, y = rows(x), rows(y)
    if cosine:  # between unit vectors, the distance rises with the angle
        x, y = x / x.norm(dim=1, keepdim=True), y / y.norm(dim=1, keepdim=True)
    if x.shape[1] <= 3 and k <= MOST_NEIGHBORS:
        return vxt.knn(x, y, k, splits=x_splits, query_splits=y_splits)[1]
    return _nearest_by_brute_force(x, y, k, x_splits, y_splits)


def within(
    x: Tensor,
    y: Tensor,
    r: float,
    k: int,
    x_splits: Tensor | None,
    y_splits: Tensor | None,
    loops: bool = True,
    most: int | None = None,
) -> Tensor:
    """Return edges to each query's first `k` points within `r`.

    Self-loops are then dropped unless `loops` is true, and at most `most` edges of each query are
    kept. Users pass a huge `k` to ask for all neighbours, so no lists of that width are made.
    """
    x, y = rows(x), rows(y)
    if x.shape[1] > 3:
        found = _within_by_brute_force(x, y, r, k, x_splits, y_splits)
    elif k > MOST_NEIGHBORS:
        found = vxt.edges_within(x, y, min(k, MOST_ROWS), float(r), x_splits, y_splits, None)
    else:
        return edges(
            vxt.first_within(x, y, r, k, splits=x_splits, query_splits=y_splits), loops, most
        )
    found = found if loops else found[:, found[0] != found[1]]
    return found if most is None else _at_most(found, most)


def partners(x: Tensor, y: Tensor, x_splits: Tensor | None, y_splits: Tensor | None) -> Tensor:
    """Return the nearest row of `y` for each row of `x`."""
    if (
        x_splits is not None
        and y_splits is not None
        and ((x_splits.diff() > 0) & (y_splits.diff() == 0)).any()
    ):
        raise ValueError("a cloud of batch_x has no points in batch_y")
    return nearest(y, x, 1, y_splits, x_splits)[:, 0].long()


def furthest(points: Tensor, splits: Tensor, counts: Tensor, starts: Tensor) -> Tensor:
    points = rows(points)
    if points.shape[1] <= 3:
        return vxt.furthest_points(points, counts, splits=splits, start=starts).long()
    samples = [splits.new_empty(0, dtype=torch.int64)]
    for cloud, count, start in zip(_clouds(splits), counts.tolist(), starts, strict=True):
        if count > cloud.stop - cloud.start:
            raise ValueError(f"{count} samples are more than a cloud of {len(points[cloud])} has")
        own, sample = points[cloud], start.view(1)
        gaps = torch.where(own.isfinite().all(1), torch.inf, -1).to(own.dtype)
        for _ in range(count):
            samples.append(cloud.start + sample)
            gaps = gaps.fmin((own - own[sample]).square().sum(1))
            sample = gaps.argmax().view(1)
    return torch.cat(samples)


def edges(lists: Tensor, loops: bool = True, most: int | None = None) -> Tensor:
    if not loops:
        own = torch.arange(lists.shape[0], device=lists.device)
        lists = lists.masked_fill(lists == own[:, None], -1)
    if most is not None:
        lists = lists.masked_fill((lists >= 0).cumsum(1) > most, -1)
    query, place = (lists >= 0).nonzero().unbind(1)
    return torch.stack([query, lists[query, place].long()])


def _at_most(edges: Tensor, k: int) -> Tensor:
    """Keep the first `k` edges of each query."""
    queries = edges[0]
    ranks = torch.arange(edges.shape[1], device=edges.device) - torch.searchsorted(queries, queries)
    return edges[:, ranks < k]


def _clouds(splits: Tensor) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise(splits.tolist()))


@torch.compiler.disable
def _nearest_by_brute_force(
    x: Tensor, y: Tensor, k: int, x_splits: Tensor | None, y_splits: Tensor | None
) -> Tensor:
    """Ties go to the lowest index."""
    lists = torch.full((len(y), min(k, len(x) + 1)), -1, device=y.device)
    for first_query, first_point, distances in _all_distances(x, y, x_splits, y_splits):
        least, order = (best[:, :k] for best in distances.sort(dim=1, stable=True))
        found = torch.where(least.isfinite(), first_point + order, -1)
        lists[first_query : first_query + len(found), : found.shape[1]] = found
    return lists


@torch.compiler.disable
def _within_by_brute_force(
    x: Tensor, y: Tensor, r: float, k: int, x_splits: Tensor | None, y_splits: Tensor | None
) -> Tensor:
    found = [y.new_empty((2, 0), dtype=torch.int64)]
    for first_query, first_point, distances in _all_distances(x, y, x_splits, y_splits):
        query, point = (distances < r).nonzero().unbind(1)
        found.append(_at_most(torch.stack([first_query + query, first_point + point]), k))
    return torch.cat(found, dim=1)


def _all_distances(
    x: Tensor, y: Tensor, x_splits: Tensor | None, y_splits: Tensor | None
) -> Iterator[tuple[int, int, Tensor]]:
    """Yield the distances from a few queries at a time to all the points of their cloud.

    Each item is `(first query's row, first point's row, distances)`.
    """
    if x_splits is None or y_splits is None:
        x_splits, y_splits = torch.tensor([0, len(x)]), torch.tensor([0, len(y)])
    for cloud, queries in zip(_clouds(x_splits), _clouds(y_splits), strict=True):
        step = vxt.pairs_at_once(x) // max(len(x[cloud]), 1)
        for start in range(queries.start, queries.stop, step):
            asked = y[start : min(start + step, queries.stop)]
            # A matrix product would be quicker, but loses the small distances to rounding.
            distances = torch.cdist(asked, x[cloud], compute_mode="donot_use_mm_for_euclid_dist")
            yield start, cloud.start, distances
