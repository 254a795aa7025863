"""The motion that takes a cloud into another coordinate reference system."""

import functools
import math
from typing import Any

import numpy as np

from voxlens.cloud._bounds import is_finite
from voxlens.cloud._crs import parsed_crs, same_horizontal_crs

_DEEPEST_SCAN = 50_000  # metres
_EPSG_BEFORE_UTM_ZONE_1 = {"N": 32600, "S": 32700}


class Reprojection:
    """A `Motion` into another CRS.

    z always gets the new unit, but changes its datum only if both systems have a vertical axis.
    """

    def __init__(self, wkt: str | None, crs: Any, points: np.ndarray) -> None:
        import pyproj

        source = _checked_source(wkt, points)
        if isinstance(crs, str) and crs.strip().lower() == "utm":
            target = _utm_zone(source, points)
        else:
            try:
                target = pyproj.CRS.from_user_input(crs)
            except pyproj.exceptions.CRSError:
                raise ValueError(
                    f'crs is {crs!r}; expected "utm", a code such as "EPSG:2154", WKT or a '
                    "pyproj CRS"
                ) from None
            if len(target.axis_info) < 2:
                raise ValueError(f"the CRS {target.name!r} has no x and y")
        self.wkt: str = target.to_wkt()
        self._source, self._target = source, target
        in_space = source.is_geocentric or target.is_geocentric
        self._moves_z = in_space or (_has_z(source) and _has_z(target))
        if self._moves_z:
            source, target = source.to_3d(), target.to_3d()
            self._z_before = _metres_up(self._source) / _metres_up(source)
            self._z_after = _metres_up(target) / _metres_up(self._target)
        else:
            self._z_before, self._z_after = 1.0, _metres_up(source) / _metres_up(target)
            source, target = source.to_2d(), target.to_2d()
        in_place = not self._moves_z and same_horizontal_crs(source.to_wkt(), target.to_wkt())
        self._transformer = None if in_place else _transformer(source, target)

    def moved(self, points: np.ndarray) -> np.ndarray:
        finite = is_finite(points)
        moved = self._unchecked(points)
        if lost := np.count_nonzero(finite & ~is_finite(moved)):
            first = points[np.argmax(finite & ~is_finite(moved))].tolist()
            raise ValueError(
                f"{lost:,} points, such as {first}, cannot be taken from {self._source.name!r} to "
                f"{self._target.name!r}. Is the cloud's crs right, and is x the easting or "
                "longitude? A change of height may also need a grid that PROJ lacks"
            )
        moved[~finite] = np.nan
        return moved

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        """Finite differences of a metre along each axis. In degrees: east, north and up."""
        start = self._unchecked(points)
        before = _metres_along_axes(self._source, points)
        after = _metres_along_axes(self._target, start)
        with np.errstate(all="ignore"):
            steps = [self._unchecked(points + axis / before) - start for axis in np.eye(3)]
            return np.stack([step * after for step in steps], axis=-1)

    def _unchecked(self, points: np.ndarray) -> np.ndarray:
        x, y, z = (points[:, axis].astype(np.float64) for axis in range(3))
        z *= self._z_before
        if self._transformer:
            axes = (x, y, z) if self._moves_z else (x, y)
            self._transformer.transform(*axes, inplace=True)
        return np.stack([x, y, z * self._z_after], axis=1)


def utm_zone_of(wkt: str | None, points: np.ndarray) -> str:
    """The WKT of the zone that `to_crs("utm")` takes for these (n, 3) points."""
    return _utm_zone(_checked_source(wkt, points), points).to_wkt()


def _checked_source(wkt: str | None, points: np.ndarray) -> Any:
    if not (source := parsed_crs(wkt)):
        has = f"the cloud's crs, {wkt!r}, is no CRS" if wkt else "the cloud has no CRS"
        raise ValueError(f'{has}. Say what it is first, as in cloud.crs = "EPSG:4326"')
    if source.is_geocentric:
        _check_near_the_surface(source, points)
    return source


def _check_near_the_surface(geocentric: Any, points: np.ndarray) -> None:
    """Files in map coordinates are sometimes labelled geocentric, and PROJ takes any depth."""
    finite = points[is_finite(points)] * geocentric.axis_info[0].unit_conversion_factor
    if not len(finite):
        return
    depth = geocentric.ellipsoid.semi_minor_metre - np.linalg.norm(finite, axis=1).max()
    if depth > _DEEPEST_SCAN:
        raise ValueError(
            f"the CRS {geocentric.name!r} is geocentric, by which the points lie about "
            f"{depth / 1000:,.0f} km under the ground. Set cloud.crs to the one that they are in"
        )


def _has_z(crs: Any) -> bool:
    return len(crs.axis_info) > 2


def _metres_up(crs: Any) -> float:
    """The metres in a unit of z, negative for a depth. Beside degrees, the unit is a metre."""
    if not _has_z(crs):
        return 1.0 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    axis = crs.axis_info[2]
    return -axis.unit_conversion_factor if axis.direction == "down" else axis.unit_conversion_factor


def _metres_along_axes(crs: Any, points: np.ndarray) -> np.ndarray:
    """The metres in a unit of x, y and z. In degrees, they differ from point to point."""
    unit, up = crs.axis_info[0].unit_conversion_factor, abs(_metres_up(crs))
    if not crs.is_geographic:
        return np.array([unit, unit, up])
    # The radii of the parallel and of the meridian's curve. `unit` is in radians here.
    latitude, geod = points[:, 1] * unit, crs.get_geod()
    with np.errstate(invalid="ignore"):
        w = np.sqrt(1 - geod.es * np.sin(latitude) ** 2)
        east, north = geod.a * np.cos(latitude) / w, geod.a * (1 - geod.es) / w**3
    return np.stack([east * unit, north * unit, np.full(len(points), up)], axis=1)


# A survey is reprojected chunk by chunk, and PROJ is slow to search for a transformation.
@functools.lru_cache(maxsize=16)
def _transformer(source: Any, target: Any) -> Any:
    import pyproj

    try:
        # A "ballpark" only renames the datum, which can be hundreds of metres off.
        return pyproj.Transformer.from_crs(source, target, always_xy=True, allow_ballpark=False)
    except pyproj.exceptions.ProjError:
        raise ValueError(
            f"PROJ knows no way from {source.name!r} to {target.name!r}, or lacks the grid for "
            "it (see `pyproj sync`). A CRS without a vertical part keeps the heights as they are"
        ) from None


def _utm_zone(source: Any, points: np.ndarray) -> Any:
    """The middle point's zone: on WGS 84 or, if PROJ knows no way there, on the source's datum."""
    import pyproj
    from pyproj.crs.coordinate_operation import UTMConversion

    finite = points[is_finite(points)]
    if not len(finite):
        raise ValueError("the cloud has no finite point to choose a UTM zone by")
    if source.geodetic_crs is None:
        raise ValueError(f"the CRS {source.name!r} is a local one, with no place on the Earth")
    # A real point, since halfway between 179 degrees east and west is the other side of the world.
    middle = finite[np.argpartition(finite[:, 0], len(finite) // 2)[len(finite) // 2]]
    roughly = pyproj.Transformer.from_crs(source.to_2d(), "EPSG:4326", always_xy=True)
    longitude, latitude, _ = roughly.transform(*middle.tolist())
    if not (math.isfinite(longitude) and -80 <= latitude <= 84):
        raise ValueError(
            f"the point {middle.tolist()} in {source.name!r} is not between 80° south and 84° "
            "north, where UTM ends. Is x the easting or longitude? Near a pole, name another CRS"
        )
    zone = int((longitude + 180) % 360 // 6) + 1
    side = "N" if latitude >= 0 else "S"
    target = pyproj.CRS.from_epsg(_EPSG_BEFORE_UTM_ZONE_1[side] + zone)
    try:
        _transformer(source.to_2d(), target)
    except ValueError:
        datum = pyproj.crs.GeographicCRS(source.geodetic_crs.name, source.geodetic_crs.datum)
        name = f"{datum.name} / UTM zone {zone}{side}"
        projected = pyproj.crs.ProjectedCRS(
            UTMConversion(str(zone), side), name, geodetic_crs=datum
        )
        return pyproj.CRS(projected.to_wkt())
    return target
