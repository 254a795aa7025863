"""From where to look at a cloud."""

import math

import numpy as np

from voxlens.inspection import sample_rows

VIEWS = {"xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}
FIELD_OF_VIEW = 30.0  # degrees, from top to bottom
_TOWARDS_EYE = {"xy": (0.25, -1, 0.75), "xz": (0.05, -1, 0.1), "yz": (1, 0.05, 0.1)}


def fullest_view(points: np.ndarray) -> str:
    """The plane in which finite points hide one another least."""
    if len(points) < 2 or points.shape[1] == 2:
        return "xy"
    sample = points[sample_rows(len(points), 20_000)]
    low, high = np.percentile(sample, (1, 99), axis=0)
    cells = ((sample - low) / ((high - low).max() or 1) * 100).clip(0, 100).astype(int)
    return max(VIEWS, key=lambda view: len(np.unique(cells[:, VIEWS[view]] @ (101, 1))))


class Frame:
    """Coordinates for drawing: centred and about 1 across, since float32 blurs those of a map."""

    def __init__(self, points: np.ndarray, from_camera: bool = False) -> None:
        """`points` are finite. Those `from_camera` have z ahead of a sensor, and y down."""
        sample = points[sample_rows(len(points), 20_000)] if len(points) else np.zeros((1, 3))
        low, high = np.percentile(_spatial(sample), (0.5, 99.5), axis=0)
        self._middle, self._size = (low + high) / 2, float((high - low).max()) or 1.0
        flat = points.shape[1] == 2
        eye = np.array((0, -0.01, 1) if flat else _TOWARDS_EYE[fullest_view(sample)])
        self._up = (0, 0, 1)
        if from_camera and not flat:
            eye, self._up = np.array((0.05, -0.1, -1)), (0, -1, 0)
        self._eye = eye / np.linalg.norm(eye)
        self._sample = self.place(sample)

    def place(self, points: np.ndarray) -> np.ndarray:
        placed = (_spatial(points) - self._middle) / self._size
        return placed.clip(-1e6, 1e6).astype(np.float32)

    def camera_on_all(self) -> list[float]:
        right = np.cross(self._up, self._eye)
        right /= np.linalg.norm(right)
        axes = np.array([right, np.cross(self._eye, right), self._eye])
        seen = self._sample @ axes.T
        middle = np.percentile(seen, (0.5, 99.5), axis=0).mean(axis=0)
        across, up, nearer = (seen - middle).T
        slope = math.tan(math.radians(FIELD_OF_VIEW / 2))
        needed = np.maximum(np.abs(across) / 1.15, np.abs(up)) / slope + nearer
        # All of the cloud, unless a few strays would shrink the rest.
        most = np.percentile(needed, 98)
        return self._camera(
            middle @ axes, 1.05 * float(needed[needed <= 1.4 * abs(most)].max()) or 1
        )

    def camera_on(self, placed: np.ndarray) -> list[float]:
        """Close to the first point, with the rest in sight."""
        reach = float(np.linalg.norm(placed - placed[0], axis=1).max())
        return self._camera(placed[0], 14 * reach or 0.2)

    def _camera(self, target: np.ndarray, distance: float) -> list[float]:
        return np.concatenate([target + distance * self._eye, target, self._up]).tolist()


def _spatial(points: np.ndarray) -> np.ndarray:
    return np.pad(points.astype(np.float64), ((0, 0), (0, 3 - points.shape[1])))
