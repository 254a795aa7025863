"""A cloud on a device, with the forest in which each point finds its own neighbours."""

from typing import Any, NamedTuple

from voxlens.cloud import warn_of_units
from voxlens.neighbors import Forest
from voxlens.runtime import (
    Array,
    Batch,
    Call,
    coordinate_dtype,
    describe_points,
    describe_splits,
    kernels,
    point_array,
)


class Neighborhoods(NamedTuple):
    forest: kernels.Forest
    points: kernels.PointArray


def neighborhoods(
    points: Any, splits: Any, device: Any, dims: int = 0
) -> tuple[Call, Neighborhoods]:
    cloud, given = describe_points(points, "points", dims=dims), describe_splits(splits)
    warn_of_units(points)
    call = Call(device, cloud, given)
    batch, taken = Batch.checked(call, given, cloud), call.take(cloud, coordinate_dtype(cloud))
    return call, Neighborhoods(Forest(call, taken, batch).native, point_array(taken, batch))


def descriptions(**wanted: Array) -> kernels.Descriptions:
    return kernels.Descriptions(*map(wanted.get, kernels.Descriptions._fields))
