"""From where to look at a cloud."""

import numpy as np
from numpy.typing import ArrayLike

from voxlens.cloud import is_finite
from voxlens.inspection import SLOPE, UP_AXES, camera_axes, sample_rows, upright
from voxlens.neighbors import knn

VIEWS = {"xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}
_TOWARDS_EYE = {"xy": (0.25, -1, 0.75), "xz": (0.05, -1, 0.1), "yz": (1, 0.05, 0.1)}
_ABOVE = (0, -0.002, 1)  # not quite, so that the camera still has a left and a right
_SIDES = np.array([(0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0)])


def fullest_view(points: np.ndarray) -> str:
    """The plane in which finite points hide one another least."""
    if len(points) < 2 or points.shape[1] == 2:
        return "xy"
    sample = points[sample_rows(len(points), 20_000)]
    low, high = np.percentile(sample, (1, 99), axis=0)
    cells = ((sample - low) / ((high - low).max() or 1) * 100).clip(0, 100).astype(int)
    return max(VIEWS, key=lambda view: len(np.unique(cells[:, VIEWS[view]] @ (101, 1))))


class Frame:
    """Coordinates for drawing: centred and about 1 across, since float32 blurs those of a map.

    A camera is nine numbers in them: its eye, its target, and which way is up.
    """

    def __init__(self, sample: np.ndarray) -> None:
        """From some thousands of a cloud's finite points."""
        self._flat = sample.shape[1] == 2
        sample = sample if len(sample) else np.zeros((1, sample.shape[1]))
        low, high = np.percentile(sample.astype(np.float64), (0.5, 99.5), axis=0)
        self._middle, self._size = (low + high) / 2, float((high - low).max()) or 1.0
        self._sample = self.place(sample)

    def place(self, points: np.ndarray) -> np.ndarray:
        placed = np.zeros((len(points), 3), np.float32)
        for axis, column in enumerate(points.T):
            placed[:, axis] = ((column - self._middle[axis]) / self._size).clip(-1e6, 1e6)
        placed[~is_finite(points)] = np.nan
        return placed

    def spacing(self, count: int) -> float:
        """Between neighbours, if the whole cloud is `count` points on surfaces."""
        k = min(8, len(self._sample))
        radius = np.median(knn(self._sample, self._sample[::8], k, device="host")[0][:, -1])
        return float(radius * np.sqrt(np.pi / k * len(self._sample) / max(count, 1))) or 1.0

    def direction(self, where: str, up: str, camera: list[float]) -> np.ndarray:
        """Towards an eye at the top, or at the nearest side that the camera is not already at."""
        if where == "top":
            return np.array(_ABOVE) @ UP_AXES[up]
        sides, backward = _SIDES @ UP_AXES[up], np.subtract(camera[:3], camera[3:6])
        facing = sides @ backward / np.linalg.norm(backward)
        return sides[(facing.argmax() + (facing.max() > 0.9999)) % len(sides)]

    def camera_on_all(self, up: str, backward: np.ndarray | None = None) -> list[float]:
        if backward is None:
            # With y down the cloud is a depth camera's, and only that side of it was seen.
            view = "xz" if up == "-y" else fullest_view(upright(self._sample, up))
            backward = np.array(_ABOVE if self._flat else _TOWARDS_EYE[view]) @ UP_AXES[up]
        axes = camera_axes(backward, np.array(UP_AXES[up][2]))
        seen = self._sample @ axes.T
        middle = np.percentile(seen, (0.5, 99.5), axis=0).mean(axis=0)
        across, above, nearer = (seen - middle).T
        needed = np.maximum(np.abs(across) / 1.15, np.abs(above)) / SLOPE + nearer
        # All of the cloud, unless a few strays would shrink the rest.
        most = np.percentile(needed, 98)
        distance = 1.05 * float(needed[needed <= 1.4 * abs(most)].max()) or 1
        return _camera(middle @ axes, backward, distance, UP_AXES[up][2])

    def camera_on(self, placed: np.ndarray, camera: list[float]) -> list[float]:
        """From where `camera` looks, but close to the first point, with the rest in sight."""
        reach = float(np.linalg.norm(placed - placed[0], axis=1).max())
        return _camera(
            placed[0], np.subtract(camera[:3], camera[3:6]), 10 * reach or 0.2, camera[6:]
        )

    def turned(self, camera: list[float], backward: np.ndarray) -> list[float]:
        distance = float(np.linalg.norm(np.subtract(camera[:3], camera[3:6])))
        return _camera(camera[3:6], backward, distance, camera[6:])


def _camera(target: ArrayLike, backward: np.ndarray, distance: float, up: ArrayLike) -> list[float]:
    eye = np.add(target, distance * backward / np.linalg.norm(backward))
    return np.concatenate([eye, target, up]).tolist()
