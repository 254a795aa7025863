"""A sample of a cloud, and what is estimated from it: the centre, the size, and a plane."""

import math

import numpy as np

from voxlens.cloud import Role, Roles
from voxlens.runtime import Array, Call

_SAMPLE = 1024
# The thickness of a flat cloud, as a share of its radius. A 2-D lidar is in its own plane, and so
# cannot be confused with a 3-D one above level ground: that allows for noise.
_FLAT, _FLAT_THROUGH_ORIGIN = 1e-5, 1e-2


class Sample:
    """Evenly spread finite points of a cloud. Only these are read back from the device.

    Attributes:
        points: (n, 3) float64 in NumPy.
        of: how many finite points the cloud has.
    """

    def __init__(self, call: Call, points: Array, *, all_finite: bool) -> None:
        self._call = call
        self._finite = None if all_finite else Roles(call, None, points).rows(Role.FINITE)
        self.of = len(points if self._finite is None else self._finite)
        found = self.rows_of(points)
        self.points = np.zeros((len(found), 3))
        self.points[:, : points.shape[1]] = found

    def rows_of(self, array: Array) -> np.ndarray:
        """The sample's rows of an array that has one for each point of the cloud."""
        call, step = self._call, self.of // _SAMPLE + 1
        if self._finite is None:
            return call.read(_every(step, array))
        return call.read(call.gather(array, call.take(_every(step, self._finite))))


def _every(step: int, array: Array) -> Array:
    if step == 1:
        return array
    first, *others = array.byte_strides
    shape = (math.ceil(len(array) / step), *array.shape[1:])
    return array.view(shape, strides=(step * first, *others))


def centre_and_radius(sample: np.ndarray) -> tuple[np.ndarray, float]:
    """The median and the 90th percentile around it, so that stray points have no effect."""
    if not len(sample):
        return np.zeros(3), 0.0
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    distances = np.sort(np.abs(sample - centre).max(axis=1))
    return centre, float(distances[len(sample) * 9 // 10])


def plane_of(sample: np.ndarray) -> np.ndarray | None:
    """The normal of the plane that holds all the points, if there is one and only one."""
    if len(sample) < 3:
        return None
    mean = sample.mean(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = (sample - mean).T @ (sample - mean) / len(sample)
    if not np.isfinite(covariance).all():
        return None
    variances, axes = np.linalg.eigh(covariance)
    thickness, width, length = np.sqrt(variances.clip(0))
    through_origin = abs(mean @ axes[:, 0]) <= thickness
    is_flat = thickness <= length * (_FLAT_THROUGH_ORIGIN if through_origin else _FLAT)
    return axes[:, 0] if is_flat and width > max(10 * thickness, _FLAT * length) else None
