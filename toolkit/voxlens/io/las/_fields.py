"""Which LAS field or extra dimension each attribute goes into."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import laspy
import numpy as np

from voxlens.io import _columns
from voxlens.io._names import respelled
from voxlens.io.las._sixteen_bits import Intensities, stretched_colors

RGB = ("red", "green", "blue")
NAME_BYTES = 32
# 192 bytes describe each, in one record of at most 65,535.
MAX_EXTRA_DIMENSIONS = 341
# For each field, the point format that adds it to another one and keeps the rest.
WITH_FIELD = {
    "gps_time": {0: 1, 2: 3},
    "colors": {0: 2, 1: 3, 4: 5, 6: 7, 9: 10},
    "nir": {6: 8, 7: 8, 9: 10},
}
# From format 6 on, these fields have more bits: the greatest value before and after.
WIDER_FIELDS = {"classification": (31, 255), "return_number": (7, 15), "number_of_returns": (7, 15)}
WITH_WIDER_FIELDS = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
DEGREES_PER_STEP = 0.006  # of scan_angle; scan_angle_rank, before format 6, has whole degrees
_NORMALS = ("normalx", "normaly", "normalz")  # as PDAL has them


class Field(NamedTuple):
    name: str
    values: np.ndarray
    extra: laspy.ExtraBytesParams | None = None

    def stored(self, rows: slice) -> np.ndarray:
        values = self.values[rows]
        if self.extra is None:
            return values
        if self.extra.scales is not None:
            values = np.rint((values - self.extra.offsets) / self.extra.scales)
        loses_nan = values.dtype.kind == "f" and self.extra.type.base.kind != "f"
        if loses_nan and self.extra.no_data is not None:
            return np.where(np.isnan(values), self.extra.no_data, values)
        return values


def standard_names(
    attributes: Mapping[str, np.ndarray], described: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The attributes, with laspy's names for those that spell a standard field.

    A name that the cloud's file had as an extra dimension is left alone.
    """
    names = [name for name in attributes if name.lower() not in described]
    standard = {n: field for n, field in respelled(names).items() if field not in attributes}
    for name in ("colors", "normals", *RGB):
        if name not in attributes:
            standard |= dict.fromkeys([n for n in names if n.lower() == name][:1], name)
    renamed = {standard.get(name, name): values for name, values in attributes.items()}
    channels = [renamed[name] for name in RGB if name in renamed and name not in described]
    if "colors" not in renamed and len(channels) == 3 and all(map(_is_number_each, channels)):
        renamed["colors"] = np.stack([renamed.pop(name) for name in RGB], axis=1)
    return renamed


def point_format_for(attributes: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> int:
    number = metadata.get("point_format", 6)
    for name, (before, after) in WIDER_FIELDS.items():
        values = attributes.get(name, np.zeros(0))
        if _is_number_each(values) and _columns.fits(values, 0, after) and (values > before).any():
            number = WITH_WIDER_FIELDS.get(number, number)
    for name, upgrades in WITH_FIELD.items():
        if name in attributes and name not in metadata.get("extra_dimensions", {}):
            number = upgrades.get(number, number)
    return number


def assign(
    attributes: Mapping[str, np.ndarray],
    point_format: laspy.PointFormat,
    described: Mapping[str, list[dict[str, Any]]],
    intensities: Intensities | None,
    losses: list[str],
) -> list[Field]:
    """Puts each attribute in its standard field if it fits, and otherwise in extra dimensions.

    `described` has the extra dimensions of the file that the cloud was read from.
    """
    standard = {dimension.name: dimension for dimension in point_format.dimensions[3:]}
    fields: list[Field] = []
    others = {}
    for name, values in _with_scan_angle(attributes, point_format).items():
        as_read = name if name.lower() in attributes else name.lower()
        is_displaced = "normals" in attributes and name.lower() in _NORMALS
        if values.dtype.kind not in "biuf" or is_displaced:
            others[name] = values
        elif name == "colors" and "red" in standard and _are_colors(values):
            fields += map(Field, RGB, stretched_colors(values, losses).T)
        elif name == "intensity" and intensities:
            fields.append(Field(name, intensities.stretched(values, losses)))
            if not intensities.has_declared_limits:
                others[name] = values
        elif name in standard and name not in RGB and _fits_field(values, standard[name]):
            fields.append(Field(name, values))
        elif restored := _as_described(values, described.get(as_read, [])):
            fields += restored
        else:
            others[name] = values

    for name in others.keys() & (standard.keys() | {"colors"}):
        losses.append(f"the exact values of {name!r} in its standard field")
    packed = point_format.dtype().names
    columns = _columns.flat_columns(
        others,
        losses,
        legal=_short,
        keep_case=True,
        spellings={"normals": _NORMALS},
        reserved=frozenset({*standard, *packed, "colors", *(f.name.lower() for f in fields)}),
    )
    for name, values in columns:
        if len(name.encode()) > NAME_BYTES:
            raise ValueError(f"the name {name!r} is over LAS's {NAME_BYTES} bytes; shorten it")
        extra = laspy.ExtraBytesParams(name, _columns.storage_dtype(values))
        fields.append(Field(name, values, extra))
    if (extras := sum(field.extra is not None for field in fields)) > MAX_EXTRA_DIMENSIONS:
        raise ValueError(f"there are {extras} extra dimensions; LAS holds {MAX_EXTRA_DIMENSIONS}")
    return fields


def _with_scan_angle(
    attributes: Mapping[str, np.ndarray], point_format: laspy.PointFormat
) -> dict[str, np.ndarray]:
    """The scan angle under this format's name and unit, if the cloud has the other."""
    attributes = dict(attributes)
    given, wanted, factor = "scan_angle_rank", "scan_angle", 1 / DEGREES_PER_STEP
    if point_format.id < 6:
        given, wanted, factor = wanted, given, DEGREES_PER_STEP
    if given in attributes and wanted not in attributes and _is_number_each(attributes[given]):
        angles = np.rint(attributes[given] * factor)
        if _fits_field(angles, point_format.dimension_by_name(wanted)):
            attributes[wanted] = angles
            if point_format.id >= 6:  # the other way loses digits, so the original stays too
                del attributes[given]
    return attributes


def _is_number_each(values: np.ndarray) -> bool:
    return values.ndim == 1 and values.dtype.kind in "biuf"


def _short(name: str) -> str:
    return name.replace("\0", "_").encode()[:NAME_BYTES].decode(errors="ignore")


def _are_colors(values: np.ndarray) -> bool:
    return values.shape[1:] == (3,) and _columns.color_range(values) is not None


def _fits_field(values: np.ndarray, dimension: Any) -> bool:
    if values.ndim != 1:
        return False
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return _fits_dtype(values, dimension.dtype)
    return _columns.fits(values, dimension.min, dimension.max)


def _fits_dtype(values: np.ndarray, dtype: np.dtype) -> bool:
    if values.dtype == dtype:
        return True
    if dtype.kind != "f":
        return _columns.fits(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(dtype).astype(values.dtype), values, equal_nan=True)


def _as_described(values: np.ndarray, dimensions: list[dict[str, Any]]) -> list[Field]:
    """The attribute as the extra dimensions it came from, or nothing if its shape has changed."""
    if not dimensions or (len(dimensions) > 1 and values.shape[1:] != (len(dimensions),)):
        return []
    parts = values.T if len(dimensions) > 1 else [values]
    fields = [_as_dimension(*pair) for pair in zip(parts, dimensions, strict=True)]
    return [field for field in fields if field] if all(fields) else []


def _as_dimension(values: np.ndarray, dimension: dict[str, Any]) -> Field | None:
    """The values as one described dimension: in its stored type if they still fit that.

    Otherwise they keep their own type and the same no-data, or it is None if there is no no-data.
    """
    name, about, shape = dimension["name"], dimension["description"], tuple(dimension["shape"])
    if values.shape[1:] != shape:
        return None
    dtype = np.dtype(dimension["dtype"])
    extra = laspy.ExtraBytesParams(
        name,
        np.dtype((dtype, shape)),
        about,
        **{key: dimension[key] for key in ("scales", "offsets", "no_data")},
    )
    field, is_scaled = Field(name, values, extra), extra.scales is not None
    # Scaled floats are not rounded.
    if not (is_scaled and dtype.kind == "f") and _fits_dtype(field.stored(slice(None)), dtype):
        return field
    if extra.no_data is None:
        return None
    no_data = extra.no_data * extra.scales + extra.offsets if is_scaled else extra.no_data
    dtype = _columns.storage_dtype(values)
    dtype = dtype if _fits_dtype(no_data, dtype) else np.dtype(np.float64)
    extra = laspy.ExtraBytesParams(name, np.dtype((dtype, shape)), about, no_data=no_data)
    return Field(name, values, extra)
