"""Coordinate reference systems, which clouds hold as WKT: their parts, and comparing them."""

import functools
import json
import re
from typing import Any

# PROJ downloads a grid or an init file that is named by a URL. OGC's URLs are only names.
_URL_SCHEME = re.compile(r"https?://(?!www\.opengis\.net/def/)", re.IGNORECASE)


def crs_name(wkt: str) -> str:
    """The system's name, which is the first quoted string in its WKT."""
    return wkt.split('"')[1] if '"' in wkt else wkt


@functools.lru_cache(maxsize=64)
def parsed_crs(wkt: str | None) -> Any:
    """A pyproj CRS, or None for text that is none. Nothing is fetched."""
    if not wkt:
        return None
    try:
        import pyproj

        if wkt.lstrip().startswith("{"):
            wkt = json.dumps(json.loads(wkt))  # which undoes escapes
        return pyproj.CRS(_URL_SCHEME.sub("url:", wkt))
    # The kernels run without pyproj, and with any text as CRS.
    except (ImportError, RuntimeError, ValueError):
        return None


@functools.lru_cache(maxsize=64)
def same_crs(first: str | None, second: str | None) -> bool:
    """Whether two texts mean the same system. Programs seldom spell one alike."""
    if (first or None) == (second or None):
        return True
    ours, theirs = parsed_crs(first), parsed_crs(second)
    return bool(ours and theirs) and ours.equals(theirs, ignore_axis_order=True)


@functools.lru_cache(maxsize=64)
def horizontal_crs(wkt: str | None) -> str | None:
    """The system of x and y alone."""
    crs = parsed_crs(wkt)
    if not crs or len(crs.axis_info) < 3 or crs.is_geocentric:
        return wkt
    return crs.to_2d().to_wkt()


def vertical_crs(wkt: str) -> str | None:
    """The system of z, where that is a part of its own."""
    crs = parsed_crs(wkt)
    return crs.sub_crs_list[-1].to_wkt() if crs and crs.is_compound else None


@functools.lru_cache(maxsize=64)
def same_horizontal_crs(first: str, second: str) -> bool:
    """Whether x and y mean the same. A hint for changing the datum (TOWGS84) does not count."""
    if first == second:
        return True
    systems = [parsed_crs(horizontal_crs(wkt)) for wkt in (first, second)]
    if not all(systems):
        return False
    ours, theirs = (crs.source_crs if crs.is_bound else crs for crs in systems)
    if ours.equals(theirs, ignore_axis_order=True):
        return True
    # Equality wants the datum spelled alike, and the register of codes knows its other names.
    code = ours.to_authority()
    return code is not None and code == theirs.to_authority()


@functools.lru_cache(maxsize=64)
def same_vertical_datum(first: str | None, second: str | None) -> bool:
    """Whether z means the same but for its unit. A system that does not say matches any."""
    ours, theirs = _system_of_z(first), _system_of_z(second)
    if ours is None or theirs is None:
        return True
    if ours.axis_info[-1].direction != theirs.axis_info[-1].direction:
        return False
    if "unknown" in (ours.datum.name.lower(), theirs.datum.name.lower()):
        return True
    if not (ours.is_vertical or theirs.is_vertical):  # both are above their own ellipsoid
        return True
    return _registered(ours).datum == _registered(theirs).datum


def _system_of_z(wkt: str | None) -> Any:
    """The vertical part, or a system that has three axes of its own, or None."""
    crs = parsed_crs(wkt)
    if not crs or len(crs.axis_info) < 3:
        return None
    part = crs.sub_crs_list[-1] if crs.is_compound else crs
    return part.source_crs if part.is_bound else part


def _registered(crs: Any) -> Any:
    """The system as the register of codes has it, since programs spell a datum in many ways."""
    code = crs.to_authority()
    return parsed_crs(":".join(code)) if code else crs
