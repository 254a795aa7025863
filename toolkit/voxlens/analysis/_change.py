"""What changed between two scans, and whether that is more than their noise."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis._neighborhoods import only_usable
from voxlens.cloud import check_comparable
from voxlens.neighbors import Forest, Queries, inclusive_bound, z_scaled, z_scales
from voxlens.runtime import (
    Array,
    Batch,
    Call,
    coordinate_dtype,
    describe,
    describe_points,
    kernels,
    non_negative_number,
    opaque_to_pytorch,
    positive_number,
)
from voxlens.runtime.kernels import Changes, Cylinders

CHANGE_NAMES = Changes._fields
_DTYPES = {"significant": bool, "count_before": np.int32, "count_after": np.int32}


class ChangeScales(NamedTuple):
    """The lengths that `m3c2` works with."""

    radius: float
    normal_radius: float
    depth: float

    @classmethod
    def of(cls, radius: Any, normal_radius: Any = None, depth: Any = None) -> "ChangeScales":
        radius = positive_number(radius, "radius")
        if normal_radius is not None:
            normal_radius = positive_number(normal_radius, "normal_radius")
        if depth is not None:
            depth = positive_number(depth, "depth")
        return cls(radius, normal_radius or 2 * radius, depth or 4 * radius)

    @property
    def reach(self) -> float:
        """No point further from a core point than this affects its result."""
        return max(self.normal_radius, math.hypot(self.radius, self.depth))


@opaque_to_pytorch
def m3c2(
    before: Any,
    after: Any,
    radius: float,
    *,
    core: Any = None,
    normal_radius: float | None = None,
    depth: float | None = None,
    normals: Any = None,
    registration_error: float = 0.0,
    device: Any = None,
) -> dict[str, Any]:
    """How far the surface has moved along its normal between two scans, and how sure that is.

    This is M3C2 (Lague, Brodu and Leroux, 2013). A cylinder stands on each core point, along the
    normal of `before`. The change is the distance between the two scans' means within it. See
    [Change](change.md). Points that are not finite, withheld or noise take no part. All lengths,
    given or returned, are in the unit of x and y.

    | name | value |
    | --- | --- |
    | `distance` | the mean of `after` less that of `before`. NaN if either has no point there |
    | `uncertainty` | 1.96 x (its standard error + `registration_error`): the 95% level |
    | `significant` | bool: the size of `distance` is over `uncertainty` |
    | `count_before`, `count_after` | int32: each scan's points in the cylinder |
    | `spread_before`, `spread_after` | their standard deviation along it, divided by n - 1 |
    | `normals` | (m, 3): its axis. NaN with fewer than three distinct points to fit it to |

    A spread needs two points. Without both spreads, the uncertainty is NaN and nothing is
    significant.

    Args:
        before: (n, 3), as is `after`.
        radius: of the cylinder, which should hold ten or more points of each scan.
        core: the (m, 3) places to measure at. By default the points of `before`.
        normal_radius: the normal is fitted to the points of `before` within this distance, and has
            z >= 0. By default twice `radius`.
        depth: how far the cylinder reaches each way, and so the greatest change that it can find.
            By default four times `radius`.
        normals: directions to measure along in place of the fitted ones: (m, 3), or (3,) for all.
            They may have any length. One that is zero or not finite gives NaN.
        registration_error: how far the two scans may be out of alignment.

    Returns:
        a dict of those arrays, each with a row for each core point.

    Raises:
        ValueError: the scans have different CRSs or vertical datums, or are in degrees.

    >>> floor = np.mgrid[:9, :9, :1].reshape(3, -1).T
    >>> change = vx.m3c2(floor, floor + [0, 0, 0.5], 1, registration_error=0.1)
    >>> [change[name][40].item() for name in ("distance", "uncertainty", "significant")]
    [0.5, 0.196, True]
    """
    scales = ChangeScales.of(radius, normal_radius, depth)
    registration_error = non_negative_number(registration_error, "registration_error")
    clouds = {"before": before, "after": after}
    if core is not None and core is not before:
        clouds["core"] = core
    given = [describe_points(cloud, name, dims=3) for name, cloud in clouds.items()]
    rows = len(given[2] if "core" in clouds else given[0])
    directions = None if normals is None else _described_normals(normals, rows)
    check_comparable(**clouds)
    call, dtype = Call(device, *given, directions), coordinate_dtype(*given)

    earlier, later, *places = (
        z_scaled(call, only_usable(call, cloud, call.take(points, dtype)), z_scale)
        for cloud, points, z_scale in zip(clouds.values(), given, z_scales(**clouds), strict=True)
    )
    first, second = Forest(call, earlier), Forest(call, later)
    asking = places[0] if places else earlier
    queries = first.ordered(call, Queries(asking, Batch.of(asking), own=not places))
    cylinders = Cylinders(
        normals=None if directions is None else call.take(directions, dtype),
        has_one_normal=directions is not None and directions.shape == (3,),
        normal_bound=inclusive_bound(scales.normal_radius, dtype),
        bound=inclusive_bound(scales.radius, dtype),
        depth=scales.depth,
        registration_error=registration_error,
    )
    out = {
        name: call.result((rows, 3) if name == "normals" else (rows,), _DTYPES.get(name, dtype))
        for name in CHANGE_NAMES
    }
    call.run(
        kernels.measure_change, first.native, second.native, queries, cylinders, Changes(**out)
    )
    return {name: call.give(array) for name, array in out.items()}


def _described_normals(normals: Any, rows: int) -> Array:
    given = describe(normals, "normals")
    if given.dtype.kind not in "iuf":
        raise TypeError(f"normals has dtype {given.dtype}; expected real numbers")
    if given.shape not in ((rows, 3), (3,)):
        raise ValueError(
            f"normals has shape {given.shape}; expected ({rows}, 3), a row for each core point, or "
            "(3,) for all"
        )
    return given
