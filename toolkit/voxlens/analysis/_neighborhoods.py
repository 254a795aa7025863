"""A cloud on a device, with the forest in which each point finds its own neighbours."""

from typing import Any, NamedTuple

from voxlens.cloud import PointCloud, Role, Roles, check_units, z_scale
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
    points: Any,
    splits: Any,
    device: Any,
    dims: int = 0,
    *,
    usable_only: bool = False,
    also: Array | None = None,
) -> tuple[Call, Neighborhoods]:
    """Builds a cloud's forest. `usable_only` leaves out withheld points and noise.

    `also` is another argument that the call will take.
    """
    cloud, given = describe_points(points, "points", dims=dims), describe_splits(splits)
    check_units(points)
    call = Call(device, cloud, given, also)
    batch = Batch.checked(call, given, cloud)
    taken = call.take(cloud, coordinate_dtype(cloud))
    if usable_only:
        taken = only_usable(call, points, taken)
    taken = z_scaled(call, taken, z_scale(points))
    return call, Neighborhoods(Forest(call, taken, batch).native, point_array(taken, batch))


def only_usable(call: Call, cloud: Any, points: Array) -> Array:
    """The cloud's `points`, with NaN for any that are withheld or noise."""
    if not isinstance(cloud, PointCloud):
        return points
    return usable_points(Roles(call, cloud, points), points.shape[1])


def usable_points(roles: Roles, dims: int) -> Array:
    """The first `dims` coordinates. Unusable points become NaN, so that all keep their rows."""
    call, points = roles.call, roles.points
    if dims == points.shape[1] and len(roles.rows(Role.USABLE)) == len(points):
        return points
    usable = call.empty((len(points), dims), points.dtype)
    call.run(kernels.usable_points, point_array(points), roles.bits, dims, usable)
    return usable


def descriptions(**wanted: Array | None) -> kernels.Descriptions:
    return kernels.Descriptions(*map(wanted.get, kernels.Descriptions._fields))
