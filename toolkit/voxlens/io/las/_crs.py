"""The coordinate reference system in a LAS file's records."""

import re

import pyproj

from voxlens.cloud import parsed_crs
from voxlens.io.las._crs_records import PROJECTION_USER, describes_crs
from voxlens.io.las._geo_keys import DIRECTORY, DOUBLES, TEXT, GeoKeys, crs_from, is_plain_code
from voxlens.io.las._header import Record, identity

WKT = (PROJECTION_USER, 2112)
WKT_BIT = 16  # of the global encoding


def crs_of(records: list[Record], encoding: int) -> tuple[str | None, str | None]:
    """The WKT, and a warning if the records say more than it does.

    The WKT bit decides between the two kinds of record, unless the chosen one gives no system.
    """
    crs, warning = _wkt_in(records), None
    keys = _keys_in(records)
    if keys.directory and not (crs and encoding & WKT_BIT):
        crs, warning = crs_from(keys, crs)
    if crs is None and "[" in (unread_text(records) or ""):
        warning = "the WKT cannot be parsed, so crs is None; it is in metadata['crs_text']"
    return crs, warning


def unread_text(records: list[Record]) -> str | None:
    """The WKT record's text, if it is no CRS. Empty quotes, as some write, do not count."""
    text = _text_in(records)
    return text if text.strip("'\" ") and parsed_crs(text) is None else None


def crs_in_unread_keys(records: list[Record], encoding: int) -> str | None:
    """The CRS of GeoTIFF keys that releases up to 0.2.0 could not read, for clouds they stored."""
    was_read = _wkt_in(records) or is_plain_code(_keys_in(records))
    return None if was_read else crs_of(records, encoding)[0]


def with_crs(
    records: list[Record], crs: str | None, encoding: int, losses: list[str]
) -> list[Record] | None:
    """The records with `crs` as WKT, or None if under this encoding they declare it already."""
    declared, warning = crs_of(records, encoding)
    has_keys = bool(_keys_in(records).directory)
    keys_ignored = has_keys and bool(encoding & WKT_BIT) and _wkt_in(records) is None
    if crs == declared and keys_ignored and warning:
        losses.append(
            "GeoTIFF keys in this point format (they stay, but other programs will ignore them; "
            "set cloud.crs to the whole system)"
        )
        return [*records, _wkt_record(crs, losses)] if crs else None
    if crs == declared and not (crs and keys_ignored):
        return None
    others = [record for record in records if not describes_crs(record)]
    return [*others, _wkt_record(crs, losses)] if crs else others


def _data_of(records: list[Record], wanted: tuple[str, int]) -> bytes:
    return next((bytes(r["data"]) for r in reversed(records) if identity(r) == wanted), b"")


def _keys_in(records: list[Record]) -> GeoKeys:
    return GeoKeys(*(_data_of(records, (PROJECTION_USER, n)) for n in (DIRECTORY, DOUBLES, TEXT)))


def _text_in(records: list[Record]) -> str:
    return _data_of(records, WKT).split(b"\0")[0].decode(errors="backslashreplace")


def _wkt_in(records: list[Record]) -> str | None:
    text = _text_in(records)
    if (parsed := parsed_crs(text)) is None:
        return None
    return text if re.match(r"\s*\w+\s*\[", text) else parsed.to_wkt()


def _wkt_record(crs: str, losses: list[str]) -> Record:
    """The record for a CRS. LAS specifies WKT1, so WKT2 and EPSG codes are converted."""
    if not re.match(r"\s*\w+(?<!CRS)\s*\[", crs, re.IGNORECASE):
        if (parsed := parsed_crs(crs)) is None:
            raise ValueError(f"crs is {crs[:80]!r}; expected WKT")
        try:
            crs = parsed.to_wkt("WKT1_GDAL")
        except pyproj.exceptions.CRSError:
            crs = parsed.to_wkt()
            losses.append(f"{parsed.name!r} as WKT1 (it is written as WKT2, which not all read)")
    data = crs.encode() + b"\0"
    return {"user_id": WKT[0], "record_id": WKT[1], "description": "OGC WKT", "data": data}
