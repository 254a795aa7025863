"""Boxes on a map, and around points."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime import real_number

# NumPy reduces long rows three times as fast as one column, so this many points make a row.
_POINTS_IN_A_ROW = 512
_POINTS_IN_CACHE = 64 * _POINTS_IN_A_ROW


class Bounds(NamedTuple):
    """A box in x and y, which includes its edges."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float

    @classmethod
    def checked(cls, bounds: Any) -> "Bounds":
        expected = f"bounds is {bounds!r}; expected (xmin, ymin, xmax, ymax)"
        if isinstance(bounds, str) or not np.iterable(bounds) or len(bounds := list(bounds)) != 4:
            raise ValueError(expected)
        box = cls(*(real_number(edge, "each of bounds") for edge in bounds))
        if not (box.xmin <= box.xmax and box.ymin <= box.ymax):
            raise ValueError(f"{expected}, with no minimum above its maximum")
        return box

    @classmethod
    def of(cls, points: np.ndarray, mask: np.ndarray | None = None) -> "Bounds | None":
        """The box of some finite points, or of those in `mask`. It is None if there are none."""
        if not len(points) or not (mask is None or mask.any()):
            return None
        x, y = points[:, 0], points[:, 1]
        if not (mask is None or mask.all()):
            x, y = x[mask], y[mask]
        elif len(points) > 4 * _POINTS_IN_A_ROW:
            x, y = _candidates(points).T[:2]
        return cls(float(x.min()), float(y.min()), float(x.max()), float(y.max()))

    @classmethod
    def around(cls, boxes: Iterable["Bounds | None"]) -> "Bounds | None":
        return cls.of(np.reshape([box for box in boxes if box], (-1, 2)))

    @property
    def area(self) -> float:
        return math.prod((self.xmax - self.xmin, self.ymax - self.ymin))

    def grown(self, by: float) -> "Bounds":
        return Bounds(self.xmin - by, self.ymin - by, self.xmax + by, self.ymax + by)

    def meets(self, other: "Bounds") -> bool:
        across = self.xmin <= other.xmax and other.xmin <= self.xmax
        return across and self.ymin <= other.ymax and other.ymin <= self.ymax

    def holds(self, points: np.ndarray) -> np.ndarray:
        """A mask of the finite points in the box."""
        return self.covers(points) & is_finite(points)

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Like `holds`, but quicker, since it does not test that the points are finite."""
        # As doubles, or NumPy would round the edges to float32 points.
        x, y, (xmin, ymin, xmax, ymax) = points[:, 0], points[:, 1], np.array(self, np.float64)
        return (xmin <= x) & (x <= xmax) & (ymin <= y) & (y <= ymax)


class Extent(NamedTuple):
    """The least and the greatest of each coordinate over the finite points, and their count."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    finite: int

    @classmethod
    def of(cls, points: np.ndarray) -> "Extent":
        low, high, finite = np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf), 0
        for start in range(0, len(points), _POINTS_IN_CACHE):
            some = points[start : start + _POINTS_IN_CACHE]
            if not np.isfinite(few := _candidates(some)).all():
                some = some.compress(is_finite(some), axis=0)
                few = _candidates(some)
            columns = np.ascontiguousarray(few.T)
            low = np.minimum(low, columns.min(axis=1, initial=np.inf))
            high = np.maximum(high, columns.max(axis=1, initial=-np.inf))
            finite += len(some)
        return cls(tuple(low.tolist()), tuple(high.tolist()), finite)


def _candidates(points: np.ndarray) -> np.ndarray:
    """Fewer rows, which have the same least and greatest value in each column."""
    if not (even := len(points) - len(points) % _POINTS_IN_A_ROW):
        return points
    folded = points[:even].reshape(-1, _POINTS_IN_A_ROW, points.shape[1])
    return np.vstack([folded.min(axis=0), folded.max(axis=0), points[even:]])


def is_finite(points: np.ndarray) -> np.ndarray:
    """A mask of the finite points. Going by column is several times as fast as `all(axis=1)`."""
    if (finite := np.isfinite(points)).all():
        return np.ones(len(points), bool)
    return finite[:, 0] & finite[:, 1] & finite[:, -1]
