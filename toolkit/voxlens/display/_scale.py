"""Where a colour scale begins and ends."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.display._sampling import sample_rows
from voxlens.runtime import real_number

_PERCENTILES = (0.5, 99.5)  # a few extreme values must not squeeze the others into one colour
_MOST_RANKED = 200_000


class Scale(NamedTuple):
    """The values at the ends of a colour scale. They are equal if there is only one value.

    Attributes:
        center: the value in its middle, or None if that is simply half way.
        clipped: whether any value lies below the scale, and whether any lies above it.
    """

    low: float
    high: float
    center: float | None = None
    clipped: tuple[bool, bool] = (False, False)

    def shades(self, values: np.ndarray) -> np.ndarray:
        """Return each value's place on the scale, from 0 to 255. That of NaN means nothing."""
        if self.low == self.high:
            return np.full(values.shape, 128, np.uint8)
        if self.center is not None:
            places = np.interp(values, (self.low, self.center, self.high), (0, 128, 255))
        else:
            # All are halved, since the difference of two doubles can overflow.
            places = np.multiply(values, 0.5, dtype=np.float64)
            places.clip(self.low / 2, self.high / 2, out=places)
            places -= self.low / 2
            places /= self.high / 2 - self.low / 2
            places *= 255
        with np.errstate(invalid="ignore"):
            return places.astype(np.uint8)


class ScaleRequest(NamedTuple):
    """What the user has fixed of a scale. The values decide the rest."""

    limits: tuple[float, float] | None = None
    center: float | None = None

    @classmethod
    def checked(cls, limits: Any, center: Any) -> "ScaleRequest":
        if center is not None:
            if isinstance(center, bool):
                raise TypeError(f"center is {center}; expected the value in the middle, such as 0")
            if not math.isfinite(center := real_number(center, "center")):
                raise ValueError(f"center is {center}; expected a finite number")
        if limits is None:
            return cls(None, center)
        if isinstance(limits, str) or not np.iterable(limits) or len(ends := list(limits)) != 2:
            raise ValueError(f"limits is {limits!r}; expected (low, high)")
        low, high = (real_number(end, "each of limits") for end in ends)
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"limits is {(low, high)}; expected finite numbers, the lower first")
        if center is not None and not low < center < high:
            raise ValueError(f"center is {center}; expected a value between limits {(low, high)}")
        return cls((low, high), center)

    @property
    def is_given(self) -> bool:
        return self.limits is not None or self.center is not None

    @property
    def colormap(self) -> str:
        """The default colour map. The diverging one is grey in the middle, to show on white."""
        return "viridis" if self.center is None else "coolwarm"

    def fitted(self, values: np.ndarray) -> Scale:
        """Return the scale for some finite values, of which there must be at least one."""
        least, most = float(values.min()), float(values.max())
        low, high = self.limits or _middle_of(values, least, most)
        if self.center is not None and self.limits is None:
            reach = max(self.center - low, high - self.center) or max(abs(self.center), 1)
            low, high = self.center - reach, self.center + reach
        return Scale(low, high, self.center, (least < low, most > high))


def _middle_of(values: np.ndarray, least: float, most: float) -> tuple[float, float]:
    sample = values[sample_rows(len(values), _MOST_RANKED)].astype(np.float64)
    low, high = np.percentile(sample, _PERCENTILES, method="nearest").tolist()
    return (low, high) if low < high else (least, most)
