"""Furthest-point sampling."""

from typing import Any

import numpy as np

from voxlens.cloud import check_units, z_scale
from voxlens.neighbors._scaling import z_scaled
from voxlens.runtime import (
    Array,
    Batch,
    Call,
    coordinate_dtype,
    describe_integers,
    describe_points,
    describe_splits,
    kernels,
    opaque_to_pytorch,
    point_array,
    whole_number,
)


@opaque_to_pytorch
def furthest_points(
    points: Any, count: Any, *, splits: Any = None, start: Any = 0, device: Any = None
) -> Any:
    """Sample points of each cloud, each the furthest from those chosen before it.

    Ties go to the lowest index, so a cloud with too few distinct points repeats its first. A
    non-finite point is never chosen, and a cloud with no other gives -1.

    Args:
        count: how many: a number, or one for each cloud.
        start: the first sample, counted within each cloud: a number, or one for each cloud. Where
            that point is not finite, the first finite one is taken.

    Returns:
        int32 indices in one dimension, in the order chosen, cloud after cloud.

    Raises:
        ValueError: `count` is above a cloud's size, or `start` is beyond its points.

    >>> points = [[0.0, 0], [1, 0], [9, 0], [5, 0], [0, 0], [1, 0], [2, 0]]
    >>> vx.furthest_points(points, [3, 2], splits=[0, 4, 7])
    array([0, 2, 3, 4, 6], dtype=int32)
    """
    cloud, given = describe_points(points, "points"), describe_splits(splits)
    check_units(points)
    counts, starts = _describe_each(count, "count"), _describe_each(start, "start")
    call = Call(device, cloud, given, *(a for a in (counts, starts) if isinstance(a, Array)))
    batch = Batch.checked(call, given, cloud)
    for each in counts, starts:
        if isinstance(each, Array) and each.shape != (batch.clouds,):
            raise ValueError(
                f"{each.name} has shape {each.shape}; expected a number, or one for each of "
                f"{batch.clouds} clouds"
            )
    wanted = call.read(counts) if isinstance(counts, Array) else counts
    if batch.starts is None or not call.capturing:
        sizes = np.array([len(cloud)]) if batch.sizes is None else batch.sizes
        _check_range("count", wanted, sizes, (wanted < 0) | (wanted > sizes))
        if not (call.capturing and isinstance(starts, Array)):
            first = call.read(starts) if isinstance(starts, Array) else starts
            _check_range("start", first, sizes, ((first < 0) | (first >= sizes)) & (wanted > 0))
    samples = _batch_of_samples(call, wanted, batch.clouds)
    out = call.result((samples.rows,), np.int32)
    firsts: tuple[Array | None, int] = (
        (call.take(starts, np.int64), 0) if isinstance(starts, Array) else (None, starts)
    )
    if out.size:
        taken = z_scaled(call, call.take(cloud, coordinate_dtype(cloud)), z_scale(points))
        sampling = kernels.Sampling(samples, *firsts, False, out)
        call.run(kernels.furthest_points, point_array(taken, batch), sampling)
    return call.give(out)


def _describe_each(value: Any, name: str) -> Array | int:
    return describe_integers(value, name) if np.ndim(value) else whole_number(value, name)


def _check_range(name: str, values: np.ndarray | int, sizes: np.ndarray, outside: Any) -> None:
    if outside.any():
        cloud = int(outside.argmax())
        given = (
            f"{name} is {values}"
            if isinstance(values, int)
            else f"{name}[{cloud}] is {values[cloud]}"
        )
        raise ValueError(f"{given}, but cloud {cloud} has {sizes[cloud]} points")


def _batch_of_samples(call: Call, counts: np.ndarray | int, clouds: int) -> Batch:
    if isinstance(counts, int):
        return Batch(None, clouds, clouds * counts, counts)
    starts = np.zeros(clouds + 1, np.int64)
    np.cumsum(counts.astype(np.int64), out=starts[1:])
    return Batch(call.constant(starts), clouds, int(starts[-1]), int(counts.max(initial=0)))
