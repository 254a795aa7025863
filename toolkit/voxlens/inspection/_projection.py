"""Where points fall in a camera's picture: which are in view, and which a lasso holds.

Cameras and slabs are in true coordinates: the stored ones times `lengths`, the length of each
axis's unit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.inspection._sight import SLOPE, camera_axes, is_parallel
from voxlens.runtime import Call, describe_points, kernels, point_array

_BANDS = 256  # into which a lasso's height is cut


class Viewpoint(NamedTuple):
    """What decides whether a point is in the picture.

    Attributes:
        camera: nine numbers: its eye, its target and its up vector.
        aspect: the picture's width over its height.
        slab: seven numbers: a point in its middle, its unit normal and its thickness. Or none.
    """

    camera: Sequence[float]
    aspect: float
    slab: Sequence[float] = ()

    @property
    def distance(self) -> float:
        """From the eye to the target. Depths are measured in this."""
        return float(np.linalg.norm(np.subtract(self.camera[:3], self.camera[3:6])))

    def projection(self, lengths: np.ndarray, dtype: np.dtype) -> kernels.Projection:
        """Return the projection of stored points, in which x and y are 1 at the picture's edges."""
        eye, target, up = np.reshape(self.camera, (3, 3))
        right, top, back = camera_axes(eye - target, up) / self.distance
        rows = np.array([right / (SLOPE * self.aspect), top / SLOPE, -back, np.zeros(3)])
        zeros = np.array([eye, eye, eye, eye])  # a place at which each row's value is 0
        if self.slab:
            zeros[3], rows[3] = self.slab[:3], np.multiply(self.slab[3:6], 2 / self.slab[6])
        origin = (target / lengths).astype(dtype).astype(np.float64)  # as the kernel rounds it
        matrix = np.c_[rows * lengths, (rows * (origin * lengths - zeros)).sum(axis=1)]
        if is_parallel(eye - target, up):
            matrix[2] = 0, 0, 0, 1  # as if every point were at the target's depth
        matrix = matrix.clip(-1e30, 1e30)  # which float32 holds, however thin the slab
        return kernels.Projection(tuple(origin.tolist()), tuple(matrix.ravel().tolist()))

    def priorities(
        self, points: np.ndarray, lengths: np.ndarray, device: Any = "host"
    ) -> np.ndarray:
        """Return a number for each point: low for those to draw first, and inf if out of view.

        Those below d * d are all the points nearer than d times `distance`, and a sample of the
        rest that looks even. A point keeps its luck, so a small move changes few points.
        """
        call, taken = _taken(points, device)
        found = call.result((len(points),), np.float32)
        call.run(kernels.prioritize_points, taken, self.projection(lengths, points.dtype), found)
        return call.give(found)


class Lasso(NamedTuple):
    """An outline that was drawn on a picture. Its x and y are 1 at the picture's edges."""

    viewpoint: Viewpoint
    corners: np.ndarray

    def holds(self, points: np.ndarray, lengths: np.ndarray, device: Any = "host") -> np.ndarray:
        """Return a mask of the points inside it and the slab, whether others hide them or not."""
        corners = self.corners.astype(np.float32)
        if len(corners) < 3 or not np.ptp(corners[:, 1]):
            return np.zeros(len(points), bool)
        edges = np.c_[corners, np.roll(corners, -1, axis=0)]
        bottom, top = float(corners[:, 1].min()), float(corners[:, 1].max())
        ends = np.sort((edges[:, 1::2] - bottom) * (_BANDS / (top - bottom)), axis=1)
        # An edge is also listed in the bands beside its own, since the kernel rounds otherwise.
        bands = np.arange(_BANDS)[:, None]
        meets = (ends[:, 0] - 2 < bands) & (bands < ends[:, 1] + 1)

        call, taken = _taken(points, device)
        listed = call.constant(edges[np.nonzero(meets)[1]])
        starts = call.constant(np.r_[0, meets.sum(axis=1).cumsum()], np.int32)
        outline = kernels.Outline(listed, starts, _BANDS, bottom, top)
        projection = self.viewpoint.projection(lengths, points.dtype)
        mask = call.result((len(points),), bool)
        call.run(kernels.flag_in_outline, taken, projection, outline, mask)
        return call.give(mask)


def _taken(points: np.ndarray, device: Any) -> tuple[Call, kernels.PointArray]:
    given = describe_points(points, "points")
    call = Call(device, given)
    return call, point_array(call.take(given))
