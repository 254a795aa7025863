"""The Extra Bytes record, which describes what a point has beyond its format's fields."""

from typing import Any

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from voxlens.io._names import unclashed

DESCRIPTOR_BYTES = 192
UNDESCRIBED = "ExtraBytes"  # laspy's name for the bytes that are left over


def apply_descriptors(point_format: laspy.PointFormat, records: list[bytes]) -> list[Any]:
    """Gives the point format the extra dimensions of all records, and returns their descriptors.

    LAS allows one record and laspy reads the first, but programs append their own.
    """
    room = point_format.num_extra_bytes
    chosen: list[Any] = []
    try:
        for data in records:
            more = _descriptors_in(data)
            # A later record either starts by repeating the earlier ones, or goes on from them.
            joined = more if _names(more)[: len(chosen)] == _names(chosen) else chosen + more
            chosen = joined if _size(joined) <= room else chosen
        if _names(chosen) != list(point_format.extra_dimension_names)[: len(chosen)]:
            _describe(point_format, chosen, room)
    except (laspy.LaspyException, ValueError, TypeError) as error:
        raise ValueError(f"an Extra Bytes record is damaged: {error!r}") from error
    return chosen


def describe_extra(descriptors: list[Any], dimension: Any) -> dict[str, Any]:
    """The metadata that lets an extra dimension be written again as it was stored."""
    # laspy leaves no_data out of the dimension. Untyped bytes use its flag for their length.
    declared = (d.no_data for d in descriptors if d.format_name() == dimension.name and d.data_type)
    with np.errstate(over="ignore"):  # a double, which need not fit a float32 dimension
        no_data = next(declared, None)
    numbers = {"scales": dimension.scales, "offsets": dimension.offsets, "no_data": no_data}
    return {
        "name": dimension.name,
        "dtype": dimension.dtype.base.name,
        "shape": list(dimension.dtype.shape),
        "description": dimension.description,
    } | {key: None if value is None else value.tolist() for key, value in numbers.items()}


class Extremes:
    """The least and greatest stored value of each extra dimension, without NaN and no-data."""

    def __init__(self, header: laspy.LasHeader) -> None:
        self._descriptors = _typed_descriptors(header)
        self._found: dict[tuple[str, int], list[Any]] = {}
        for descriptor in self._descriptors:
            # laspy would record the first point's value as both.
            descriptor.options &= ~(descriptor.MIN_BIT_MASK | descriptor.MAX_BIT_MASK)

    def add(self, records: np.ndarray) -> None:
        for descriptor in self._descriptors:
            name, no_data = descriptor.format_name(), descriptor.no_data
            for part, column in enumerate(records[name].reshape(len(records), -1).T):
                values = column.copy() if no_data is None else column[column != no_data[part]]
                if len(values) and not np.isnan(least := np.fmin.reduce(values)):
                    ends = [least, np.fmax.reduce(values), *self._found.get((name, part), ())]
                    self._found[name, part] = [min(ends), max(ends)]

    def declare_in(self, header: laspy.LasHeader) -> None:
        for descriptor in _typed_descriptors(header):
            parts = [(descriptor.format_name(), n) for n in range(descriptor.num_elements())]
            stored = np.zeros(
                (2, 3), {"u": "<u8", "i": "<i8", "f": "<f8"}[descriptor.dtype().base.kind]
            )
            if all(part in self._found for part in parts):
                stored[:, : len(parts)] = np.transpose([self._found[part] for part in parts])
                descriptor.options |= descriptor.MIN_BIT_MASK | descriptor.MAX_BIT_MASK
            for field, row in zip((descriptor._min, descriptor._max), stored, strict=True):
                np.frombuffer(field, row.dtype)[:] = row  # laspy has no setter


def _typed_descriptors(header: laspy.LasHeader) -> list[Any]:
    records = header.vlrs.get("ExtraBytesVlr")
    return [d for record in records for d in record.extra_bytes_structs if d.data_type]


def _descriptors_in(data: bytes) -> list[Any]:
    starts = [] if len(data) % DESCRIPTOR_BYTES else range(0, len(data), DESCRIPTOR_BYTES)
    return [ExtraBytesStruct.from_buffer_copy(data, start) for start in starts]


def _names(descriptors: list[Any]) -> list[str]:
    return [descriptor.format_name() for descriptor in descriptors]


def _size(descriptors: list[Any]) -> int:
    return sum(descriptor.dtype().itemsize for descriptor in descriptors)


def _describe(point_format: laspy.PointFormat, descriptors: list[Any], room: int) -> None:
    point_format.dimensions = list(point_format.standard_dimensions)
    taken = {UNDESCRIBED, *point_format.dtype().names}
    for descriptor in descriptors:
        descriptor.name = unclashed(descriptor.format_name(), taken).encode()
    record = ExtraBytesVlr()
    record.extra_bytes_structs = descriptors
    for dimension in record.type_of_extra_dims():
        point_format.add_extra_dimension(dimension)
    if left := room - _size(descriptors):
        point_format.add_extra_dimension(laspy.ExtraBytesParams(UNDESCRIBED, f"{left}u1"))
