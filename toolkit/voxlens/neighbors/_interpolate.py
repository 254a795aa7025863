"""Inverse-distance interpolation."""

import math
from typing import Any

import numpy as np

from voxlens.cloud import warn_of_units
from voxlens.neighbors._forest import MOST_NEIGHBORS, Forest
from voxlens.neighbors._index import describe_queries
from voxlens.reduce import as_real, working_dtype
from voxlens.runtime import (
    Array,
    Call,
    coordinate_dtype,
    describe_points,
    describe_rows,
    kernels,
    real_number,
    whole_number,
)


def interpolate(
    points: Any, values: Any, queries: Any, k: int = 3, power: float = 1.0, *, device: Any = None
) -> Any:
    """Each query's blend of the values at its k nearest points.

    Weights are `1 / (distance + 1e-8)**power`, normalised over the neighbours that exist; the
    result is NaN where none does. Neighbours at distance 0 share all the weight. Integer values
    give float64, except that `k=1` keeps any dtype, for labels (0 where there is no neighbour).

    >>> vx.interpolate([[0.0, 0], [4, 0]], [10, 50], [[1.0, 0], [4, 0]]).round(3)
    array([20., 50.])
    """
    k, power = checked_blend(k, power)
    cloud = describe_points(points, "points")
    warn_of_units(points)
    known = describe_rows(values, "values", len(cloud), "point")
    asked = describe_queries(queries, cloud)
    call, dtype = Call(device, cloud, known, asked), coordinate_dtype(cloud, asked)
    forest = Forest(call, call.take(cloud, dtype), len(asked))
    return call.give(blend(call, forest, known, call.take(asked, dtype), k, power))


def checked_blend(k: Any, power: Any) -> tuple[int, float]:
    power = real_number(power, "power")
    if not 0 <= power < math.inf:
        raise ValueError(f"power is {power}; expected a finite number, 0 or more")
    return whole_number(k, "k", 1, MOST_NEIGHBORS), power


def weighted_neighbors(
    call: Call, forest: Forest, queries: Array, k: int, power: float, dtype: np.dtype
) -> tuple[Array, Array]:
    """(m, k) indices, and weights of `dtype`."""
    shape = (len(queries), k)
    distances, indices = call.empty(shape, forest.dtype), call.empty(shape, np.int32)
    forest.search(call, queries, distances, indices)
    weights = distances if dtype == distances.dtype else call.empty(shape, dtype)
    call.run(kernels.interpolation_weights, distances, indices, len(queries), k, power, weights)
    return indices, weights


def blend_rows(call: Call, values: Array, indices: Array, weights: Array, out: Array) -> Array:
    count, k = indices.shape
    call.run(kernels.blend_rows, values, values.columns, indices, weights, count, k, out)
    return out


def blend(call: Call, forest: Forest, values: Array, queries: Array, k: int, power: float) -> Array:
    inexact = values.dtype.kind in "fc"
    if k == 1:
        nearest = call.empty((len(queries), 1), np.int32)
        forest.search(call, queries, call.empty(nearest.shape, forest.dtype), nearest)
        return call.gather(call.take(values), nearest, np.nan if inexact else 0, result=True)

    dtype = values.dtype if inexact else np.dtype(np.float64)
    working = working_dtype(dtype)
    out = call.result((len(queries), *values.shape[1:]), working)
    source = as_real(call.take(values, working))
    # In pieces, so that a large k takes no more working memory than k = 3, nor a huge cloud 2 GB.
    step = max(3 * min(len(queries), 2**25) // k, 4096)
    for start in range(0, len(queries), step):
        stop = min(start + step, len(queries))
        found = weighted_neighbors(call, forest, queries.rows(start, stop), k, power, source.dtype)
        blend_rows(call, source, *found, out.rows(start, stop))
        del found
    return call.take(out, dtype)
