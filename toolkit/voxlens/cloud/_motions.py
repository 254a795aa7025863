"""Moving a cloud, and what must move with its points."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from voxlens.cloud._bounds import is_finite
from voxlens.cloud._names import spellings
from voxlens.runtime import finite_numbers

# float32 points that end this many times as far from the origin have lost six bits of their detail.
_MOST_GROWTH_IN_FLOAT32 = 64


class Motion(Protocol):
    def moved(self, points: np.ndarray) -> np.ndarray:
        """Where (n, 3) points go, as a new array."""

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        """The motion's derivative at each point, as (n, 3, 3), or one (3, 3) for all."""


class Affine:
    def __init__(self, matrix: Any) -> None:
        matrix = finite_numbers(matrix, "matrix", (4, 4))
        self.linear, self._shift = matrix[:3, :3], matrix[:3, 3]
        if np.abs(matrix[3] - [0, 0, 0, 1]).max() > 1e-6:
            raise ValueError(
                f"the last row of matrix is {matrix[3].tolist()}; expected [0, 0, 0, 1], with the "
                "shift in the last column"
            )

    @property
    def tilts(self) -> bool:
        """Whether the motion mixes z with x or y."""
        return bool(np.abs([self.linear[2, :2], self.linear[:2, 2]]).max() > 1e-12)

    @property
    def keeps_the_plane(self) -> bool:
        """Whether points with z = 0 stay at z = 0."""
        return not self.tilts and self._shift[2] == 0

    @property
    def shrinkage(self) -> float:
        """The least factor by which a length is scaled, rounded down to a power of ten up to 1.

        Directions that collapse altogether, as in a projection, do not count.
        """
        stretches = np.linalg.svd(self.linear, compute_uv=False)
        least = stretches[stretches > 1e-9 * stretches[0]].min(initial=1)
        return 1.0 if least > 0.9 else 10.0 ** math.floor(math.log10(least) + 1e-9)

    def moved(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            moved = points @ self.linear.T + self._shift
            if points.dtype != np.float32:
                return moved
            finite = is_finite(points)
            before, after = (np.abs(each[finite]).max(initial=0) for each in (points, moved))
            scale = np.linalg.norm(self.linear, 2)
            fits = after <= min(_MOST_GROWTH_IN_FLOAT32 * scale * max(float(before), 1), 1e38)
            return moved.astype(np.float32) if fits else moved

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        return self.linear


def turned_attributes(
    attributes: Mapping[str, np.ndarray], motion: Motion, points: np.ndarray
) -> dict[str, np.ndarray]:
    """Copies of the attributes, in which normals and covariances have turned with the points."""
    turned = {name: np.array(values) for name, values in attributes.items()}
    for name in spellings("normals", attributes):
        if turned[name].shape[1:] == (3,):
            turned[name] = _turned_normals(turned[name], motion.jacobians(points))
    for name in spellings("covariances", attributes):
        if (given := turned[name]).shape[1:] == (3, 3):
            turn, dtype = motion.jacobians(points), np.result_type(given, np.float32)
            turned[name] = (turn @ given @ np.swapaxes(turn, -1, -2)).astype(dtype)
    return turned


def moved_metadata(metadata: dict[str, Any], motion: Motion) -> dict[str, Any]:
    """A copy of the metadata, in which the scanners have moved with the points."""
    metadata = copy.deepcopy(metadata)
    if (poses := poses_in(metadata)) is not None:
        places = poses[:, :3, 3].copy()
        poses[:, :3, :3] = motion.jacobians(places) @ poses[:, :3, :3]
        poses[:, :3, 3] = motion.moved(places)
        metadata["poses"] = poses.tolist()
    # Once it has been levelled, a depth camera's cloud must no longer be drawn with y down.
    if is_depth_camera(metadata) and isinstance(motion, Affine) and not keeps_y(motion.linear):
        del metadata["viewpoint"]
    return metadata


def is_depth_camera(metadata: Mapping[str, Any]) -> bool:
    """Whether the PCD viewpoint is half a turn about x, which PCL writes for a depth camera."""
    viewpoint = np.ravel(metadata.get("viewpoint", ()))  # a position, and then a quaternion
    return viewpoint.dtype.kind in "iuf" and np.array_equal(np.abs(viewpoint[-4:]), (0, 1, 0, 0))


def keeps_y(linear: np.ndarray) -> bool:
    """Whether a (3, 3) matrix leaves y nearer to y than to any other direction of an axis."""
    x, y, z = linear[:, 1].tolist()
    return bool(y > max(abs(x), abs(z)))


def poses_in(metadata: Mapping[str, Any]) -> np.ndarray | None:
    """A (scans, 4, 4) copy of the scanners' poses, or None if the metadata has no such thing."""
    try:
        poses = np.array(metadata["poses"], np.float64)
    except (KeyError, TypeError, ValueError):
        return None
    return poses if poses.shape[1:] == (4, 4) else None


def _turned_normals(normals: np.ndarray, jacobians: np.ndarray) -> np.ndarray:
    """Normals turn by the inverse transpose, to stay perpendicular, and keep their lengths."""
    a, b, c = np.moveaxis(jacobians, -1, 0)
    cofactors = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=-1)
    is_mirrored = (a * cofactors[..., 0]).sum(axis=-1, keepdims=True) < 0
    with np.errstate(all="ignore"):
        turned = np.einsum("...ij,...j->...i", cofactors, normals) * np.where(is_mirrored, -1, 1)
        before, after = (np.linalg.norm(n, axis=1, keepdims=True) for n in (normals, turned))
        turned *= np.where(before == 0, 0, before / after)
    return turned.astype(normals.dtype if normals.dtype.kind == "f" else np.float64)
