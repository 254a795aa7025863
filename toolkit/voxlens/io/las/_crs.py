"""The coordinate reference system in a LAS file's records."""

import functools
import re
import struct

from voxlens.io.las._header import Record, identity

WKT = ("LASF_Projection", 2112)
GEO_KEYS = ("LASF_Projection", 34735)
WKT_BIT = 16  # of the global encoding

# GeoTIFF keys and values.
MODEL, GEODETIC, PROJECTED, LINEAR_UNIT = 1024, 2048, 3072, 3076
VERTICAL, VERTICAL_UNIT = 4096, 4099
MODEL_PROJECTED = 1
EPSG_CODES = range(1024, 32767)


def _describes_crs(record: Record) -> bool:
    return record["user_id"] == "LASF_Projection" or identity(record) == ("liblas", 2112)


def crs_of(records: list[Record], encoding: int) -> tuple[str | None, str | None]:
    """The WKT, and a warning if the records say more than it does.

    The WKT bit decides between the two kinds of record, unless the chosen one gives no system.
    """
    wkt = _wkt_in(records)
    keys = next((r["data"] for r in reversed(records) if identity(r) == GEO_KEYS), None)
    if keys is None or (wkt and encoding & WKT_BIT):
        return wkt, None
    crs, warning = _from_geo_keys(keys)
    return (wkt, None) if wkt and crs is None else (crs, warning)


def with_crs(
    records: list[Record], crs: str | None, encoding: int, losses: list[str]
) -> list[Record] | None:
    """The records with `crs` as WKT, or None if under this encoding they declare it already."""
    declared, warning = crs_of(records, encoding)
    keys_ignored = bool(encoding & WKT_BIT) and _wkt_in(records) is None
    if crs == declared and keys_ignored and warning:
        losses.append(
            "GeoTIFF keys in this point format (they stay, but other programs will ignore them; "
            "set cloud.crs to the whole system)"
        )
        return [*records, _wkt_record(crs, losses)] if crs else None
    if crs == declared and not (crs and keys_ignored):
        return None
    others = [record for record in records if not _describes_crs(record)]
    return [*others, _wkt_record(crs, losses)] if crs else others


def _wkt_in(records: list[Record]) -> str | None:
    data = next((r["data"] for r in reversed(records) if identity(r) == WKT), b"")
    wkt = data.split(b"\0")[0].decode(errors="backslashreplace")
    return wkt if "[" in wkt else None


def _wkt_record(crs: str, losses: list[str]) -> Record:
    """LAS specifies WKT1. A name such as "EPSG:32633" is converted, and so is WKT2."""
    if "[" not in crs or re.match(r"\s*\w+CRS\s*\[", crs, re.IGNORECASE):
        import pyproj

        try:
            parsed = pyproj.CRS(crs)
        except pyproj.exceptions.CRSError as error:
            raise ValueError(f"crs is {crs[:80]!r}; expected WKT") from error
        try:
            crs = parsed.to_wkt("WKT1_GDAL")
        except pyproj.exceptions.CRSError:
            crs = parsed.to_wkt()
            losses.append(f"{parsed.name!r} as WKT1 (it is written as WKT2, which not all read)")
    data = crs.encode() + b"\0"
    return {"user_id": WKT[0], "record_id": WKT[1], "description": "OGC WKT", "data": data}


# The tiles of a survey share their keys, and PROJ's database is slow to ask.
@functools.lru_cache(maxsize=16)
def _from_geo_keys(directory: bytes) -> tuple[str | None, str | None]:
    import pyproj

    entries = struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8])
    keys = {key: value for key, location, _, value in entries if location == 0}
    if not keys.keys() & {MODEL, GEODETIC, PROJECTED}:
        return None, None

    def look_up(key: int, unit_key: int | None) -> pyproj.CRS | None:
        try:
            crs = pyproj.CRS.from_epsg(keys[key]) if keys.get(key, 0) in EPSG_CODES else None
        except pyproj.exceptions.CRSError:
            return None
        # Files pair the code of a system in metres with a unit of feet; the code alone is wrong.
        overridden = crs and unit_key in keys and crs.axis_info[0].unit_code != str(keys[unit_key])
        return None if overridden else crs

    kept = "its records stay in the metadata, and are written to LAS again"
    # A projection of the file's own also names its geodetic base, which is not the points' system.
    projected = PROJECTED in keys or keys.get(MODEL) == MODEL_PROJECTED
    crs = look_up(PROJECTED, LINEAR_UNIT) if projected else look_up(GEODETIC, None)
    if crs is None:
        return None, f"the GeoTIFF keys match no EPSG system, so crs is None; {kept}"
    if VERTICAL not in keys:
        return crs.to_wkt(), None
    vertical = look_up(VERTICAL, VERTICAL_UNIT)
    if vertical is None or not vertical.is_vertical or len(crs.axis_info) != 2:
        return crs.to_wkt(), f"the vertical system has no EPSG code, so crs lacks it; {kept}"
    return pyproj.crs.CompoundCRS(f"{crs.name} + {vertical.name}", [crs, vertical]).to_wkt(), None
