"""Interpolation, by inverse distance or over triangles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from voxlens.neighbors._forest import Forest, Queries, inclusive_bound
from voxlens.neighbors._search import checked_k, checked_radius, prepared
from voxlens.neighbors._triangles import corners_and_weights
from voxlens.reduce import as_real, working_dtype
from voxlens.runtime import Array, Call, kernels, non_negative_number, one_of, opaque_to_pytorch


@opaque_to_pytorch
def interpolate(
    points: Any,
    values: Any,
    queries: Any,
    k: int = 3,
    power: float = 1.0,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    method: str = "idw",
    device: Any = None,
) -> Any:
    """Each query's blend of the values at the points around it.

    By default the weights are `1 / (distance + 1e-8)**power`, normalised over the nearest `k`
    points that exist. Neighbours at distance 0 share all the weight.

    Args:
        values: (n, ...), a row for each point.
        k: how many points are blended, from 1 to 256.
        power: finite, and 0 or more.
        radius: points further away are left out.
        method: `"idw"`, or for 2-D points `"linear"`, which blends the corners that `triangles`
            gives. That is exact on a plane, and takes neither `k` nor `power`.

    Returns:
        (m, ...) in the dtype of `values`, and NaN where a query has no neighbour or triangle.
        Integers give float64, except that `k=1` keeps any dtype, for labels; then no neighbour
        gives 0.

    >>> vx.interpolate([[0.0, 0], [4, 0]], [10, 50], [[1.0, 0], [4, 0]]).round(3)
    array([20., 50.])
    """
    (k, power), radius = checked_blend(k, power), checked_radius(radius)
    linear = one_of(method, "method", ("idw", "linear")) == "linear"
    if linear and (k, power) != (3, 1):
        raise ValueError(f"k is {k} and power is {power:g}, but method='linear' takes neither")
    call, forest, asking, known = prepared(
        points, queries, k, splits, query_splits, device, values, planar=linear
    )
    if linear:
        return call.give(blend_linearly(call, forest, known, asking, radius), known)
    return call.give(blend(call, forest, known, asking, k, power, radius), known)


def neighbor_weights(
    points: Any,
    queries: Any,
    k: int,
    power: float,
    dtype: Any,
    *,
    splits: Any = None,
    query_splits: Any = None,
    radius: float = math.inf,
    device: Any = None,
) -> tuple[Any, Any]:
    """Return the (m, k) indices and weights that `interpolate` uses, with weights in `dtype`."""
    (k, power), radius = checked_blend(k, power), checked_radius(radius)
    call, forest, asking, _ = prepared(points, queries, k, splits, query_splits, device)
    found = _weighted(call, forest, asking, k, power, radius, np.dtype(dtype), result=True)
    return call.give(found[0]), call.give(found[1])


def checked_blend(k: Any, power: Any) -> tuple[int, float]:
    power = non_negative_number(power, "power")
    return checked_k(k), power


def _weighted(
    call: Call,
    forest: Forest,
    queries: Queries,
    k: int,
    power: float,
    radius: float,
    dtype: np.dtype,
    *,
    result: bool = False,
) -> tuple[Array, Array]:
    bound = inclusive_bound(radius, forest.dtype)
    distances, indices = forest.search(call, queries, k, bound, result=result)
    allocate = call.result if result else call.empty
    weights = distances if dtype == distances.dtype else allocate(indices.shape, dtype)
    call.run(kernels.interpolation_weights, distances, indices, len(indices), k, power, weights)
    return indices, weights


def blend_rows(call: Call, values: Array, indices: Array, weights: Array, out: Array) -> Array:
    count, k = indices.shape
    call.run(kernels.blend_rows, values, values.columns, indices, weights, count, k, out)
    return out


def blend(
    call: Call,
    forest: Forest,
    values: Array,
    queries: Queries,
    k: int,
    power: float,
    radius: float = math.inf,
) -> Array:
    """Interpolate `values` at the queries, by inverse distance."""
    if k == 1:
        nearest = forest.search(call, queries, 1, inclusive_bound(radius, forest.dtype))[1]
        fill = np.nan if values.dtype.kind in "fc" else 0
        return call.gather(call.take(values), nearest, fill, result=True)

    def weigh(piece: Queries, dtype: np.dtype) -> tuple[Array, Array]:
        return _weighted(call, forest, piece, k, power, radius, dtype)

    return _blend_in_pieces(call, values, queries, k, weigh)


def blend_linearly(
    call: Call, forest: Forest, values: Array, queries: Queries, radius: float
) -> Array:
    """Interpolate `values` at the queries, linearly over the Delaunay triangle around each."""

    def weigh(piece: Queries, dtype: np.dtype) -> tuple[Array, Array]:
        indices, weights = corners_and_weights(call, forest, piece, radius)
        return indices, call.take(weights, dtype)

    return _blend_in_pieces(call, values, queries, 3, weigh)


def _blend_in_pieces(
    call: Call,
    values: Array,
    queries: Queries,
    k: int,
    weigh: Callable[[Queries, np.dtype], tuple[Array, Array]],
) -> Array:
    """Take the queries a piece at a time, to bound the memory of their neighbour lists.

    A large k then needs no more than k = 3 does, and a huge cloud no more than about 2 GB.
    """
    dtype = values.dtype if values.dtype.kind in "fc" else np.dtype(np.float64)
    working, rows = working_dtype(dtype), queries.batch.rows
    out = call.result((rows, *values.shape[1:]), working)
    source = as_real(call.take(values, working))
    step = max(3 * min(rows, 2**25) // k, rows if call.capturing else 4096)
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        found = weigh(queries.rows(call, start, stop), source.dtype)
        blend_rows(call, source, *found, out.rows(start, stop))
        del found
    return call.take(out, dtype)
