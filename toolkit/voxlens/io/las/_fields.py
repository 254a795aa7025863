"""Which LAS field or extra dimension each attribute goes into."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import laspy
import numpy as np

from voxlens.io import _columns

RGB = ("red", "green", "blue")
NAME_BYTES = 32
# 192 bytes describe each, in one record of at most 65,535.
MAX_EXTRA_DIMENSIONS = 341
# The format that adds a field to another and keeps the rest.
WITH_FIELD = {
    "gps_time": {0: 1, 2: 3},
    "colors": {0: 2, 1: 3, 4: 5, 6: 7, 9: 10},
    "nir": {6: 8, 7: 8, 9: 10},
}


class Field(NamedTuple):
    name: str
    values: np.ndarray
    extra: laspy.ExtraBytesParams | None = None

    def stored(self, rows: slice) -> np.ndarray:
        values = self.values[rows]
        if self.extra is not None and self.extra.scales is not None:
            return np.rint((values - self.extra.offsets) / self.extra.scales)
        return values


def point_format_for(attributes: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> int:
    number = metadata.get("point_format", 6)
    for name, upgrades in WITH_FIELD.items():
        if name in attributes and name not in metadata.get("extra_dimensions", {}):
            number = upgrades.get(number, number)
    return number


def assign(
    attributes: Mapping[str, np.ndarray],
    point_format: laspy.PointFormat,
    described: Mapping[str, list[dict[str, Any]]],
    losses: list[str],
) -> list[Field]:
    """`described` has the extra dimensions of the file that the cloud was read from."""
    standard = {dimension.name: dimension for dimension in point_format.dimensions[3:]}
    fields: list[Field] = []
    others = {}
    for name, values in attributes.items():
        if values.dtype.kind not in "biuf":
            others[name] = values
        elif name == "colors" and "red" in standard and (rgb := _rgb(values, losses)) is not None:
            fields += map(Field, RGB, rgb.T)
        elif name in standard and name not in RGB and _fits_field(values, standard[name]):
            fields.append(Field(name, values))
        elif restored := _as_described(values, described.get(name, [])):
            fields += restored
        else:
            others[name] = values

    for name in others.keys() & (standard.keys() | {"colors"}):
        losses.append(f"the values of {name!r} in its standard field")
    packed = point_format.dtype().names
    columns = _columns.flat_columns(
        others,
        losses,
        legal=_short,
        spellings={"normals": ("normalx", "normaly", "normalz")},  # as PDAL has them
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


def _short(name: str) -> str:
    return name.replace("\0", "_").encode()[:NAME_BYTES].decode(errors="ignore")


def _rgb(colors: np.ndarray, losses: list[str]) -> np.ndarray | None:
    """The specification wants colours to span 16 bits, or viewers show them as black."""
    if colors.shape[1:] != (3,):
        return None
    if colors.dtype == np.uint8:
        return colors * np.uint16(257)
    if colors.dtype.kind == "f" and colors.size and colors.min() >= 0 and colors.max() <= 1:
        losses.append("'colors' from 0 to 1 (they are rounded to 0 to 65535)")
        return np.rint(colors.astype(np.float64) * 65535).astype(np.uint16)
    return colors if _columns.fits(colors, 0, 65535) else None


def _fits_field(values: np.ndarray, dimension: Any) -> bool:
    if values.ndim != 1:
        return False
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return _fits_dtype(values, dimension.dtype)
    return _columns.fits(values, dimension.min, dimension.max)


def _fits_dtype(values: np.ndarray, dtype: np.dtype) -> bool:
    if dtype.kind != "f":
        return _columns.fits(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        return np.array_equal(values.astype(dtype).astype(values.dtype), values, equal_nan=True)


def _as_described(values: np.ndarray, dimensions: list[dict[str, Any]]) -> list[Field]:
    """The attribute as the extra dimensions it came from, or nothing if it no longer fits them."""
    if not dimensions or (len(dimensions) > 1 and values.shape[1:] != (len(dimensions),)):
        return []
    fields = []
    for dimension, part in zip(
        dimensions, values.T if len(dimensions) > 1 else [values], strict=True
    ):
        dtype = np.dtype(dimension["dtype"])
        if part.shape[1:] != tuple(dimension["shape"]):
            return []
        numbers = {
            key: None if dimension[key] is None else np.array(dimension[key])
            for key in ("scales", "offsets", "no_data")
        }
        extra = laspy.ExtraBytesParams(
            dimension["name"],
            np.dtype((dtype, part.shape[1:])),
            dimension["description"],
            **numbers,
        )
        field = Field(dimension["name"], part, extra)
        if extra.scales is not None and dtype.kind == "f":  # scaled floats are not rounded
            return []
        if not _fits_dtype(field.stored(slice(None)), dtype):
            return []
        fields.append(field)
    return fields
