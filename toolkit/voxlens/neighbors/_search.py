"""Searches that build their tree, use it once and drop it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxlens.neighbors._forest import Forest, Queries, exclusive_bound, inclusive_bound
from voxlens.neighbors._scaling import z_scaled, z_scales
from voxlens.runtime import (
    Array,
    Batch,
    Call,
    coordinate_dtype,
    describe_points,
    describe_rows,
    describe_splits,
    kernels,
    opaque_to_pytorch,
    real_number,
    whole_number,
)
from voxlens.runtime.kernels import MOST_NEIGHBORS, Listing

_NO_VALUES = object()


@opaque_to_pytorch
def knn(
    points: Any,
    queries: Any,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    device: Any = None,
) -> tuple[Any, Any]:
    """`NeighborIndex(points).knn(queries, k)`, for points that are searched once.

    Args:
        k: how many neighbours, from 1 to 256.
        radius: points further away are left out.

    Returns:
        `(distances, indices)`, each (m, k), nearest first and padded with inf and -1.

    >>> vx.knn([[0.0, 0], [1, 0], [5, 0]], [[4.0, 0]], k=2)
    (array([[1., 3.]]), array([[2, 1]], dtype=int32))
    >>> points = [[0.0, 0], [9, 0], [1, 0], [5, 0]]
    >>> vx.knn(points, points, k=2, splits=[0, 2, 4])[1][:, 1]
    array([1, 0, 3, 2], dtype=int32)
    """
    k, radius = checked_k(k), checked_radius(radius)
    call, forest, asking, _ = prepared(points, queries, k, splits, query_splits, device)
    found = forest.search(call, asking, k, inclusive_bound(radius, forest.dtype), result=True)
    return call.give(found[0]), call.give(found[1])


def first_within(
    points: Any,
    queries: Any,
    radius: float,
    k: int,
    *,
    splits: Any = None,
    query_splits: Any = None,
    device: Any = None,
) -> Any:
    """Return the (m, k) lowest indices strictly within `radius`, ascending and padded with -1."""
    k, radius = whole_number(k, "k", 1), checked_radius(radius)
    call, forest, asking, _ = prepared(points, queries, 1, splits, query_splits, device)
    bound = exclusive_bound(radius, forest.dtype)
    return call.give(forest.search(call, asking, k, bound, Listing.FIRSTS, result=True)[1])


def nearest_each_way(a: Any, b: Any, splits: Any, query_splits: Any, device: Any) -> list[Any]:
    """Find each point's nearest in the other cloud, with one sort of each cloud.

    Return three arrays for the points of `a`, and then three for those of `b`: the (n, 1) squared
    distances, the (n, 1) indices, and the (n,) numbers of their clouds. A point that has no
    nearest gets inf, -1, and the number after the last cloud's.
    """
    first, second = _described(a, b, ("a", "b"))
    call, of_a, of_b = _taken(first, second, (1, 1), splits, query_splits, device)
    forest_a = Forest(call, of_a.points, of_a.batch, len(second))
    forest_b = Forest(call, of_b.points, of_b.batch, len(first))
    found: list[Array] = []
    for queries, own, other in (of_a, forest_a, forest_b), (of_b, forest_b, forest_a):
        ordered = queries._replace(order=own.order(call))
        squares, rows = other.search(
            call, ordered, 1, listing=Listing.SQUARED_DISTANCES, result=True
        )
        numbers = call.empty((other.batch.rows,), np.int32)
        call.run(kernels.number_clouds, other.batch, numbers)
        clouds = call.gather(numbers, rows.view((len(rows),)), other.batch.clouds, result=True)
        found += squares, rows, clouds
    return [call.give(array) for array in found]


def prepared(
    points: Any,
    queries: Any,
    k: int,
    splits: Any,
    query_splits: Any,
    device: Any,
    values: Any = _NO_VALUES,
    *,
    planar: bool = False,
) -> tuple[Call, Forest, Queries, Any]:
    """Check a search's arguments, and build its forest.

    Return the call, the forest, the queries, and `values` described as a row for each point, or
    None. With `planar`, the points must be 2-D and the forest is always a tree, as triangles need.
    """
    (cloud, asked), known = _described(points, queries, ("points", "queries")), None
    if values is not _NO_VALUES:
        known = describe_rows(values, "values", len(cloud), "point")
    if planar and (in_3d := [a for a in (cloud, asked) if len(a) and a.shape[-1] == 3]):
        raise ValueError(
            f"{in_3d[0].name} has shape {in_3d[0].shape}, but triangles lie in a plane; expected "
            "(n, 2), such as points[:, :2]"
        )
    scales = z_scales(points=points, queries=queries)
    call, searched, asking = _taken(cloud, asked, scales, splits, query_splits, device, known)
    forest = Forest(call, searched.points, searched.batch, len(asked), k, needs_tree=planar)
    return call, forest, asking, known


def _described(points: Any, queries: Any, names: tuple[str, str]) -> tuple[Array, Array]:
    cloud = describe_points(points, names[0])
    return cloud, describe_points(queries, names[1], dims=cloud.shape[-1] if len(cloud) else 0)


def _taken(
    cloud: Array,
    asked: Array,
    scales: Sequence[float],
    splits: Any,
    query_splits: Any,
    device: Any,
    known: Array | None = None,
) -> tuple[Call, Queries, Queries]:
    """Put both sides on the device, in one dtype and with z multiplied by their `scales`."""
    given = describe_splits(splits)
    shared = query_splits is None or query_splits is splits
    given_queries = given if shared else describe_splits(query_splits, "query_splits")
    call = Call(device, cloud, known, asked, given, given_queries)
    dtype = coordinate_dtype(cloud, asked)
    batch = asking = Batch.checked(call, given, cloud)
    if not shared:
        asking = batch.for_queries(call, given_queries, asked, "query_splits")
    elif len(asked) != len(cloud):
        asking = batch.for_queries(call, None, asked, "query_splits")
    searched = Queries(z_scaled(call, call.take(cloud, dtype), scales[0]), batch)
    if asking is batch and _is_same_array(cloud, asked) and scales[0] == scales[1]:
        return call, searched, Queries(searched.points, batch, own=True)
    return call, searched, Queries(z_scaled(call, call.take(asked, dtype), scales[1]), asking)


def _is_same_array(a: Array, b: Array) -> bool:
    return (a.address, a.shape, a.strides, a.dtype) == (b.address, b.shape, b.strides, b.dtype)


def checked_k(k: Any) -> int:
    return whole_number(k, "k", 1, MOST_NEIGHBORS)


def checked_radius(radius: Any) -> float:
    radius = radius if type(radius) is float else real_number(radius, "radius")
    if not radius >= 0:
        raise ValueError(f"radius is {radius}; expected 0 or more")
    return radius
