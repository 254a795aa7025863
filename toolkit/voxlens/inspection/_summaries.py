"""Summaries of large arrays."""

import math
from collections.abc import Callable

import numpy as np

from voxlens.cloud import is_missing

Progress = Callable[[int, int], None]  # is called with the steps done, and the steps in all


def top_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the rows of the greatest scores, greatest first. A NaN is never among them."""
    rows = np.flatnonzero(~np.isnan(scores))
    if len(rows) > count:
        rows = np.sort(rows[np.argpartition(scores[rows], -count)[-count:]])
    return rows[np.argsort(-scores[rows], kind="stable")]


def magnitudes(values: np.ndarray) -> np.ndarray:
    """Reduce each row to one entry: the length of a vector, or the first of several texts."""
    rows = values.reshape(len(values), int(np.prod(values.shape[1:])))
    if rows.dtype.kind in "biufc":
        return np.linalg.norm(rows.astype(np.result_type(rows, np.float64)), axis=1)
    return rows[:, 0]


def in_one_unit(points: np.ndarray, z_scale: float) -> np.ndarray:
    """Return the points with z in the unit of x. They are copied only if the units differ."""
    return points if z_scale == 1 else points * np.array([1, 1, z_scale], points.dtype)


def missing_rows(values: np.ndarray, no_data: np.ndarray | None = None) -> np.ndarray:
    """Return a mask of the rows in which any column is NaN or no-data."""
    return np.asarray(is_missing(values, no_data).any(axis=tuple(range(1, values.ndim))))


def root_mean_square(errors: np.ndarray) -> float:
    """Return the RMS of the finite entries, or NaN if there are none."""
    finite = errors[np.isfinite(errors)]
    return math.sqrt(np.square(finite, dtype=np.float64).mean()) if finite.size else math.nan
