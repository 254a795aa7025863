"""The ground that a tile really covers.

The box of a slanting flight line is mostly empty, and may hold whole other tiles.
"""

from functools import cached_property

import numpy as np

from voxlens.cloud import is_finite
from voxlens.neighbors import NeighborIndex
from voxlens.tiles._parts import Part
from voxlens.voxels import voxel_downsample

_FURTHEST = 2.0**50  # coordinates are clipped to this, so that their voxels' keys fit in int64


class Footprint:
    """Tells what may lie within `distance` of a tile's points, in x and y."""

    def __init__(self, points: np.ndarray, distance: float, device: str | None) -> None:
        self._points, self._side, self._device = points, max(distance, 1) / 4, device
        # A square's centroid may be a whole diagonal from one of its points.
        self._radius = distance + 1.5 * self._side

    def is_worth_testing(self, count: int) -> bool:
        """A few points are cheaper to borrow than the footprint is to make."""
        return count >= len(self._points) / 10

    def near(self, part: Part) -> Part:
        is_near = self._squares.count(_places(part.cloud.points), self._radius, limit=1) > 0
        return part if is_near.all() else part.take(is_near)

    def reaches(self, boxes: np.ndarray) -> np.ndarray:
        """A mask of the boxes that may hold a point which `near` would keep."""
        low, high = _places(boxes[:, :2]), _places(boxes[:, 2:])
        distances = self._squares.knn((low + high) / 2, 1)[0][:, 0]
        return distances <= self._radius + np.linalg.norm(high - low, axis=1) / 2

    @cached_property
    def _squares(self) -> NeighborIndex:
        """One point for each square that holds any of the tile's points."""
        places = _places(self._points)[is_finite(self._points)]
        coarse = voxel_downsample(places, self._side, device=self._device)
        return NeighborIndex(coarse, device=self._device)


def _places(points: np.ndarray) -> np.ndarray:
    return points[:, :2].clip(-_FURTHEST, _FURTHEST, dtype=np.float64)
