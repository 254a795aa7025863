"""Coordinate reference systems, which clouds hold as WKT, and their units."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxlens.runtime import users_stacklevel

UNKNOWN_UNIT = "scan units"
_UNITS = {"metre": "m", "foot": "ft", "US survey foot": "US ft", "degree": "°"}


def crs_name(wkt: str) -> str:
    """The first quoted string in WKT is the system's name."""
    return wkt.split('"')[1] if '"' in wkt else wkt


@functools.lru_cache(maxsize=64)
def same_crs(first: str | None, second: str | None) -> bool:
    """Two programs seldom spell one system alike."""
    if (first or None) == (second or None):
        return True
    parsed = _parsed(first)
    return parsed is not None and parsed.equals(second, ignore_axis_order=True)


def length_unit(cloud: Any) -> str:
    """What the cloud's coordinate system measures x and y in, if it has one."""
    return axis_units(cloud)[0]


def axis_units(cloud: Any) -> tuple[str, str, str]:
    """Of x, y and z. A map that has no vertical axis is taken to measure heights as it does x."""
    crs = _parsed(getattr(cloud, "crs", None))
    units = [_UNITS.get(axis.unit_name, UNKNOWN_UNIT) for axis in crs.axis_info] if crs else []
    flat = units[0] if units else UNKNOWN_UNIT
    return flat, flat, units[2] if len(units) > 2 else UNKNOWN_UNIT if flat == "°" else flat


def metres_per_unit(cloud: Any) -> tuple[float, float]:
    """Across and up. A cloud that has no CRS is taken to be in metres."""
    if not (crs := _parsed(cloud.crs)) or not crs.axis_info:
        return 1.0, 1.0
    if crs.is_geographic or crs.is_geocentric:
        kind = "geographic: x and y are degrees" if crs.is_geographic else "geocentric: z is not up"
        raise ValueError(f"the CRS {crs.name!r} is {kind}. Project the points first")
    factors = [axis.unit_conversion_factor for axis in crs.axis_info]
    return factors[0], factors[-1]


def warn_of_units(cloud: Any, voxel_size: Sequence[float] = ()) -> None:
    """Before a distance is measured. Sizes that differ by axis have allowed for the units."""
    wkt = getattr(cloud, "crs", None)
    if not isinstance(wkt, str) or len(set(voxel_size)) > 1 or not (crs := _parsed(wkt)):
        return
    axes = crs.axis_info[: np.shape(cloud)[-1]]
    sizes = ", or give a voxel size for each axis" if voxel_size else ""
    if crs.is_geographic:
        fault = "is geographic: x and y are degrees, not lengths. Project the points first"
    # The two kinds of foot differ by two millionths.
    elif len(axes) == 3 and not math.isclose(
        axes[0].unit_conversion_factor, axes[2].unit_conversion_factor, rel_tol=1e-4
    ):
        flat, up = (_UNITS.get(axis.unit_name, axis.unit_name) for axis in axes[::2])
        fault = f"has x and y in {flat} but z in {up}, and distances mix those units. Convert z"
    else:
        return
    warnings.warn(f"the CRS {crs_name(wkt)!r} {fault}{sizes}", stacklevel=users_stacklevel())


@functools.lru_cache(maxsize=64)
def _parsed(wkt: str | None) -> Any:
    if not wkt:
        return None
    try:
        import pyproj

        return pyproj.CRS(wkt)
    except (ImportError, RuntimeError):  # the kernels run without pyproj, and with any text as CRS
        return None
