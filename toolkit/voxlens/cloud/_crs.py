"""Coordinate reference systems, which clouds hold as WKT, and their units."""

import functools
from typing import Any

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
    """What the cloud's coordinate system measures x in, if it has one."""
    axes = getattr(_parsed(getattr(cloud, "crs", None)), "axis_info", None)
    return _UNITS.get(axes[0].unit_name, UNKNOWN_UNIT) if axes else UNKNOWN_UNIT


def _parsed(wkt: str | None) -> Any:
    if not wkt:
        return None
    import pyproj

    try:
        return pyproj.CRS(wkt)
    except pyproj.exceptions.CRSError:
        return None
