"""The names of a text file's columns: from its header, from the caller, or by position."""

import re
from collections.abc import Sequence

from voxlens.io._names import las_field, normalise, numbered
from voxlens.io._source import Source
from voxlens.io.text._cells import BadLine, is_number, refuse_thousands, unescape
from voxlens.io.text._point_numbers import may_be_point_numbers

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


def rejoined(words: list[str]) -> list[str]:
    """Joins names like `Return Number` and `X (m)` again, in a header that was split at blanks."""
    names: list[str] = []
    at = 0
    while at < len(words):
        phrases = (n for n in (4, 3, 2) if las_field(" ".join(words[at : at + n])))
        length = next(phrases, 1)
        if names and _UNIT.fullmatch(words[at]):
            names[-1] += f" {words[at]}"
        else:
            names.append(" ".join(words[at : at + length]))
        at += length
    return names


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
    if not any(first[len(names) :]):
        names += [""] * (len(first) - len(names))
    return names


def _default_names(source: Source, rows: list[tuple[int, list[str]]], width: int) -> list[str]:
    columns = [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width)]
    numbers = [i for i, column in enumerate(columns) if any(map(is_number, column))]
    # Otherwise such coordinates would pass for text, and later columns for x, y and z.
    for cell in rows[0][1][: numbers[2] if len(numbers) > 2 else width]:
        refuse_thousands(cell, rows[0][0])
    if len(numbers) >= 3 and may_be_point_numbers([columns[i] for i in numbers[:4]]):
        raise BadLine(rows[0][0], _point_number_advice(columns[numbers[0]][0], numbers, width))
    if source.suffix == ".pts" and width in PTS_COLUMNS:
        return list(PTS_COLUMNS[width])
    names = numbered([], width)
    for i, axis in zip(numbers if len(numbers) >= 3 else range(width), "xyz", strict=False):
        names[i] = axis
    return names


def _point_number_advice(cell: str, numbers: list[int], width: int) -> str:
    def example(*first: str) -> list[str]:
        known = dict(zip(numbers, first, strict=False))
        return [known.get(i, name) for i, name in enumerate(numbered([], width))]

    return (
        f"{cell!r} may be x or a point's number. If it is a point's number, pass "
        f"columns={example('id', *'xyz')}, with x and y swapped if the northing comes first. "
        f"If it is x, pass columns={example(*'xyz')}"
    )
