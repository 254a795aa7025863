"""One dtype and one scale for each field, however the scans of an E57 file differ."""

from typing import NamedTuple

import numpy as np

from voxlens.io._e57_scans import Limits, Scan

COLORS = ("colorRed", "colorGreen", "colorBlue")
# The field that marks another's value as meaningless.
INVALID_FLAGS = {
    "intensity": "isIntensityInvalid",
    "timeStamp": "isTimeStampInvalid",
    **dict.fromkeys(COLORS, "isColorInvalid"),
}


class Attribute(NamedTuple):
    field: str
    dtype: np.dtype
    limits: Limits | None = None  # of the values after conversion
    stored_limits: tuple[Limits | None, ...] = ()  # of each scan, if any have to be converted

    def values(self, number: int, block: dict[str, np.ndarray], rows: int) -> np.ndarray:
        """This attribute's values in a block of the records of scan `number`."""
        if self.field not in block:
            return np.full(rows, np.nan)
        values = block[self.field]
        if self.limits and self.stored_limits and (stored := self.stored_limits[number]):
            (low, high), full = stored, self.limits[1]
            values = (values - low) * (full / (high - low))
            if self.field in COLORS:
                values = np.rint(np.clip(values, 0, full))
        if (flag := INVALID_FLAGS.get(self.field, "")) in block:
            values = np.where(block[flag] != 0, np.nan, values)
        return values


def attributes_of(scans: list[Scan], coordinates: tuple[str, ...]) -> list[Attribute]:
    """The attributes of all the scans. Empty scans are ignored, unless there are no others."""
    voting = [scan for scan in scans if scan.size] or scans
    skipped = {*coordinates, *INVALID_FLAGS.values()}
    dtypes, may_be_missing = {}, set()
    for field in dict.fromkeys(f for scan in voting for f in scan.fields if f not in skipped):
        dtypes[field] = np.result_type(*(s.fields[field] for s in voting if field in s.fields))
        if any(field not in s.fields or INVALID_FLAGS.get(field) in s.fields for s in voting):
            may_be_missing.add(field)

    found = {field: Attribute(field, dtype) for field, dtype in dtypes.items()}
    if "intensity" in dtypes:
        found["intensity"] = _intensity(scans, dtypes["intensity"])
    if set(COLORS) <= dtypes.keys():
        found |= _colors(scans, np.result_type(*(dtypes[field] for field in COLORS)))
    for field in may_be_missing:
        found[field] = found[field]._replace(dtype=np.result_type(found[field].dtype, np.float32))
    return list(found.values())


def _intensity(scans: list[Scan], dtype: np.dtype) -> Attribute:
    """Intensity stays as stored if the scans agree, since it may have a unit. Else it is 0 to 1."""
    [stored] = _limits_of(scans, ("intensity",))
    if len(distinct := set(filter(None, stored))) < 2:
        return Attribute("intensity", dtype, next(iter(distinct), None))
    return Attribute("intensity", np.result_type(dtype, np.float32), (0, 1), stored)


def _colors(scans: list[Scan], dtype: np.dtype) -> dict[str, Attribute]:
    """Colours stay as stored if the scans agree on a usual range. Otherwise they get 16 bits."""
    stored = dict(zip(COLORS, _limits_of(scans, COLORS), strict=True))
    distinct = {limits for each in stored.values() for limits in each if limits}
    usual = [(0, 1), (0, 255), (0, 65535)] if dtype.kind == "f" else [(0, np.iinfo(dtype).max)]
    if len(distinct) < 2 and distinct.issubset(usual):
        return {field: Attribute(field, dtype) for field in COLORS}
    return {f: Attribute(f, np.dtype(np.uint16), (0, 65535), stored[f]) for f in COLORS}


def _limits_of(scans: list[Scan], fields: tuple[str, ...]) -> list[tuple[Limits | None, ...]]:
    """The limits of each field in each scan.

    A scan that declares none gets the narrowest limits of another scan that hold its values.
    """
    having = {
        n: scan for n, scan in enumerate(scans) if scan.size and set(fields) <= set(scan.fields)
    }
    limits = {number: _believed_limits(scan, fields) for number, scan in having.items()}
    declared = {ends for each in limits.values() for ends in each if ends}
    for number, scan in having.items():
        if declared and None in limits[number]:
            low, high = _measured(scan, fields)
            holding = [ends for ends in declared if ends[0] <= low and high <= ends[1]]
            own = min(low, 0), max(high, 1)
            narrowest = min(holding, key=lambda ends: (ends[1] - ends[0], ends), default=own)
            limits[number] = [narrowest] * len(fields)
    absent = [None] * len(fields)
    return list(zip(*(limits.get(number, absent) for number in range(len(scans))), strict=True))


def _believed_limits(scan: Scan, fields: tuple[str, ...]) -> list[Limits | None]:
    """The declared limits, unless colours exceed them, as 16-bit ones declared to end at 255 do."""
    limits, capacities = [scan.limits(f) for f in fields], [scan.capacity(f) for f in fields]
    if fields != COLORS or None in capacities:
        return limits
    declared, room = (max(ends[1] for ends in each if ends) for each in (limits, capacities))
    return capacities if room > declared and _measured(scan, fields)[1] > declared else limits


def _measured(scan: Scan, fields: tuple[str, ...]) -> Limits:
    low, high, flag = np.inf, -np.inf, INVALID_FLAGS[fields[0]]
    for block in scan.records([name for name in (*fields, flag) if name in scan.fields]):
        values = np.array([block[field] for field in fields])
        valid = values[np.isfinite(values) & (block.get(flag, 0) == 0)]
        low, high = valid.min(initial=low), valid.max(initial=high)
    return float(low), float(high)
