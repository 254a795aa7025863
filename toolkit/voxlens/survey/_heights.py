"""The ground's height, under points and at the centres of cells."""

from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, Role, check_same_place, horizontal_crs, roles_of, upward
from voxlens.runtime import Array, describe, kernels, opaque_to_pytorch, point_array
from voxlens.survey._ground import find_ground
from voxlens.survey._ground_model import GroundModel
from voxlens.survey._raster import Raster, sampled, scale_of_values
from voxlens.survey._rasterize import cells_of
from voxlens.survey._scan import SurveyScan


@opaque_to_pytorch
def height_above_ground(
    cloud: Any,
    ground: Any = None,
    *,
    k: int | None = None,
    power: float | None = None,
    radius: float | None = None,
    device: Any = None,
) -> Any:
    """How far each point is above the ground, which is linear over its Delaunay triangles.

    A point that has no triangle, as at a survey's edge, gets a blend of the nearest ground points.
    Withheld points and noise get a height, but are never ground.

    Args:
        ground: (n,) bool, or a `Raster` of the terrain. By default classes 2, 8 and 9 if there is
            any class 2, else `vx.ground(cloud)`.
        k: how many ground points a blend has, as in `interpolate`; by default 10. Passing it, or
            `power`, gives the blend everywhere.
        power: the exponent of the distance in the blend's weights; by default 2.
        radius: ground further away is left out. In the cloud's units; by default 50 m.

    Returns:
        (n,) floats in z's unit, with NaN where the point is not finite or has no ground within
        `radius`. They are positive upwards, even where z is a depth.

    Raises:
        ValueError: there are points, but none is ground; they have no z; x and y are degrees; or
            the CRS is geocentric, and a default in metres is needed.

    >>> points = [[0, 0, 10], [4, 0, 14], [0, 4, 10], [1, 1, 30]]
    >>> vx.height_above_ground(points, [True, True, True, False])
    array([ 0.,  0.,  0., 19.])
    """
    if isinstance(ground, Raster) and (k, power, radius) != (None, None, None):
        raise ValueError("k, power and radius are for ground points, but ground is a Raster")
    scan = scan_with_ground(cloud, ground, device)
    return scan.call.give(heights_of(scan, ground, k, power, radius))


@opaque_to_pytorch
def terrain(
    cloud: Any,
    resolution: float,
    ground: Any = None,
    *,
    k: int | None = None,
    power: float | None = None,
    radius: float | None = None,
    bounds: Any = None,
    device: Any = None,
) -> Raster:
    """The ground's z at the centre of each cell, linear over its Delaunay triangles.

    Args:
        resolution: a cell's edge, in the cloud's units.
        ground: a mask. It, `k`, `power` and `radius` are as in `height_above_ground`.
        bounds: as in `rasterize`.

    Returns:
        a `Raster` that spans the points, but for those that are withheld or noise. A cell that has
        no triangle within `radius` is NaN, unless it holds a point: then it gets the blend. The
        values are float64, if the device has float64.

    Raises:
        ValueError: as in `height_above_ground` and `rasterize`.

    >>> points = [[0.5, 0.5, 10], [2.5, 0.5, 12], [0.5, 1.5, 20]]
    >>> vx.terrain(points, 1, [True, True, True]).values
    array([[20., nan, nan],
           [10., 11., 12.]])
    """
    if isinstance(ground, Raster):
        raise TypeError("ground is a Raster; expected a mask of the points that make the terrain")
    mask = None if ground is None else describe(ground, "ground")
    scan = SurveyScan(cloud, device, mask)
    call, cells = scan.call, cells_of(scan, resolution, bounds)
    _settle_ground(scan, mask)
    measured = call.fill(call.empty((cells.size + 1,), np.uint8), 0)
    call.run(kernels.mark_cells, cells.number(call, scan.points, scan.bits), len(scan), measured)
    levels = GroundModel(scan, k, power, radius).over(cells, measured)
    return Raster(call.give(levels), cells.bounds, cells.resolution, scan.crs)


def is_ground_classified(present: Role) -> bool:
    """Whether the classes say where the ground is, given all the roles that the points have.

    They do once any point has class 2. Water alone is not enough, and the ground is then found.
    """
    return Role.NAMES_GROUND in present


def classified_ground(cloud: PointCloud) -> np.ndarray | None:
    """The mask that the cloud's classes give, or None where the ground has to be found."""
    roles = roles_of(cloud)
    if not is_ground_classified(Role(int(np.bitwise_or.reduce(roles)))):
        return None
    return roles & np.uint8(Role.GROUND) > 0


def scan_with_ground(cloud: Any, ground: Any, device: Any) -> SurveyScan:
    """Take the cloud in, and give its ground points that role unless `ground` is a raster."""
    if isinstance(ground, Raster):
        return SurveyScan(cloud, device)
    mask = None if ground is None else describe(ground, "ground")
    scan = SurveyScan(cloud, device, mask)
    _settle_ground(scan, mask)
    return scan


def heights_of(scan: SurveyScan, ground: Any, *options: Any) -> Array:
    """Return the heights of a scan from `scan_with_ground`. `options` go to `GroundModel`."""
    if not isinstance(ground, Raster):
        return GroundModel(scan, *options).heights()
    check_same_place(scan, ground, ("cloud", "ground"))
    if _has_z_axis(scan) and _has_z_axis(ground) and not _have_one_z(scan, ground):
        raise ValueError(
            "the cloud's z and the raster's values differ in unit or direction. Bring the cloud "
            "into the raster's system with cloud.to_crs(ground.crs)"
        )
    call, points = scan.call, scan.points
    levels = call.take(sampled(call, ground, points), points.dtype)
    heights = call.result(levels.shape, levels.dtype)
    given = point_array(points), None, len(points), levels
    call.run(kernels.subtract_levels, *given, scan.upward, heights)
    return heights


def _has_z_axis(thing: SurveyScan | Raster) -> bool:
    return thing.crs != horizontal_crs(thing.crs)


def _have_one_z(scan: SurveyScan, raster: Raster) -> bool:
    return (scan.z_scale, scan.upward) == (scale_of_values(raster), upward(raster))


def _settle_ground(scan: SurveyScan, mask: Array | None) -> None:
    """Mark the scan's ground: by the mask if there is one, else by the classes or the filter."""
    if mask is not None:
        if mask.shape != (len(scan),) or (len(mask) and mask.dtype != bool):
            raise ValueError(
                f"ground is {mask.dtype} of shape {mask.shape}; expected a boolean for each of "
                f"{len(scan):,} points"
            )
        cause = "the mask holds no finite point that is neither withheld nor noise"
    elif is_ground_classified(scan.present):
        return
    else:
        mask = find_ground(scan)
        cause = "no point is a finite last return that is neither withheld nor noise"
    if len(scan):
        scan.set_ground(scan.call.take(mask))
        if not len(scan.rows(Role.GROUND)):
            raise ValueError(f"there is no ground: {cause}")
