"""LAS wants intensities and colours to span 16 bits, or viewers show them as black."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.io._columns import color_range, fits, unlike_the_first

FULL = 65535


class Intensities(NamedTuple):
    """The values that become 0 and 65,535."""

    low: float
    high: float
    has_declared_limits: bool  # if not, they are a guess, and the exact values are kept as well

    def stretched(self, values: np.ndarray, losses: list[str]) -> np.ndarray:
        if self.has_declared_limits and not self.hold(values):
            raise unlike_the_first(f"has intensities beyond the {self.low:g} to {self.high:g}")
        steps = values.astype(np.float64)
        steps -= self.low
        steps *= FULL / (self.high - self.low)
        if self.has_declared_limits and np.isnan(steps).any():
            losses.append("missing intensities (they become 0)")
        return np.rint(np.fmin(np.fmax(steps, 0), FULL)).astype(np.uint16)  # fmax drops NaN

    def hold(self, values: np.ndarray) -> bool:
        slack = (self.high - self.low) / FULL / 2
        return not ((values < self.low - slack) | (values > self.high + slack)).any()


def intensities_of(values: np.ndarray | None, limits: Any) -> Intensities | None:
    """How to stretch the intensities, or None to write them as they are.

    `limits` are those of the E57 file that was read, if any.
    """
    if values is None or values.ndim != 1 or values.dtype.kind not in "iuf":
        return None
    are_whole = fits(values, 0, FULL)
    fractions = Intensities(0, 1, has_declared_limits=False)
    if limits is not None:
        low, high = map(float, limits)
        declared = Intensities(low, high, has_declared_limits=True)
        # Limits outlive the values: a program may have divided them by their greatest since.
        rescaled = (
            high - low > 2 and not are_whole and fractions.hold(values) and (values > 0).any()
        )
        if 0 < high - low < np.inf and declared.hold(values) and not rescaled:
            return declared
    if are_whole:
        return None
    guesses = fractions, Intensities(0, FULL, has_declared_limits=False)
    return next((guess for guess in guesses if guess.hold(values)), None)


def stretched_colors(colors: np.ndarray, losses: list[str]) -> np.ndarray:
    if colors.dtype == np.uint16:  # as LAS files have them, however dark
        return colors
    if colors.dtype.kind == "f" and (missing := np.isnan(colors)).any():
        losses.append("missing colours (they become black)")
        colors = np.where(missing, 0, colors)
    full = color_range(colors) or FULL
    if fits(colors, 0, full):
        return colors.astype(np.uint16) * np.uint16(FULL // full)
    losses.append(f"'colors' from 0 to {full} (they are rounded to 0 to {FULL})")
    return np.rint(colors.astype(np.float64) * (FULL // full)).astype(np.uint16)
