"""Which way is up, and a camera's axes."""

import math
from typing import NamedTuple

import numpy as np

Vector = tuple[int, int, int]


class Directions(NamedTuple):
    right: Vector
    ahead: Vector
    up: Vector


SLOPE = math.tan(math.radians(15))  # the tangent of half the camera's vertical field of view
OFF_VERTICAL = 1e-4  # of a camera that looks down, in radians, so that left and right are defined
# By the name of the axis that is up.
UP_AXES = {
    "z": Directions((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "y": Directions((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "x": Directions((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-z": Directions((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "-y": Directions((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-x": Directions((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
}


def upright(points: np.ndarray, up: str) -> np.ndarray:
    """Turn the points so that the axis `up` becomes z. Swapping columns rounds nothing."""
    axes = np.array(UP_AXES[up])
    return points[:, np.abs(axes).argmax(axis=1)] * axes.sum(axis=1).astype(points.dtype)


def is_parallel(backward: np.ndarray, up: np.ndarray) -> bool:
    """A plan or an elevation has no perspective, so that a lasso on it holds a straight column.

    `backward` points from the camera's target to its eye. camera.js has the same rule.
    """
    rise = abs(float(backward @ up) / float(np.linalg.norm(backward)))
    return rise < 1e-5 or rise > math.cos(3 * OFF_VERTICAL)


def camera_axes(backward: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Return three unit vectors: to the right, to the top, and from the target to the eye."""
    right = np.cross(up, backward)
    axes = np.array([right, np.cross(backward, right), backward])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
