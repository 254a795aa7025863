"""The units of a cloud's axes, and what it takes to measure a distance in them."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud._bounds import Bounds
from voxlens.cloud._crs import crs_name, parsed_crs, same_horizontal_crs, same_vertical_datum
from voxlens.cloud._motions import is_depth_camera

EARTH_RADIUS = 6_378_137.0
UNKNOWN_UNIT = "scan units"
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "US ft", "degree": "°"}
_PROJECT_IT = 'Project the cloud first, as with cloud.to_crs("utm")'


def length_unit(cloud: Any) -> str:
    """What the cloud's coordinate system measures x and y in, if it has one."""
    return axis_units(cloud)[0]


def axis_units(cloud: Any) -> tuple[str, str, str]:
    """The units' names for x, y and z. Without a vertical axis, z is taken to have x's unit."""
    crs = parsed_crs(_crs_of(cloud))
    units = [_UNITS.get(axis.unit_name, UNKNOWN_UNIT) for axis in crs.axis_info] if crs else []
    across = units[0] if units else UNKNOWN_UNIT
    if len(units) > 2:
        return across, across, units[2]
    return across, across, UNKNOWN_UNIT if across == "°" else across


def metres_per_unit(cloud: Any) -> tuple[float, float]:
    """The metres in a unit of x and of z. A cloud that has no CRS is taken to be in metres."""
    if not (crs := parsed_crs(_crs_of(cloud))) or not crs.axis_info:
        return 1.0, 1.0
    if crs.is_geographic or crs.is_geocentric:
        kind = "geographic: x and y are degrees" if crs.is_geographic else "geocentric: z is not up"
        raise ValueError(f"the CRS {crs.name!r} is {kind}. {_PROJECT_IT}")
    factors = [axis.unit_conversion_factor for axis in crs.axis_info]
    return factors[0], factors[-1]


@functools.lru_cache(maxsize=64)
def unit_sizes(wkt: str | None) -> tuple[float, float, float]:
    """The units of x, y and z in metres, for any CRS. A degree is measured at the equator."""
    crs = parsed_crs(wkt)
    sizes = [axis.unit_conversion_factor for axis in crs.axis_info] if crs else []
    if not sizes or not all(0 < size < math.inf for size in sizes):
        return 1.0, 1.0, 1.0
    if crs.is_geographic:  # its factor gives radians
        across = sizes[0] * EARTH_RADIUS
        return across, across, sizes[2] if len(sizes) > 2 else 1.0
    return sizes[0], sizes[0], sizes[-1]


def axis_lengths(cloud: Any, latitude: float) -> np.ndarray:
    """How long a unit of x, y and z is: in the unit of x or, for degrees, in metres.

    Scaling by these gives a picture its true shape. `latitude` counts only for degrees.
    """
    if not in_degrees(cloud):
        return np.array([1.0, 1.0, z_scale(cloud)])
    degree, _, height = unit_sizes(cloud.crs)
    return np.array([max(degree * math.cos(math.radians(latitude)), 1.0), degree, height])


def upward(cloud: Any) -> int:
    """1 where z is a height, and -1 where the CRS makes it a depth."""
    crs = parsed_crs(_crs_of(cloud))
    return -1 if crs and crs.axis_info and crs.axis_info[-1].direction == "down" else 1


def up_axis(cloud: Any) -> str:
    """The axis to draw upward: "z", or "-y" for the cloud of a depth camera."""
    metadata = getattr(cloud, "metadata", None)  # plain points have none
    is_from_camera = isinstance(metadata, dict) and is_depth_camera(metadata)
    return "-y" if is_from_camera and np.shape(cloud)[-1] == 3 else "z"


def check_not_degrees(box: Bounds, z_range: tuple[float, float]) -> None:
    """Refuses a survey without a CRS if its box, as a whole, can only be in degrees."""
    width, height = max(box.xmax - box.xmin, box.ymax - box.ymin), z_range[1] - z_range[0]
    fits = max(-box.xmin, box.xmax) <= 180 and max(-box.ymin, box.ymax) <= 90
    if fits and 0 < 100 * width < height:
        raise ValueError(
            f"x and y seem to be degrees: they span {width:.3g} while z spans {height:.3g}, and "
            'there is no CRS. Say which it is, as with cloud.crs = "EPSG:4326", and project the '
            'cloud with cloud.to_crs("utm")'
        )


def in_degrees(cloud: Any) -> bool:
    """Whether x and y are longitude and latitude."""
    return (wkt := _crs_of(cloud)) is not None and _is_geographic(wkt)


def check_units(cloud: Any, voxel_size: Sequence[float] = ()) -> None:
    """Refuses to measure distances in degrees. A `voxel_size` for each axis needs none."""
    if len(voxel_size) < 2 and in_degrees(cloud):
        sizes = ", or give a voxel size for each axis" if voxel_size else ""
        raise ValueError(
            f"the CRS {crs_name(cloud.crs)!r} is geographic: x and y are degrees, not lengths. "
            f"{_PROJECT_IT}{sizes}"
        )


def check_one_unit(cloud: Any, name: str, purpose: str) -> None:
    """Refuses a cloud whose z has another unit than x, for work that would mix the two axes."""
    check_units(cloud)
    if z_scale(cloud) != 1:
        flat, _, up = axis_units(cloud)
        raise ValueError(
            f"{name} has x and y in {flat} but z in {up}, and {purpose} needs one unit. Convert "
            'the cloud first with to_crs: "utm", or its own horizontal CRS, gives z the unit of x'
        )


def z_scale(cloud: Any) -> float:
    """What z is multiplied by to be in the unit of x."""
    if isinstance(cloud, Frame):
        return cloud.z_scale
    if (wkt := _crs_of(cloud)) is None or (scale := z_scale_in(wkt)) == 1:
        return 1.0
    return scale if np.shape(cloud)[-1] == 3 else 1.0


def check_same_place(first: Any, second: Any, names: tuple[str, str]) -> None:
    """Refuses two things whose horizontal CRSs differ. One without a CRS matches any other."""
    ours, theirs = _crs_of(first), _crs_of(second)
    if ours and theirs and not same_horizontal_crs(ours, theirs):
        also = "another definition of " if crs_name(ours) == crs_name(theirs) else ""
        raise ValueError(
            f"the CRS of {names[0]} is {crs_name(ours)!r}, but that of {names[1]} is "
            f"{also}{crs_name(theirs)!r}. Bring them into one with to_crs"
        )


def check_comparable(**clouds: Any) -> None:
    """Refuses clouds whose differences would be those of their CRSs. Errors use their names.

    z may have another unit in each, but no other datum. What a cloud does not state matches any.
    """
    for (first, ours), (second, theirs) in itertools.combinations(clouds.items(), 2):
        check_same_place(ours, theirs, (first, second))
        if not same_vertical_datum(_crs_of(ours), _crs_of(theirs)):
            raise ValueError(
                f"the CRS of {first} is {crs_name(ours.crs)!r}, but that of {second} is "
                f"{crs_name(theirs.crs)!r}, which measures z from another datum or the other way. "
                "Bring them into one with to_crs. z changes only if that has a vertical part"
            )
    for cloud in clouds.values():
        check_units(cloud)


class Frame(NamedTuple):
    """The CRS and z scale that an index, grid or map was built with, to apply to later points."""

    crs: str | None = None
    z_scale: float = 1.0

    @classmethod
    def of(cls, cloud: Any) -> "Frame":
        return _NO_FRAME if (wkt := _crs_of(cloud)) is None else cls(wkt, z_scale(cloud))

    def z_scale_of(self, other: Any, names: tuple[str, str]) -> float:
        """The z scale for other points. Those without a CRS are taken to be in this frame."""
        if self.crs is None or _crs_of(other) is None:
            return self.z_scale
        check_same_place(self, other, names)
        return z_scale(other)


_NO_FRAME = Frame()


def _crs_of(thing: Any) -> str | None:
    """The thing's WKT, or None. Another library's table may have a `crs` that is no text."""
    wkt = getattr(thing, "crs", None)
    return wkt if wkt and isinstance(wkt, str) else None


@functools.lru_cache(maxsize=64)
def _is_geographic(wkt: str) -> bool:
    return bool(crs := parsed_crs(wkt)) and crs.is_geographic


@functools.lru_cache(maxsize=64)
def z_scale_in(wkt: str | None) -> float:
    """As `z_scale`, for any heights in a CRS."""
    crs = parsed_crs(wkt)
    if not crs or crs.is_geographic or len(crs.axis_info) != 3:
        return 1.0
    scale = crs.axis_info[2].unit_conversion_factor / crs.axis_info[0].unit_conversion_factor
    # The two kinds of foot differ by two millionths.
    return 1.0 if math.isclose(scale, 1, rel_tol=1e-4) else scale
