"""The ground's height, under points and at the centres of cells."""

from typing import Any

import numpy as np

from voxlens.cloud import (
    GROUND,
    PointCloud,
    check_units,
    in_classes,
    is_finite,
    is_usable,
    metres_per_unit,
)
from voxlens.neighbors import interpolate
from voxlens.runtime import to_numpy
from voxlens.survey._cells import Cells
from voxlens.survey._ground import ground as find_ground
from voxlens.survey._points import call_for, given_back, with_heights
from voxlens.survey._raster import Raster, cells_of

RADIUS = 50.0  # metres
_CELLS_AT_ONCE = 1 << 22


class GroundSurface:
    """Through the points of a mask. Where it has none within the radius, it is NaN."""

    def __init__(
        self,
        cloud: PointCloud,
        mask: np.ndarray,
        device: Any,
        k: int = 10,
        power: float = 2.0,
        radius: float | None = None,
    ) -> None:
        rows = np.flatnonzero(mask)
        x, y = (cloud.points[:, axis][rows].astype(np.float64) for axis in (0, 1))
        # Ties go to the earlier row. In an order of their own, they fall alike in every tile.
        order = np.argsort(key := x + np.pi * y)
        shared = np.flatnonzero(np.diff(key[order]) == 0)
        shared = np.union1d(shared, shared + 1)
        tied = order[shared]
        order[shared] = tied[np.lexsort((cloud.points[rows[tied], 2], y[tied], x[tied], key[tied]))]
        self._cloud, self._points = cloud, cloud.points.take(rows[order], axis=0)
        self._alone = np.delete(rows[order], shared)  # in their place, and so on the surface
        check_units(cloud)
        radius = RADIUS / metres_per_unit(cloud)[0] if radius is None else radius
        self._options = {"k": k, "power": power, "radius": radius, "device": device}

    def heights(self, rows: slice = slice(None)) -> np.ndarray:
        """Of the cloud's points."""
        points, asked = self._cloud.points[rows], np.ones(len(self._cloud), bool)
        asked[self._alone] = False
        finite = is_finite(points)
        asking = np.flatnonzero(asked[rows] & finite)
        heights = np.zeros(len(points), points.dtype)
        heights[~finite] = np.nan
        heights[asking] = self.heights_of(points.take(asking, axis=0))
        return heights

    def heights_of(self, points: np.ndarray) -> np.ndarray:
        """Of any finite points."""
        return points[:, 2] - self._at(points[:, :2])

    def over(self, cells: Cells) -> np.ndarray:
        flat = np.empty(cells.rows * cells.columns)
        for first in range(0, len(flat), _CELLS_AT_ONCE):
            stop = min(first + _CELLS_AT_ONCE, len(flat))
            flat[first:stop] = self._at(cells.centers(first, stop))
        return flat.reshape(cells.rows, cells.columns)

    def _at(self, places: np.ndarray) -> np.ndarray:
        return interpolate(self._points[:, :2], self._points[:, 2], places, **self._options)


def height_above_ground(
    cloud: Any,
    ground: Any = None,
    *,
    k: int = 10,
    power: float = 2.0,
    radius: float | None = None,
    device: Any = None,
) -> Any:
    """Each point's z less the ground's.

    Args:
        ground: (n,) bool. By default class 2 if there is any, else `vx.ground(cloud)`.
        k: how many of the nearest ground points, in x and y, are blended as in `interpolate`.
        power: of the distance in their weights.
        radius: ground further away is left out. In the cloud's units; by default 50 m.

    Returns:
        (n,) floats, with NaN where the point is not finite or has no ground within `radius`.

    Raises:
        ValueError: there are points, but none is ground; they have no z; the CRS is geographic; or
            it is geocentric, and a default in metres is needed.

    >>> vx.height_above_ground([[0, 0, 10], [2, 0, 12], [1, 0, 30]], [True, True, False])
    array([ 0.,  0., 19.])
    """
    call, cloud = call_for(cloud, device), with_heights(cloud)
    surface = GroundSurface(cloud, _mask(cloud, ground, call.device), call.device, k, power, radius)
    return given_back(call, surface.heights())


def terrain(
    cloud: Any,
    resolution: float,
    ground: Any = None,
    *,
    k: int = 10,
    power: float = 2.0,
    radius: float | None = None,
    device: Any = None,
) -> Raster:
    """The ground's height at the centre of each cell.

    Args:
        resolution: a cell's edge, in the cloud's units.
        ground: as in `height_above_ground`. So are `k`, `power` and `radius`.

    Returns:
        a float64 `Raster` that spans the points, but for those that are withheld or noise. A cell
        is NaN where no ground is within `radius`.

    Raises:
        ValueError: as in `height_above_ground` and `rasterize`.

    >>> vx.terrain([[0.5, 0.5, 10], [2.5, 0.5, 12]], 1, [True, True]).values
    array([[10., 11., 12.]])
    """
    call, cloud = call_for(cloud, device), with_heights(cloud)
    cells = cells_of(cloud.points, is_usable(cloud), resolution)
    surface = GroundSurface(cloud, _mask(cloud, ground, call.device), call.device, k, power, radius)
    return Raster(given_back(call, surface.over(cells)), cells.bounds, cells.resolution, cloud.crs)


def _mask(cloud: PointCloud, ground: Any, device: Any) -> np.ndarray:
    if ground is None:
        mask = in_classes(cloud, GROUND) & is_usable(cloud)
        mask = mask if mask.any() else find_ground(cloud, device=device)
        cause = "no point is a finite last return that is neither withheld nor noise"
    else:
        mask = to_numpy(ground, "ground")
        if mask.shape != (len(cloud),) or (len(mask) and mask.dtype != bool):
            raise ValueError(
                f"ground is {mask.dtype} of shape {mask.shape}; expected a boolean for each of "
                f"{len(cloud):,} points"
            )
        mask, cause = mask.astype(bool) & is_finite(cloud.points), "the mask holds no finite point"
    if len(cloud) and not mask.any():
        raise ValueError(f"there is no ground: {cause}")
    return mask
