"""The names of a text file's columns: from its header, from the caller, or by position."""

import re
from collections.abc import Sequence
from itertools import pairwise

from voxlens.io._names import normalise, numbered
from voxlens.io._source import Source
from voxlens.io.text._cells import INTEGER, BadLine, is_number, refuse_thousands, unescape

COORDINATES = [
    ("x", "y", "z"),
    ("easting", "northing", "elevation"),
    ("easting", "northing", "height"),
    ("easting", "northing", "z"),
    ("x", "y", "elevation"),
    ("points:0", "points:1", "points:2"),  # ParaView
]
PTS_COLUMNS = {
    4: ["x", "y", "z", "intensity"],
    6: ["x", "y", "z", "red", "green", "blue"],
    7: ["x", "y", "z", "intensity", "red", "green", "blue"],
}
NAME_THEM = "name the columns, as in columns=['x', 'y', 'z', 'intensity']"
_UNIT = re.compile(r"\s*(\(.*\)|\[\D*\])$")


def find_coordinates(names: Sequence[str]) -> tuple[int, ...] | None:
    """Which columns are x, y and z. A unit after the name, as in `X (m)`, is ignored."""
    exact = [normalise(name) for name in names]
    for spelling in (exact, [_UNIT.sub("", name[:80]) for name in exact]):
        for triple in COORDINATES:
            if all(name in spelling for name in triple):
                return tuple(spelling.index(name) for name in triple)
    return None


def name_columns(
    source: Source, header: list[str] | None, rows: list[tuple[int, list[str]]]
) -> list[str]:
    index, first = rows[0] if rows else (0, header or [])
    used = max((i + 1 for _, cells in rows for i, cell in enumerate(cells) if cell), default=0)
    if source.columns is not None:
        names = list(source.columns)
        if not min(used, len(first)) <= len(names) <= len(first):
            raise BadLine(index, f"there are {len(first)} values, but columns has {len(names)}")
    elif header is not None:
        names = [unescape(name) for name in header]
    else:
        if len(first) < 3:
            raise BadLine(index, f"there are only {len(first)} values; expected x, y and z")
        names = _default_names(source, rows, min(used, len(first)))
    for i, axis in zip(find_coordinates(names) or (), "xyz", strict=False):
        names[i] = axis
    # A delimiter that ends each row adds an empty cell. Any other surplus is an error, later.
    return names + ([] if any(first[len(names) :]) else [""] * (len(first) - len(names)))


def _default_names(source: Source, rows: list[tuple[int, list[str]]], width: int) -> list[str]:
    if source.suffix == ".pts" and width in PTS_COLUMNS:
        return list(PTS_COLUMNS[width])
    columns = [[cells[i] for _, cells in rows if i < len(cells)] for i in range(width)]
    numbers = [i for i, column in enumerate(columns) if any(map(is_number, column))]
    # Otherwise such coordinates would pass for text, and later columns for x, y and z.
    for cell in rows[0][1][: numbers[2] if len(numbers) > 2 else width]:
        refuse_thousands(cell, rows[0][0])
    if len(numbers) > 3:
        _check_point_numbers(source, rows[0][0], [columns[i] for i in numbers[:4]])
    names = numbered([], width)
    for i, axis in zip(numbers if len(numbers) >= 3 else range(width), "xyz", strict=False):
        names[i] = axis
    return names


def _check_point_numbers(source: Source, index: int, columns: list[list[str]]) -> None:
    """Surveyors put a point's number before its coordinates, where it would pass for x."""
    first = columns[0]
    whole = [all(map(INTEGER.fullmatch, column)) for column in columns]
    if not whole[0] or whole[1] or whole[2] or 2 * len(set(first)) <= len(first):
        return
    doubt = f"{first[0]!r} may be x or a point's number"
    if not whole[3] and {int(b) - int(a) for a, b in pairwise(first)} == {1}:
        raise BadLine(index, f"{doubt}; {NAME_THEM}")
    source.warnings.append(f"line {index + 1}: {doubt}, and is read as x; {NAME_THEM}")
