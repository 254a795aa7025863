"""The coordinate reference system that GeoTIFF keys describe.

pyproj reads EPSG codes and units. Anything more takes GDAL, which comes with rasterio.
"""

import functools
import io
import math
import struct
import warnings
from typing import Any, NamedTuple

import numpy as np
import pyproj

from voxlens.cloud import parsed_crs

MODEL, GEODETIC, ANGULAR_UNIT = 1024, 2048, 2054
PROJECTED, PROJECTION, METHOD, LINEAR_UNIT, LINEAR_UNIT_SIZE = 3072, 3074, 3075, 3076, 3077
VERTICAL, VERTICAL_UNIT = 4096, 4099
MODEL_PROJECTED, MODEL_GEOGRAPHIC, MODEL_GEOCENTRIC = 1, 2, 3
EPSG_CODES, USER_DEFINED, DEGREE = range(1024, 32767), 32767, 9102
# The TIFF tags of the keys and of their values, which are also the LAS records' numbers.
DIRECTORY, DOUBLES, TEXT = 34735, 34736, 34737

_ENTRY = struct.Struct("<4H")  # key, the tag that has its values, their count, value or position
_DIRECTORY_VERSION = (1, 1, 0)  # the directory starts with these, and then the number of keys
_DOUBLE = struct.Struct("<d")
_UNKNOWN_PLANE = 'LOCAL_CS["unknown",UNIT["metre",1],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
_UNKNOWN_GLOBE = (
    'GEOGCS["unknown",DATUM["unknown",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
)
_UNKNOWN_HEIGHT = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'
_KEPT = "the keys stay in the metadata, and are written to LAS again"

Unit = dict[str, Any]  # in PROJJSON


class GeoKeys(NamedTuple):
    """The data of the three LAS records that hold GeoTIFF keys."""

    directory: bytes
    doubles: bytes
    text: bytes

    def entries(self) -> list[tuple[int, ...]]:
        """The keys' entries, sorted and without the blank one that some writers add, for GDAL."""
        whole = len(self.directory) // _ENTRY.size * _ENTRY.size
        found = _ENTRY.iter_unpack(self.directory[_ENTRY.size : whole])  # after its own header
        return sorted(entry for entry in found if entry[0])

    def numbers(self) -> dict[int, Any]:
        """The value of each key that holds a number."""
        numbers = {}
        for key, tag, _, value in self.entries():
            if tag == 0 and value:  # 0 means undefined
                numbers[key] = value
            elif tag == DOUBLES and value < len(self.doubles) // _DOUBLE.size:
                (numbers[key],) = _DOUBLE.unpack_from(self.doubles, value * _DOUBLE.size)
        return numbers


# The tiles of a survey share their keys, and PROJ's database is slow to ask.
@functools.lru_cache(maxsize=16)
def crs_from(keys: GeoKeys, wkt: str | None) -> tuple[str | None, str | None]:
    """The WKT, and a warning if the keys say more than it does.

    The file's own `wkt` is taken for a system that the keys give no EPSG code for.
    """
    numbers = keys.numbers()
    up = _unit(numbers, VERTICAL_UNIT)
    if wkt and not _coded_horizontal(numbers):
        given = parsed_crs(wkt)
        if len(given.axis_info) != 2 or _has_unit(given, up):
            return wkt, None
        return _with_heights(given, _vertical(keys, given), up).to_wkt(), None

    warning = None
    if (horizontal := _horizontal(keys)) is None:
        horizontal = _of_units_alone(numbers)
        says_more = numbers.keys() & {PROJECTION, METHOD} or numbers.get(PROJECTED) in EPSG_CODES
        if says_more or (horizontal is None and numbers.keys() & {MODEL, GEODETIC, PROJECTED}):
            outcome = "has only their units" if horizontal else "is None"
            warning = (
                f"the GeoTIFF keys match no EPSG system, so crs {outcome} (a projection that they "
                f"define is read by rasterio, from the survey extra); {_KEPT}"
            )
        if horizontal is None:
            return None, warning
    vertical = _vertical(keys, horizontal)
    if not vertical and numbers.get(VERTICAL) in EPSG_CODES:
        warning = warning or f"the vertical system is unknown, so crs lacks its datum; {_KEPT}"
    return _with_heights(horizontal, vertical, up).to_wkt(), warning


def is_plain_code(keys: GeoKeys) -> bool:
    """Whether an EPSG code says all about x and y."""
    numbers = keys.numbers()
    coded, unit = _coded_horizontal(numbers), _unit(numbers, LINEAR_UNIT)
    return bool(coded) and (not coded.is_projected or _has_unit(coded, unit, axis=0))


def _horizontal(keys: GeoKeys) -> Any:
    numbers = keys.numbers()
    coded, unit = _coded_horizontal(numbers), _unit(numbers, LINEAR_UNIT)
    if is_plain_code(keys):
        return coded
    # GDAL makes a local system in metres of a projection that it cannot read, whatever its unit.
    for crs in _read_by_gdal(keys):
        if _is_projected(numbers) and crs.is_projected:
            return _in_unit(crs, unit)
        if not _is_projected(numbers) and crs.is_geographic:
            return _in_unit(crs, _angular_unit(numbers))
    return coded and _in_unit(coded, unit)


def _vertical(keys: GeoKeys, horizontal: Any) -> Any:
    """The vertical CRS, or None.

    GDAL also knows the codes of GeoTIFF 1.0 and some names. It loads slowly, so it comes last.
    """
    numbers = keys.numbers()
    coded = _coded(numbers, VERTICAL)
    if coded and coded.is_vertical and not coded.is_compound:
        return coded
    is_plain = is_plain_code(keys) and VERTICAL not in numbers
    if is_plain and _has_unit(horizontal, _unit(numbers, VERTICAL_UNIT)):
        return None
    known = (crs for crs in _read_by_gdal(keys) if crs.is_vertical and crs.datum.name != "unknown")
    return next(known, None)


def _is_projected(numbers: dict[int, Any]) -> bool:
    """A geodetic key does not settle it, since a custom projection also names its geodetic base."""
    if numbers.get(PROJECTED) in EPSG_CODES or numbers.get(MODEL) == MODEL_PROJECTED:
        return True
    is_geodetic = numbers.get(MODEL) in (MODEL_GEOGRAPHIC, MODEL_GEOCENTRIC)
    return not is_geodetic and bool(numbers.keys() & {PROJECTED, PROJECTION, METHOD})


def _coded(numbers: dict[int, Any], key: int) -> Any:
    try:
        return pyproj.CRS.from_epsg(numbers[key]) if numbers.get(key) in EPSG_CODES else None
    except pyproj.exceptions.CRSError:
        return None


def _coded_horizontal(numbers: dict[int, Any]) -> Any:
    return _coded(numbers, PROJECTED if _is_projected(numbers) else GEODETIC)


def _of_units_alone(numbers: dict[int, Any]) -> Any:
    """A local CRS in the keys' units. It is None for metres, which are assumed without a CRS."""
    if not _is_projected(numbers) and numbers.get(MODEL) == MODEL_GEOGRAPHIC:
        return _in_unit(pyproj.CRS(_UNKNOWN_GLOBE), _angular_unit(numbers))
    plane, up = pyproj.CRS(_UNKNOWN_PLANE), _unit(numbers, VERTICAL_UNIT)
    across = _unit(numbers, LINEAR_UNIT) or up
    return None if _has_unit(plane, across) and _has_unit(plane, up) else _in_unit(plane, across)


def _with_heights(crs: Any, vertical: Any, up: Unit | None) -> Any:
    """The CRS with its vertical part, whose unit is `up`.

    Without a vertical axis, z is taken to have the unit of x. So none is added just to say that.
    """
    if crs.is_geocentric:
        return crs
    if len(crs.axis_info) == 3:
        if _has_unit(crs, up):
            return crs
        crs, vertical = crs.sub_crs_list or (crs.to_2d(), None)
    if not vertical and _has_unit(crs, up):
        return crs
    if not vertical and crs.is_geographic and _has_unit(pyproj.CRS(_UNKNOWN_HEIGHT), up):
        return crs
    vertical = vertical or pyproj.CRS(_UNKNOWN_HEIGHT)
    if not _has_unit(vertical, up):
        vertical = _in_unit(vertical, up)
    return pyproj.crs.CompoundCRS(f"{crs.name} + {vertical.name}", [crs, vertical])


def _unit(numbers: dict[int, Any], key: int) -> Unit | None:
    size = numbers.get(LINEAR_UNIT_SIZE, 0)
    if key == LINEAR_UNIT and numbers.get(key) == USER_DEFINED and 0 < size < math.inf:
        return {"type": "LinearUnit", "name": f"{size:g} metre", "conversion_factor": size}
    return _epsg_units("linear").get(numbers.get(key))


def _angular_unit(numbers: dict[int, Any]) -> Unit:
    units = _epsg_units("angular")
    return units.get(numbers.get(ANGULAR_UNIT), units[DEGREE])


@functools.cache
def _epsg_units(category: str) -> dict[Any, Unit]:
    return {
        int(unit.code): {
            "type": f"{category.title()}Unit",
            "name": unit.name,
            "conversion_factor": unit.conv_factor,
            "id": {"authority": "EPSG", "code": int(unit.code)},
        }
        for unit in pyproj.database.get_units_map("EPSG", category).values()
        if unit.conv_factor and not unit.name.startswith("degree ")  # notations of the degree
    }


def _has_unit(crs: Any, unit: Unit | None, axis: int = -1) -> bool:
    size = crs.axis_info[axis].unit_conversion_factor
    return unit is None or math.isclose(size, unit["conversion_factor"], rel_tol=1e-9)


def _in_unit(crs: Any, unit: Unit | None) -> Any:
    """The CRS with its axes in another unit.

    Files pair the code of a system in metres with a unit of feet, and mean that system in feet. The
    code is then removed, which GDAL does not do, or the next program would look it up as metres.
    """
    if unit is None:
        return crs
    if crs.is_compound:
        flat, *others = crs.sub_crs_list
        return pyproj.crs.CompoundCRS(crs.name, [_in_unit(flat, unit), *others])
    whole = crs.to_json_dict()
    system = whole.get("source_crs", whole)  # within a datum shift, if there is one
    code = system.get("id", {}).get("code")
    if not _has_unit(pyproj.CRS.from_epsg(code) if code else crs, unit, axis=0):
        system.pop("id", None)
        system["name"] += f" ({unit['name']})"
    for axis in system["coordinate_system"]["axis"]:
        axis["unit"] = unit
    return pyproj.CRS.from_json_dict(whole)


@functools.lru_cache(maxsize=1)
def _read_by_gdal(keys: GeoKeys) -> list[Any]:
    """The horizontal system and the vertical one, as far as there are any."""
    try:
        import rasterio
    except ImportError:
        return []
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.Env(GTIFF_REPORT_COMPD_CS=True),
        rasterio.MemoryFile(_as_tiff(keys)) as memory,
    ):
        try:
            with memory.open(driver="GTiff") as image:
                crs = image.crs and pyproj.CRS(image.crs.to_wkt())
        except (ValueError, pyproj.exceptions.CRSError):  # the keys are damaged
            return []
    return (crs.sub_crs_list or [crs.to_2d() if crs.is_projected else crs]) if crs else []


def _as_tiff(keys: GeoKeys) -> bytes:
    """An image of one pixel, since GDAL reads keys only from a TIFF file."""
    import tifffile

    entries = keys.entries()
    directory = np.ravel([(*_DIRECTORY_VERSION, len(entries)), *entries]).tolist()
    doubles = np.frombuffer(keys.doubles, "<f8", len(keys.doubles) // _DOUBLE.size).tolist() or [0]
    # LAS ends each text with a null, and GeoTIFF with a bar.
    # A citation may hold WKT, and PROJ can be set to fetch an address in that.
    text = keys.text.replace(b"\0", b"|").replace(b"://", b"   ") + b"\0"
    tags = [(DIRECTORY, "H", directory), (DOUBLES, "d", doubles), (TEXT, "s", text)]
    extra = [(tag, kind, len(values), values, False) for tag, kind, values in tags]
    tifffile.imwrite(image := io.BytesIO(), np.zeros((1, 1), np.uint8), extratags=extra)
    return image.getvalue()
