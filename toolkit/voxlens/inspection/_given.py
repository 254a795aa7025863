"""A user's arrays for the neighbour inspector, checked and copied."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.inspection._comparison import Rules
from voxlens.inspection._neighbors import NeighborSearch
from voxlens.inspection._summaries import in_one_unit
from voxlens.neighbors import checked_radius, z_scales
from voxlens.runtime import Batch, Call, describe_points, describe_splits, to_numpy


def batch_searches(
    points: Any, queries: Any, values: Any, compare: Any, device: Any, rules: Rules
) -> list[Callable[[], NeighborSearch]]:
    """Check the arrays, and return a function for each cloud that makes its search.

    Only a (B, n, 3) batch gets more than one. The arrays are copied now, and a search is made only
    when its cloud is shown.
    """
    points_z_scale, queries_z_scale = z_scales(points=points, queries=queries)
    points, queries = to_numpy(points, "points"), to_numpy(queries, "queries")
    batched = points.ndim == 3
    dims = describe_points(points, "points", batched=batched).shape[-1]
    describe_points(queries, "queries", batched=batched, dims=dims)
    if batched and len(queries) != len(points):
        raise ValueError(f"queries has {len(queries)} batches, but points has {len(points)}")
    if not queries.size:
        raise ValueError(f"queries has shape {queries.shape}; expected at least one query")
    rules = _checked_rules(rules, points, queries)
    values = None if values is None else _checked_values(values, points.shape[:-1])
    if compare is not None:
        compare = _checked_compare(compare, queries.shape[:-1], rules.most_neighbors)

    def deferred_search(batch: int) -> Callable[[], NeighborSearch]:
        def copy(array: Any) -> Any:
            if array is None:
                return None
            return np.array(array[batch] if batched else array, order="C")

        known = in_one_unit(PointCloud(copy(points)).points, points_z_scale)
        asked = in_one_unit(PointCloud(copy(queries)).points, queries_z_scale)
        return partial(NeighborSearch, known, asked, copy(values), copy(compare), device, rules)

    return [deferred_search(batch) for batch in range(len(points) if batched else 1)]


def _checked_rules(given: Rules, points: np.ndarray, queries: np.ndarray) -> Rules:
    rules = Rules(radius=checked_radius(given.radius), exclude_self=bool(given.exclude_self))
    if given.splits is not None or given.query_splits is not None:
        if points.ndim == 3:
            raise ValueError(f"points has shape {points.shape}; with splits, expected (n, 3)")
        cloud, asked = describe_points(points, "points"), describe_points(queries, "queries")
        shared = given.query_splits is None and len(points) == len(queries)
        ours, theirs = (
            None if splits is None else describe_splits(to_numpy(splits, name), name)
            for splits, name in (
                (given.splits, "splits"),
                (given.splits if shared else given.query_splits, "query_splits"),
            )
        )
        call = Call("host", cloud)
        batch = Batch.checked(call, ours, cloud)
        asking = batch.for_queries(call, theirs, asked, "query_splits")
        if ours is not None:
            rules = rules._replace(splits=batch.stored(), query_splits=asking.stored())
    alike = points.shape == queries.shape and np.all(rules.splits == rules.query_splits)
    if rules.exclude_self and not alike:
        raise ValueError(
            "exclude_self takes query i to be point i, so queries needs the rows and the splits "
            "of points"
        )
    return rules


def _checked_values(values: Any, rows: tuple[int, ...]) -> np.ndarray:
    values = to_numpy(values, "values")
    if values.dtype.kind not in "biuf":
        raise TypeError(f"values has dtype {values.dtype}; expected real numbers")
    if len(rows) == 2 and rows[1] > 1 and values.shape == (*rows, rows[1]):
        raise ValueError(
            f"values has shape {values.shape}, which may be (B, n, C) or (B, C, n). Pass "
            "values[..., None] if it is the first, or else values.swapaxes(1, 2)[..., None]"
        )
    if values.shape[: len(rows)] == rows:
        return values
    if len(rows) == 2 and values.ndim == 3 and values.shape[::2] == rows:
        return values.transpose(0, 2, 1)  # PointNet++'s (B, C, M)
    raise ValueError(f"values has shape {values.shape}; expected {rows} first, a row a point")


def _checked_compare(compare: Any, rows: tuple[int, ...], most: int) -> np.ndarray:
    compare = to_numpy(compare, "compare")
    if compare.dtype.kind not in "iu":
        raise TypeError(f"compare has dtype {compare.dtype}; expected integer indices")
    if compare.shape == rows:
        compare = compare[..., None]
    if compare.shape[:-1] != rows or not 1 <= compare.shape[-1] <= most:
        raise ValueError(
            f"compare has shape {compare.shape}; expected {rows} and then k, from 1 to {most}"
        )
    return compare.astype(np.int64)
