"""Seeing a cloud along one of its axes."""

from typing import NamedTuple

import numpy as np

from voxlens.display._sampling import sample_rows

VIEWS = {"xy": (0, 1), "xz": (0, 2), "yz": (1, 2)}


def fullest_view(points: np.ndarray) -> str:
    """Return the plane in which the points hide one another least. They must be finite."""
    if len(points) < 2 or points.shape[1] == 2:
        return "xy"
    sample = points[sample_rows(len(points), 20_000)]
    low, high = np.percentile(sample, (1, 99), axis=0)
    # Count the cells of a grid of 101 by 101 that the points cover in each view.
    cells = ((sample - low) / ((high - low).max() or 1) * 100).clip(0, 100).astype(int)
    return max(VIEWS, key=lambda view: len(np.unique(cells[:, VIEWS[view]] @ (101, 1))))


class View(NamedTuple):
    """How a cloud's axes lie in a picture that is upright and not mirrored.

    Attributes:
        horizontal: the axis that grows to the right.
        vertical: the axis that runs up or down the picture.
        grows_down: whether that one grows downward.
        towards_eye: 1 if the third axis grows towards the eye, and -1 if away from it.
    """

    horizontal: int
    vertical: int
    grows_down: bool
    towards_eye: int

    @classmethod
    def of(cls, points: np.ndarray, up: str, plane: str | None = None) -> "View":
        """The view of a plane. By default a depth camera's own, or else the fullest.

        The points must be finite and in one unit. `up` is `"z"`, or `"-y"` for a depth camera.
        """
        if up == "-y":
            return _WITH_Y_DOWN[plane or "xy"]
        return _WITH_Z_UP[plane or fullest_view(points)]

    @property
    def axes(self) -> list[int]:
        return [self.horizontal, self.vertical]

    def nearness(self, points: np.ndarray) -> np.ndarray:
        """A number for each point that is greater the nearer it is to the eye."""
        if points.shape[1] == 2:
            return np.zeros(len(points))
        return self.towards_eye * points[:, 3 - self.horizontal - self.vertical]

    def far_to_near(self, points: np.ndarray) -> np.ndarray:
        return np.argsort(self.nearness(points), kind="stable")


_WITH_Z_UP = {"xy": View(0, 1, False, 1), "xz": View(0, 2, False, -1), "yz": View(1, 2, False, 1)}
_WITH_Y_DOWN = {"xy": View(0, 1, True, -1), "xz": View(0, 2, False, -1), "yz": View(2, 1, True, 1)}


def nearest_in_pixels(pixels: np.ndarray, wide: int, tall: int) -> np.ndarray:
    """Return an image of the number of the point that each pixel shows, or -1 for none.

    Args:
        pixels: each point's column and row, from the farthest point to the nearest.
        wide: how many pixels a point covers across. `tall` is how many it covers down.
    """
    column, row = pixels.T
    nearest = np.full((row.max() + tall, column.max() + wide), -1)
    np.maximum.at(nearest, (row, column), np.arange(len(pixels)))
    for _ in range(wide - 1):
        nearest[:, 1:] = np.maximum(nearest[:, 1:], nearest[:, :-1])
    for _ in range(tall - 1):
        nearest[1:] = np.maximum(nearest[1:], nearest[:-1])
    return nearest
