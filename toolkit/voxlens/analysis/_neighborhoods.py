"""A cloud on a device, with the forest in which each point finds its own neighbours."""

from typing import Any, NamedTuple

from voxlens.cloud import check_units, z_scale
from voxlens.neighbors import Forest, z_scaled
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
    check_units(points)
    call = Call(device, cloud, given)
    batch = Batch.checked(call, given, cloud)
    taken = z_scaled(call, call.take(cloud, coordinate_dtype(cloud)), z_scale(points))
    return call, Neighborhoods(Forest(call, taken, batch).native, point_array(taken, batch))


def descriptions(**wanted: Array) -> kernels.Descriptions:
    return kernels.Descriptions(*map(wanted.get, kernels.Descriptions._fields))
