"""Whether a float32 or float16, printed again, would give the digits that it was read from."""

import math
from decimal import Decimal

import numpy as np

# Powers of ten, from the last digit of the greatest float32 to well beyond that of the least.
_FIRST_POWER, _LAST_POWER = -32, 80
_POWERS = np.array([float(f"1e{power}") for power in range(_FIRST_POWER, _LAST_POWER + 1)])


def loses_printed_digits(cells: list[str], dtype: np.dtype) -> bool:
    """Whether `dtype` would change a cell's digits, trailing zeros included. Exact, but slow."""
    with np.errstate(over="ignore"):
        values = np.array(cells, float)
        rounded = values.astype(dtype)
    for row in np.flatnonzero(np.isfinite(values) & (rounded != values)):
        printed = Decimal(cells[row])
        again = f"{rounded[row].item():.{len(printed.as_tuple().digits) - 1}e}"
        if Decimal(again) != printed:
            return True
    return False


def loses_digits(values: np.ndarray, rounded: np.ndarray) -> bool:
    """Whether rounding changed a value's digits. Quick, but it takes "0.10" for "0.1"."""
    with np.errstate(all="ignore"):
        if _has_few_decimals(values, rounded):
            return False
        shift = np.abs(rounded - values)
        # Each value's finest decimal place that survives. A shift of just half a place does.
        places = np.floor(np.log((shift * 1.998).astype(np.float32)) / -math.log(10))
        places = np.clip(places, _FIRST_POWER, _LAST_POWER).astype(np.intp)
        scaled = values * _POWERS.take(places - _FIRST_POWER, mode="clip")
        has_more = np.abs(np.rint(scaled) - scaled) > 4e-16 * np.abs(scaled)
        # A smaller shift is float64's own rounding, of a float32 that was printed at length.
        lost = shift[has_more] > 1e-12 * np.abs(values[has_more])
        return bool(lost.any() or np.isinf(shift).any())


def _has_few_decimals(values: np.ndarray, rounded: np.ndarray) -> bool:
    """Whether the values' last decimal place is coarser than the type's widest step, as usual."""
    largest = np.fmax.reduce(np.abs(rounded), initial=1)
    if not (step := float(np.spacing(largest))) <= 1:
        return False
    scale = 10.0 ** math.floor(-math.log10(step))
    scaled = values * scale
    np.rint(scaled, out=scaled)
    scaled /= scale
    return not ((scaled < values).any() or (scaled > values).any())  # NaN is neither
