"""Isolated points: birds, false echoes and strays."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis._neighborhoods import usable_points
from voxlens.cloud import (
    Frame,
    PointCloud,
    Roles,
    check_not_degrees,
    metres_per_unit,
    upward,
    z_scale,
)
from voxlens.neighbors import MOST_NEIGHBORS, Forest, z_scaled
from voxlens.runtime import (
    Call,
    coordinate_dtype,
    describe_points,
    kernels,
    opaque_to_pytorch,
    point_array,
    positive_number,
    whole_number,
)

ISOLATION_RADIUS = 5.0  # metres


class Isolation(NamedTuple):
    """A row for each point.

    Attributes:
        mask: whether it is isolated.
        radii: the radius that it was judged by, which grows where the scan is sparse.
        reaches: no point further away than this, in x and y, affects its result.
    """

    mask: np.ndarray
    radii: np.ndarray
    reaches: np.ndarray


@opaque_to_pytorch
def isolated(cloud: Any, *, radius: float | None = None, count: int = 5, device: Any = None) -> Any:
    """Find the birds, false echoes and strays of an aerial scan.

    A point is isolated if it has fewer than `count` others within `radius`, which
    [grows where the scan is sparse](neighborhoods.md#isolated-points). Only its surroundings
    decide, so tree crowns, wires and the sparse parts of a survey are kept. Points that are not
    finite, withheld, or of the noise classes 7 and 18 take no part, and are marked too.

    Args:
        radius: in the unit of x and y. By default 5 m, converted by the CRS. A cloud that has no
            CRS is taken to be in metres.
        count: from 1 to 255.

    Returns:
        (n,) bool, true for isolated points.

    Raises:
        ValueError: x and y are degrees, or the CRS is geocentric.

    >>> field = [[x, y, 0] for x in range(10) for y in range(10)]
    >>> vx.isolated([*field, [4.5, 4.5, 3], [4.5, 4.5, 20], [4.5, 4.5, -15]])[-3:]
    array([False,  True,  True])
    """
    count = whole_number(count, "count", 1, MOST_NEIGHBORS - 1)
    across, roles = metres_per_unit(cloud)[0], _taken_in(cloud, device)
    if radius is None and not Frame.of(cloud).crs and roles.box and roles.z_range:
        check_not_degrees(roles.box, roles.z_range)
    radius = ISOLATION_RADIUS / across if radius is None else positive_number(radius, "radius")
    flags = roles.call.result(roles.bits.shape, bool)
    _flag(cloud, roles, radius, count, kernels.Isolation(flags, None, None))
    return roles.call.give(flags)


def isolation(part: PointCloud, radius: float, count: int, device: Any) -> Isolation:
    """As `isolated`, with the reasons, for a cloud that may be only a part of a survey."""
    roles = _taken_in(part, device)
    call, shape, dtype = roles.call, roles.bits.shape, roles.points.dtype
    flags, radii, reaches = (call.result(shape, each) for each in (np.dtype(bool), dtype, dtype))
    _flag(part, roles, radius, count, kernels.Isolation(flags, radii, reaches))
    return Isolation(call.give(flags), call.give(radii), call.give(reaches))


def _taken_in(cloud: Any, device: Any) -> Roles:
    points = describe_points(cloud, "cloud")
    call = Call(device, points)
    return Roles(call, cloud, call.take(points, coordinate_dtype(points)))


def _flag(cloud: Any, roles: Roles, radius: float, count: int, out: kernels.Isolation) -> None:
    call, (rows, dims) = roles.call, roles.points.shape
    spacings, neighbors = call.empty((rows,), roles.points.dtype), call.empty((rows,), np.int32)
    places = usable_points(roles, 2)
    forest = Forest(call, places).native
    call.run(kernels.nth_neighbors, forest, point_array(places), count, spacings, neighbors)
    del places, forest  # so that one tree is held at a time

    points = usable_points(roles, dims)
    if dims == 3:
        points = z_scaled(call, points, z_scale(cloud) * upward(cloud))
    forest = Forest(call, points).native
    call.run(
        kernels.flag_isolated, forest, point_array(points), radius, count, spacings, neighbors, out
    )
