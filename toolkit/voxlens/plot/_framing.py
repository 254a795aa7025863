"""Placing the camera."""

import numpy as np
from numpy.typing import ArrayLike

from voxlens.cloud import is_finite
from voxlens.display import fullest_view
from voxlens.inspection import SLOPE, UP_AXES, camera_axes, upright
from voxlens.neighbors import knn

_TOWARDS_EYE = {"xy": (0.25, -1, 0.75), "xz": (0.05, -1, 0.1), "yz": (1, 0.05, 0.1)}
_ABOVE = (0, -0.002, 1)  # slightly off the vertical, so that left and right are defined
_ASPECT = 1.15  # the view's width over its height, until the browser has reported it
_SIDES = np.array([(0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0)])


class Frame:
    """Coordinates for drawing: centred and about 1 across, since float32 cannot hold a map's.

    A camera is nine numbers in these coordinates: its eye, its target, and its up vector.
    """

    def __init__(self, sample: np.ndarray) -> None:
        """`sample` is some thousands of the cloud's finite points."""
        self._flat = sample.shape[1] == 2
        sample = sample if len(sample) else np.zeros((1, sample.shape[1]))
        low, high = np.percentile(sample.astype(np.float64), (0.5, 99.5), axis=0)
        self._middle, self._size = (low + high) / 2, float((high - low).max()) or 1.0
        self._sample = self.place(sample)

    def place(self, points: np.ndarray) -> np.ndarray:
        """Convert points to this frame, as (n, 3) float32."""
        placed = np.zeros((len(points), 3), np.float32)
        for axis, column in enumerate(points.T):
            placed[:, axis] = ((column - self._middle[axis]) / self._size).clip(-1e6, 1e6)
        placed[~is_finite(points)] = np.nan
        return placed

    def spacing(self, count: int) -> float:
        """Estimate the distance between neighbours, if the cloud has `count` points on surfaces."""
        k = min(8, len(self._sample))
        radius = np.median(knn(self._sample, self._sample[::8], k, device="host")[0][:, -1])
        return float(radius * np.sqrt(np.pi / k * len(self._sample) / max(count, 1))) or 1.0

    def direction(self, where: str, up: str, camera: list[float]) -> np.ndarray:
        """Return the direction from the target to an eye at the "top" or at a "side".

        The side is the nearest one, or the next if the camera is there already.
        """
        if where == "top":
            return np.array(_ABOVE) @ UP_AXES[up]
        sides, backward = _SIDES @ UP_AXES[up], np.subtract(camera[:3], camera[3:6])
        facing = sides @ backward / np.linalg.norm(backward)
        nearest = int(facing.argmax())
        if facing[nearest] > 0.9999:
            return sides[(nearest + 1) % len(sides)]
        return sides[nearest]

    def camera_on_all(self, up: str, backward: np.ndarray | None = None) -> list[float]:
        """Return a camera that shows the whole cloud. `backward` points from it to the eye."""
        if backward is None:
            # With y down the cloud is a depth camera's, and only that side of it was seen.
            view = "xz" if up == "-y" else fullest_view(upright(self._sample, up))
            backward = np.array(_ABOVE if self._flat else _TOWARDS_EYE[view]) @ UP_AXES[up]
        axes = camera_axes(backward, np.array(UP_AXES[up].up))
        seen = self._sample @ axes.T
        middle = np.percentile(seen, (0.5, 99.5), axis=0).mean(axis=0)
        across, above, nearer = (seen - middle).T
        needed = np.maximum(np.abs(across) / _ASPECT, np.abs(above)) / SLOPE + nearer
        # Step back until every point is in view, except for a few that lie far from the rest.
        most = np.percentile(needed, 98)
        distance = 1.05 * float(needed[needed <= 1.4 * abs(most)].max()) or 1
        return _camera(middle @ axes, backward, distance, UP_AXES[up].up)

    def camera_on(self, placed: np.ndarray, camera: list[float]) -> list[float]:
        """Move `camera` close to the first point, keeping its direction and the others in view."""
        reach = float(np.linalg.norm(placed - placed[0], axis=1).max())
        return _camera(
            placed[0], np.subtract(camera[:3], camera[3:6]), 10 * reach or 0.2, camera[6:]
        )

    def turned(self, camera: list[float], backward: np.ndarray) -> list[float]:
        """Turn `camera` about its target, so that `backward` points to the eye."""
        distance = float(np.linalg.norm(np.subtract(camera[:3], camera[3:6])))
        return _camera(camera[3:6], backward, distance, camera[6:])


def _camera(target: ArrayLike, backward: np.ndarray, distance: float, up: ArrayLike) -> list[float]:
    eye = np.add(target, distance * backward / np.linalg.norm(backward))
    return np.concatenate([eye, target, up]).tolist()
