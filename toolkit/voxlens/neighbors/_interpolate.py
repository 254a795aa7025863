"""Inverse-distance interpolation."""

import math
from typing import Any

import numpy as np

from voxlens.neighbors._forest import Forest, Queries, inclusive_bound
from voxlens.neighbors._search import checked_k, checked_radius, prepared
from voxlens.reduce import as_real, working_dtype
from voxlens.runtime import Array, Call, kernels, real_number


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
    device: Any = None,
) -> Any:
    """Each query's blend of the values at its nearest points.

    Weights are `1 / (distance + 1e-8)**power`, normalised over the neighbours that exist.
    Neighbours at distance 0 share all the weight.

    Args:
        values: (n, ...), a row for each point.
        k: how many points are blended, from 1 to 256.
        power: finite, and 0 or more.
        radius: points further away are left out.

    Returns:
        (m, ...) in the dtype of `values`, and NaN where a query has no neighbour. Integers give
        float64, except that `k=1` keeps any dtype, for labels; then no neighbour gives 0.

    >>> vx.interpolate([[0.0, 0], [4, 0]], [10, 50], [[1.0, 0], [4, 0]]).round(3)
    array([20., 50.])
    """
    (k, power), radius = checked_blend(k, power), checked_radius(radius)
    call, forest, asking, known = prepared(points, queries, k, splits, query_splits, device, values)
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
    """The (m, k) indices and weights that `interpolate` blends with. `dtype` is the weights'."""
    (k, power), radius = checked_blend(k, power), checked_radius(radius)
    call, forest, asking, _ = prepared(points, queries, k, splits, query_splits, device)
    found = _weighted(call, forest, asking, k, power, radius, np.dtype(dtype), result=True)
    return call.give(found[0]), call.give(found[1])


def checked_blend(k: Any, power: Any) -> tuple[int, float]:
    power = real_number(power, "power")
    if not 0 <= power < math.inf:
        raise ValueError(f"power is {power}; expected a finite number, 0 or more")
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
    inexact = values.dtype.kind in "fc"
    if k == 1:
        nearest = forest.search(call, queries, 1, inclusive_bound(radius, forest.dtype))[1]
        return call.gather(call.take(values), nearest, np.nan if inexact else 0, result=True)

    dtype = values.dtype if inexact else np.dtype(np.float64)
    working = working_dtype(dtype)
    rows = queries.batch.rows
    out = call.result((rows, *values.shape[1:]), working)
    source = as_real(call.take(values, working))
    # In pieces, so that a large k takes no more working memory than k = 3, nor a huge cloud 2 GB.
    step = max(3 * min(rows, 2**25) // k, rows if call.capturing else 4096)
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        piece = queries.rows(call, start, stop)
        found = _weighted(call, forest, piece, k, power, radius, source.dtype)
        blend_rows(call, source, *found, out.rows(start, stop))
        del found
    return call.take(out, dtype)
