"""Numbers as text, for sentences and for the columns of tables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_ENTRIES = 4  # that are shown of a vector
_MOST_FURTHER_DECIMALS = 3


def number(value: Any, digits: int = 4) -> str:
    """Format a number, or the first few of a vector. Map coordinates keep their millimetres."""
    values = np.asarray(value)
    if values.ndim:
        shown = [number(entry, digits) for entry in values.ravel()[:_MOST_ENTRIES]]
        return _vector(shown, values.size)
    if values.dtype.kind != "f":
        return str(values)
    real = float(values)
    return f"{real:.3f}" if digits > 3 and 10 <= abs(real) < 1e12 else f"{real:.{digits}g}"


def column(values: Any, digits: int = 4, *, least: bool = False) -> list[str]:
    """Format numbers, or vectors, all with the same number of decimals.

    The greatest value gets `digits` significant digits. With `least`, the smallest gets them,
    unless it is under a hundredth of the greatest.
    """
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return [number(value) for value in values]
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).tolist() or [1]
    greatest = max(sizes)
    leading = max(min(sizes), greatest / 100) if least else greatest
    decimals = max(digits - 1 - math.floor(math.log10(leading)), 3 if digits > 3 else 0)
    form = f"z.{decimals}f" if 1e-5 <= greatest < 1e12 else f".{digits - 1}e"
    if values.ndim == 1:
        return [f"{value:{form}}" for value in values]
    return [
        _vector([f"{entry:{form}}" for entry in vector.ravel()[:_MOST_ENTRIES]], vector.size)
        for vector in values
    ]


def beside_limit(value: float, limit: float, *, is_within: bool) -> tuple[str, str]:
    """Format a value and a positive limit, with enough decimals to show which side it is on.

    A kernel decided `is_within`. Where its rounding tipped the balance, the value follows it.
    """
    least = max(2 - math.floor(math.log10(limit)), 0)
    if is_within:
        return f"{min(value, limit):.{least}f}", f"{limit:.{least}f}"
    for decimals in range(least, least + _MOST_FURTHER_DECIMALS + 1):
        if round(value, decimals) > round(limit, decimals):
            break
    else:
        value = round(limit, decimals) + 10.0**-decimals
    return f"{value:.{decimals}f}", f"{limit:.{decimals}f}"


def _vector(entries: Sequence[str], size: int) -> str:
    if size > len(entries):
        entries = [*entries, "…"]
    return f"({', '.join(entries)})"
