"""Exact sums of 64-bit numbers, kept as two digits that each have room to spare."""

import numpy as np


def as_digits(values: np.ndarray) -> np.ndarray:
    """With a last axis of two: the high and the low 32 bits, which can be summed apart."""
    return np.stack([values >> 32, values & 0xFFFFFFFF], axis=-1).astype(np.int64, copy=False)


def mean_of_digits(sums: np.ndarray, counts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """By long division, rounded half to even."""
    high, carried = np.divmod(sums[..., 0], counts)
    rest = (carried.view(np.uint64) << 32) + sums[..., 1].view(np.uint64)
    low, remainder = np.divmod(rest, counts.view(np.uint64))
    means = (high.view(np.uint64) << 32) + low
    # Adding the lowest bit tips an exact half upwards only from an odd number.
    return (means + (2 * remainder + (means & 1) > counts)).astype(dtype)


def as_float_digits(values: np.ndarray) -> np.ndarray:
    """With a last axis of two: the high 27 bits of each float, and the rest.

    Millions of either, of like magnitude, add up without rounding. The two sums then add up to the
    correctly rounded total, whatever the order was.
    """
    values = values.astype(np.float64, copy=False)
    digits = np.empty((*values.shape, 2))
    digits[..., 0] = (values.view(np.int64) & -(1 << 26)).view(np.float64)
    with np.errstate(invalid="ignore"):
        digits[..., 1] = values - digits[..., 0]
    return digits
