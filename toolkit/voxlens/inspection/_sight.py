"""Which points to draw: a fixed budget, spent where a camera looks."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.inspection._summaries import sample_rows
from voxlens.voxels import voxelize

Vector = tuple[int, int, int]


class Directions(NamedTuple):
    right: Vector
    ahead: Vector
    up: Vector


SLOPE = math.tan(math.radians(15))  # the tangent of half the camera's vertical field of view
# By the name of the axis that is up.
UP_AXES = {
    "z": Directions((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": Directions((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": Directions((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": Directions((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": Directions((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": Directions((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}
_CELL = 1 / 64  # the edge of a cell, as a share of the cloud's extent
_BACKDROP_SHARE = 8  # an eighth of the budget is added for points out of view


def upright(points: np.ndarray, up: str) -> np.ndarray:
    """Turn the points so that the axis `up` becomes z. Swapping columns rounds nothing."""
    axes = np.array(UP_AXES[up])
    return points[:, np.abs(axes).argmax(axis=1)] * axes.sum(axis=1).astype(points.dtype)


def camera_axes(backward: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return three unit vectors: to the right, to the top, and from the target to the eye."""
    right = np.cross(up, backward)
    axes = np.array([right, np.cross(backward, right), backward])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


class Sight(NamedTuple):
    """The points to draw for one position of the camera.

    Attributes:
        rows: the points to draw. A few are out of view, so that a turn does not show a void.
        drawn: how many of them are in view.
        in_view: how many of the cloud's points are in view.
        reach: all points in view are drawn up to this distance, and only a sample beyond it.
    """

    rows: np.ndarray
    drawn: int
    in_view: int
    reach: float


class PointBudget:
    """Chooses at most `most` of the points in view, from a cloud that is about 1 across.

    The points are grouped into cells, so only those in cells on the view's border are tested.
    """

    def __init__(self, points: np.ndarray, most: int) -> None:
        grid = voxelize(points, _CELL, device="host")
        self._points, self._most, self._centers = points, most, grid.centers
        self._order, splits = grid.members
        self._starts, self._counts = splits[:-1], np.diff(splits)
        self._backdrop = self._order[sample_rows(len(self._order), most // _BACKDROP_SHARE)]

    def spend(self, camera: list[float], aspect: float) -> Sight:
        eye, target, up = np.reshape(camera, (3, 3))
        right, top, back = camera_axes(eye - target, up)
        sides = ((right, aspect), (-right, aspect), (top, 1), (-top, 1))
        # The normals of the four planes that bound the view.
        inward = np.array([side - SLOPE * wide * back for side, wide in sides])

        def sees(rows: np.ndarray) -> np.ndarray:
            offsets = self._points.take(rows, axis=0) - eye.astype(np.float32)
            return (inward.astype(np.float32) @ offsets.T >= 0).all(axis=0)

        # A cell is wholly in view, cut by one of the planes, or out of view.
        inside = inward @ (self._centers - eye).T
        margins = np.abs(inward).sum(axis=1, keepdims=True) * _CELL / 2
        whole = (inside >= margins).all(axis=0)
        cut = ~whole & (inside >= -margins).all(axis=0)

        # `seen` has the visible points of the cut cells, and `ends` where each cell's run ends.
        counts = self._counts[cut]
        seen = self._order[_spread(self._starts[cut], counts, counts)]
        mask = sees(seen)
        seen, ends = seen[mask], np.r_[0, mask.cumsum()][np.r_[0, counts.cumsum()]]
        counts = np.r_[self._counts[whole], np.diff(ends)]
        distances = np.linalg.norm(np.r_[self._centers[whole], self._centers[cut]] - eye, axis=1)
        quotas, reach = _quotas(counts, distances.clip(_CELL), self._most)
        inner = int(whole.sum())
        rows = np.r_[
            self._order[_spread(self._starts[whole], counts[:inner], quotas[:inner])],
            seen[_spread(ends[:-1], counts[inner:], quotas[inner:])],
            self._backdrop[~sees(self._backdrop)],
        ]
        return Sight(rows, int(quotas.sum()), int(counts.sum()), reach)


def _quotas(counts: np.ndarray, distances: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Return how many points to draw of each cell, and the distance up to which that is all.

    Beyond that distance the share falls as 1 / distance², which looks even on the screen.
    """
    if counts.sum() <= most:
        return counts, math.inf
    order = np.argsort(distances)
    near, squares = counts[order].cumsum(), distances[order] ** 2
    far = (counts[order] / squares)[::-1].cumsum()[::-1]
    first_thinned = int(np.argmax(near - counts[order] + squares * far > most))
    reach_squared = (most - (near - counts[order])[first_thinned]) / far[first_thinned]
    wanted = counts * np.minimum(reach_squared / distances**2, 1)
    quotas = np.diff(wanted.cumsum().round().astype(np.int64), prepend=0)
    return np.minimum(quotas, counts), math.sqrt(reach_squared)


def _spread(starts: np.ndarray, counts: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Choose its quota of distinct positions from each run of `counts` positions.

    The run is cut into equal stretches, and one position is taken at random from each.
    """
    if np.array_equal(counts, quotas):
        return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
    ranks = np.arange(quotas.sum()) - np.repeat(quotas.cumsum() - quotas, quotas)
    start, count, quota = (np.repeat(each, quotas) for each in (starts, counts, quotas))
    first, stop = ranks * count // quota, (ranks + 1) * count // quota
    return start + np.random.default_rng(0).integers(first, stop)
