"""Rigid motions: as matrices, as poses of a centred cloud, and as twists."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime import Array, Call, finite_numbers, kernels, point_array

# Recorded poses are rounded to a few digits. A little is added so that a scale of 0.999 is within.
_RIGID_TOLERANCE = 1.000001e-3
_SMALL_ANGLE = 1e-4  # below this, a series takes the place of a ratio of two small numbers


class Pose(NamedTuple):
    """A rigid motion of a centred cloud: p goes to `rotation @ p + centre`."""

    rotation: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, transform: np.ndarray, source: np.ndarray, target: np.ndarray) -> "Pose":
        """The pose for a nearly rigid (4, 4) transform, between clouds that had these centres.

        It is made rigid about the source's centre. About the origin, a scale of 0.9996 would move
        map coordinates by kilometres.
        """
        linear, shift = transform[:3, :3], transform[:3, 3]
        return cls(nearest_rotation(linear), linear @ source + shift - target)

    def transform(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The inverse of `of`."""
        return rigid(self.rotation, self.centre + target - self.rotation @ source)

    def native(self) -> kernels.Motion:
        return kernels.Motion(tuple(self.rotation.ravel().tolist()), tuple(self.centre.tolist()))

    def moved(self, call: Call, points: Array) -> Array:
        """A moved (n, 3) copy of 2-D or 3-D points."""
        moved = call.result((len(points), 3), points.dtype)
        call.run(kernels.move_points, point_array(points), self.native(), moved)
        return moved


def checked_rigid(transform: Any, name: str) -> np.ndarray:
    """Check that a (4, 4) matrix is nearly a rigid motion. `Pose.of` makes it exactly one."""
    matrix = finite_numbers(transform, name, (4, 4))
    if _is_clearly_rigid(matrix):
        return matrix
    most, _, least = np.linalg.svd(matrix[:3, :3], compute_uv=False).tolist()
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > _RIGID_TOLERANCE:
        fault = f"its last row is {matrix[3].tolist()}"
        if not matrix[:3, 3].any():
            fault += ", as if it were transposed"
    elif max(most - 1, 1 - least) > _RIGID_TOLERANCE:
        fault = f"it scales lengths by {least:.5g} to {most:.5g}"
    elif np.linalg.det(matrix[:3, :3]) < 0:
        fault = "it mirrors"
    else:
        return matrix
    raise ValueError(
        f"{name} is not rigid: {fault}; expected a rotation and a shift above [0, 0, 0, 1]"
    )


def _is_clearly_rigid(matrix: np.ndarray) -> bool:
    """A sufficient test in plain floats. Every frame has a pose, and LAPACK's test is slower."""
    (a, b, c, _), (d, e, f, _), (g, h, i, _), last_row = matrix.tolist()
    # The entries of R Rᵀ - I. Its Frobenius norm bounds how far each squared scale is from 1.
    on_diagonal = a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, g * g + h * h + i * i - 1
    off_diagonal = a * d + b * e + c * f, a * g + b * h + c * i, d * g + e * h + f * i
    norm = math.hypot(*on_diagonal, *off_diagonal, *off_diagonal)
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    return last_row == [0, 0, 0, 1] and norm <= 1 - (1 - _RIGID_TOLERANCE) ** 2 and determinant > 0


def rigid(rotation: np.ndarray, shift: np.ndarray) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, shift
    return transform


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    if np.linalg.det(left @ right) < 0:
        left[:, 2] *= -1
    return left @ right


def rotation_by(vector: np.ndarray) -> np.ndarray:
    """The rotation matrix for ω, by Cayley's map.

    The result is a rotation for any ω. For a small ω it agrees with the exponential map.
    """
    half = vector / 2
    skew = _cross_matrix(half)
    return np.eye(3) + 2 / (1 + half @ half) * (skew + skew @ skew)


def motion_of(twist: np.ndarray) -> np.ndarray:
    """The (4, 4) transform that a twist (ω, v) makes in a unit of time: the exponential map."""
    rotation, left_jacobian = _exponential(twist[:3])
    return rigid(rotation, left_jacobian @ twist[3:])


def axis_and_angle(rotation: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A rotation's axis, whose length is the angle's sine; that sine; and the angle.

    From its cosine alone, a small angle would be rounded away.
    """
    axis = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]] / 2
    sine = math.sqrt(axis @ axis)
    return axis, sine, math.atan2(sine, (np.trace(rotation) - 1) / 2)


def twist_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The twist for which `start @ motion_of(twist)` is `end`. They are under a half turn apart."""
    rotation = start[:3, :3].T @ end[:3, :3]
    shift = start[:3, :3].T @ (end[:3, 3] - start[:3, 3])
    axis, sine, angle = axis_and_angle(rotation)
    turn = axis * (angle / sine if sine else 1)
    return np.concatenate([turn, np.linalg.solve(_exponential(turn)[1], shift)])


def _exponential(turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rodrigues' rotation for a rotation vector, and the left Jacobian of SO(3) there."""
    angle, skew = math.sqrt(turn @ turn), _cross_matrix(turn)
    if angle < _SMALL_ANGLE:
        a, b, c = 1 - angle**2 / 6, 1 / 2, 1 / 6
    else:
        a = math.sin(angle) / angle
        b, c = 2 * (math.sin(angle / 2) / angle) ** 2, (1 - a) / angle**2
    squared = skew @ skew
    return np.eye(3) + a * skew + b * squared, np.eye(3) + b * skew + c * squared


def _cross_matrix(vector: np.ndarray) -> np.ndarray:
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
