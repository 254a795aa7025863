"""PointNet++'s batched operators, with Open3D's shapes. `voxlens.torch` adds their gradients."""

from typing import Any

import numpy as np

from voxlens.neighbors import Forest, Queries, checked_radius, exclusive_bound
from voxlens.reduce import Grouping
from voxlens.runtime import (
    Array,
    Batch,
    Call,
    checked_indices,
    coordinate_dtype,
    describe,
    describe_integers,
    describe_points,
    kernels,
    opaque_to_pytorch,
    point_array,
    take_as,
    whole_number,
)
from voxlens.runtime.kernels import Listing

__all__ = [
    "ball_query",
    "furthest_point_sampling",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
]


@opaque_to_pytorch
def three_nn(queries: Any, points: Any, *, device: Any = None) -> tuple[Any, Any]:
    """The three of `points` (B, M, 3) that are nearest to each of `queries` (B, N, 3).

    Returns:
        `(squared distances, indices)`, each (B, N, 3), nearest first. With fewer than three points
        the rest is inf and index 0.

    >>> vx.ops.three_nn([[[0.0, 0, 0]]], [[[3.0, 0, 0], [2, 0, 0]]])
    (array([[[ 4.,  9., inf]]]), array([[[1, 0, 0]]], dtype=int32))
    """
    asked = describe_points(queries, "queries", batched=True)
    cloud = _same_batches(points, "points", asked)
    call = Call(device, asked, cloud)
    distances, indices = _search(call, cloud, asked, 3, Listing.SQUARED)
    return call.give(distances), call.give(indices)


@opaque_to_pytorch
def ball_query(
    points: Any, centers: Any, radius: float, nsample: int, *, device: Any = None
) -> Any:
    """For each of `centers` (B, M, 3), the first `points` (B, N, 3) strictly within `radius`.

    Args:
        nsample: how many to keep, 1 or more.

    Returns:
        (B, M, nsample) int32, ascending and padded with the first; 0 where there is none.

    >>> vx.ops.ball_query([[[9.0, 0, 0], [1, 0, 0], [0, 0, 0]]], [[[0.0, 0, 0]]], 2, 4)
    array([[[1, 2, 1, 1]]], dtype=int32)
    """
    radius, nsample = checked_radius(radius), whole_number(nsample, "nsample", 1)
    cloud = describe_points(points, "points", batched=True)
    asked = _same_batches(centers, "centers", cloud)
    call = Call(device, cloud, asked)
    bound = exclusive_bound(radius, coordinate_dtype(cloud, asked))
    return call.give(_search(call, cloud, asked, nsample, Listing.BALL, bound)[1])


@opaque_to_pytorch
def furthest_point_sampling(points: Any, sample_size: int, *, device: Any = None) -> Any:
    """Choose `sample_size` of `points` (B, N, 3), each the furthest from those before it.

    Returns:
        (B, sample_size) int32. The first is 0, and ties go to the lowest index. No later one is a
        non-finite point.

    Raises:
        ValueError: samples are asked for, and N is 0.

    >>> vx.ops.furthest_point_sampling([[[0.0, 0, 0], [1, 0, 0], [9, 0, 0], [5, 0, 0]]], 3)
    array([[0, 2, 3]], dtype=int32)
    """
    cloud = describe_points(points, "points", batched=True)
    sample_size = whole_number(sample_size, "sample_size")
    if sample_size and len(cloud) and cloud.shape[1] == 0:
        raise ValueError(f"points has shape {cloud.shape}: there is nothing to sample")
    call = Call(device, cloud)
    out = call.result((len(cloud), sample_size), np.int32)
    if out.size:
        taken = call.take(cloud, coordinate_dtype(cloud))
        job = kernels.Sampling(Batch(None, len(cloud), out.size, sample_size), None, 0, True, out)
        call.run(kernels.furthest_points, point_array(taken), job)
    return call.give(out)


@opaque_to_pytorch
def three_interpolate(features: Any, indices: Any, weights: Any, *, device: Any = None) -> Any:
    """Blend `features` (B, C, M), by `indices` and `weights` (B, N, 3).

    Returns:
        (B, C, N) in the features' dtype; float64 if those are integers.

    Raises:
        IndexError: an index is negative, or not below M.

    >>> vx.ops.three_interpolate([[[10.0, 20.0]]], [[[0, 1, 1]]], [[[0.5, 0.25, 0.25]]])
    array([[[15.]]])
    """
    source = _describe_features(features, "features")
    batches, channels, length = source.shape
    call, rows, shares = _blending(source, indices, weights, length, device)
    values = call.take(source, shares.dtype)
    count = rows.shape[1]
    out = call.result((batches, channels, count), shares.dtype)
    call.run(kernels.blend_channels, values, batches, channels, length, rows, shares, count, out)
    return call.give(call.take(out, _blend_dtype(source)), source)


@opaque_to_pytorch
def three_interpolate_grad(
    grad: Any, indices: Any, weights: Any, M: int, *, device: Any = None
) -> Any:
    """The gradient of `three_interpolate`'s features.

    Args:
        grad: (B, C, N), the gradient of the result of `three_interpolate`.
        indices: those that `three_interpolate` was given.
        weights: those that it was given.
        M: the number of points in the features.

    Returns:
        (B, C, M) in the dtype of `grad`; float64 if `grad` holds integers.

    Raises:
        IndexError: an index is negative, or not below M.

    >>> vx.ops.three_interpolate_grad([[[2.0]]], [[[0, 1, 1]]], [[[0.5, 0.25, 0.25]]], 3)
    array([[[1., 1., 0.]]])
    """
    source, length = _describe_features(grad, "grad"), whole_number(M, "M")
    batches, channels, count = source.shape
    call, rows, shares = _blending(source, indices, weights, length, device)
    if rows.shape[1] != count:
        raise ValueError(f"indices has shape {rows.shape}, but grad has {source.shape}")
    size = whole_number(batches * length, "B x M")
    flat = call.empty((whole_number(rows.size, "the size of indices"),), np.int32)
    call.run(kernels.flatten_indices, rows, batches, 3 * count, length, flat)
    # With channels last, this is an index-add of whole rows.
    values = call.take(source.moved_axis(1, 2), shares.dtype).view((batches * count, channels))
    out = call.fill(call.empty((size, channels), shares.dtype), 0)
    Grouping(flat, size).combine(call, out, values, "add", shares)
    out = call.take(out, _blend_dtype(source))
    return call.give(out.view((batches, length, channels)).moved_axis(2, 1), source)


def _same_batches(value: Any, name: str, other: Array) -> Array:
    points = describe_points(value, name, batched=True, dims=other.shape[-1])
    if len(points) != len(other):
        raise ValueError(f"{name} has {len(points)} batches, but {other.name} has {len(other)}")
    return points


def _search(
    call: Call, points: Array, queries: Array, k: int, listing: Listing, bound: float = np.inf
) -> tuple[Array, Array]:
    dtype, shape = coordinate_dtype(points, queries), (*queries.shape[:2], k)
    asking = Queries(call.take(queries, dtype), Batch.of(queries))
    forest = Forest(call, call.take(points, dtype), None, asking.batch.rows)
    distances, indices = forest.search(call, asking, k, bound, listing, result=True)
    return distances.view(shape), indices.view(shape)


def _describe_features(value: Any, name: str) -> Array:
    features = describe(value, name)
    if len(features.shape) != 3:
        raise ValueError(f"{name} has shape {features.shape}; expected (B, C, n)")
    if features.dtype.kind == "c":
        raise TypeError(f"{name} has dtype {features.dtype}; expected real numbers")
    return features


def _blend_dtype(features: Array) -> np.dtype:
    return features.dtype if features.dtype.kind == "f" else np.dtype(np.float64)


def _blending(
    features: Array, indices: Any, weights: Any, length: int, device: Any
) -> tuple[Call, Array, Array]:
    rows, shares = describe_integers(indices, "indices"), describe(weights, "weights")
    if len(rows.shape) != 3 or (rows.shape[0], rows.shape[2]) != (len(features), 3):
        raise ValueError(f"indices has shape {rows.shape}; expected ({len(features)}, N, 3)")
    if shares.shape != rows.shape:
        raise ValueError(f"weights has shape {shares.shape}, but indices has {rows.shape}")
    call = Call(device, features, rows, shares)
    rows = checked_indices(call, rows, "indices", length, f"there are {length} points")[0]
    return call, rows, take_as(call, shares, coordinate_dtype(features), f"{features.name} is")
