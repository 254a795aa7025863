"""Surveyors put a point's number before its coordinates, where it would pass for x."""

import numpy as np

from voxlens.io.text._cells import INTEGER, is_number

# An easting or a northing is mostly above this, and no height in metres or feet is.
MAP_COORDINATE = 1e5


def may_be_point_numbers(columns: list[list[str]]) -> bool:
    """Whether the first column may number the points, given the start of three or four columns."""
    rows = [row for row in zip(*columns, strict=False) if all(map(is_number, row))]
    values = np.array([[float(cell.replace(",", ".")) for cell in row] for row in rows])
    finite = np.isfinite(values).all(axis=-1)
    if not (rows and finite.any()):
        return False
    values = values[finite]
    first, second = values[:, 0], values[:, 1]
    if (first % 1).any():
        return False

    is_large = (np.abs(values) >= MAP_COORDINATE).all(axis=0)
    if is_large[1] and is_large[2] and not is_large[0]:
        return True
    if len(columns) < 4:
        return False
    # Where x counts up in a grid, y stands still.
    if len(first) > 2 and (np.diff(first) == 1).all() and np.diff(second).all():
        return True
    is_integer = [all(INTEGER.fullmatch(row[i]) for row in rows) for i in range(3)]
    is_repeated = 2 * len(np.unique(first)) <= len(first)
    if is_integer[0]:
        return not (is_integer[1] or is_integer[2] or (is_repeated and _is_evenly_spaced(second)))
    # np.savetxt prints 101 as 1.01e+02.
    has_fractions = (values[:, 1:3] % 1).any(axis=0).all()
    return len(first) > 2 and has_fractions and not (is_repeated or _is_evenly_spaced(second))


def _is_evenly_spaced(values: np.ndarray) -> bool:
    """Whether most steps are equal, as those of y in a grid are within each line."""
    steps = np.abs(np.diff(values))
    return bool(np.isclose(steps, np.median(steps), rtol=0.02, atol=0).mean() > 0.5)
