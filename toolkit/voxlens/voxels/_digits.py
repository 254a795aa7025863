"""Exact sums of 64-bit numbers. Each is split into two digits, which are summed separately."""

import numpy as np


def as_digits(values: np.ndarray) -> np.ndarray:
    """Split integers into their high and low 32 bits, along a new last axis."""
    return np.stack([values >> 32, values & 0xFFFFFFFF], axis=-1).astype(np.int64, copy=False)


def mean_of_digits(sums: np.ndarray, counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Divide sums of `as_digits` by `counts`, by long division. Halves round to even."""
    high, carried = np.divmod(sums[..., 0], counts)
    rest = (carried.view(np.uint64) << 32) + sums[..., 1].view(np.uint64)
    low, remainder = np.divmod(rest, counts.view(np.uint64))
    means = (high.view(np.uint64) << 32) + low
    # Adding the lowest bit makes an exact half round up only from an odd number.
    rounds_up = 2 * remainder + (means & 1) > counts
    return (means + rounds_up).astype(dtype)


def as_float_digits(values: np.ndarray) -> np.ndarray:
    """Split floats into the high 27 bits of their significand and the rest, along a new last axis.

    Millions of such digits of similar magnitude add up without rounding. Adding the two sums then
    gives the correctly rounded total, whatever the order of the values was.
    """
    values = values.astype(np.float64, copy=False)
    digits = np.empty((*values.shape, 2))
    digits[..., 0] = (values.view(np.int64) & -(1 << 26)).view(np.float64)
    with np.errstate(invalid="ignore"):
        digits[..., 1] = values - digits[..., 0]
    return digits
