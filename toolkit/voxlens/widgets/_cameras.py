"""Placing the camera, which is nine numbers: its eye, its target and its up vector."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from voxlens.display import fullest_view
from voxlens.inspection import OFF_VERTICAL, SLOPE, UP_AXES, camera_axes, is_parallel, upright

_TOWARDS_EYE = {"xy": (0.25, -1, 0.75), "xz": (0.05, -1, 0.1), "yz": (1, 0.05, 0.1)}
_ABOVE = (0, -OFF_VERTICAL, 1)
_MARGIN = 0.08
_SIDES = np.array([(0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0)])


def best_direction(points: np.ndarray, up: str) -> np.ndarray:
    """Return the direction from the target to an eye that sees most of some points."""
    turned = upright(points, up)
    if not np.ptp(turned[:, 2]):
        return np.array(_ABOVE) @ UP_AXES[up]
    # With y down the cloud is a depth camera's, and only that side of it was seen.
    return np.array(_TOWARDS_EYE["xz" if up == "-y" else fullest_view(turned)]) @ UP_AXES[up]


def direction_of(where: str, up: str, camera: list[float]) -> np.ndarray:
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


def camera_on_all(
    samples: Sequence[np.ndarray], up: str, backward: np.ndarray, aspect: float
) -> list[float]:
    """Return a camera that shows every layer, given a sample of each."""
    upward, start = np.array(UP_AXES[up].up), samples[0][0]
    axes, perspective = camera_axes(backward, upward), 0 if is_parallel(backward, upward) else 1
    kept = np.vstack([_without_strays((each - start) @ axes.T, aspect) for each in samples])
    # For x and for y: how far back the eye must be to see each of the picture's two edges.
    slopes, sideways, nearer = SLOPE * np.array([aspect, 1]), kept[:, :2], perspective * kept[:, 2:]
    low, high = (nearer - sideways / slopes).max(axis=0), (nearer + sideways / slopes).max(axis=0)
    middle, eye = slopes * (high - low) / 2, (low + high).max() / 2
    eye += _MARGIN * (eye - (nearer.min() + nearer.max()) / 2)
    # The camera turns about its target, so that lies among the points in the picture's middle.
    central = np.argsort(np.linalg.norm(sideways - middle, axis=1))[: 1 + len(kept) // 50]
    pivot = float(np.median(kept[central, 2]))
    distance = float(eye - perspective * pivot)
    return _camera(start + np.r_[middle, pivot] @ axes, backward, distance or 1, upward)


def _without_strays(seen: np.ndarray, aspect: float) -> np.ndarray:
    """Leave out a few points for which the camera would have to step far back."""
    middle = np.percentile(seen, (0.5, 99.5), axis=0, method="nearest").mean(axis=0)
    across, above, nearer = (seen - middle).T
    needed = np.maximum(np.abs(across) / aspect, np.abs(above)) / SLOPE + nearer
    return seen[needed <= 1.4 * abs(np.percentile(needed, 98, method="nearest"))]


def camera_on(places: np.ndarray, camera: list[float], otherwise: float) -> list[float]:
    """Move `camera` close to the first place, keeping its direction and the others in view.

    `otherwise` is the distance to keep if there are no others.
    """
    reach = float(np.linalg.norm(places - places[0], axis=1).max())
    backward, up = np.subtract(camera[:3], camera[3:6]), np.array(camera[6:])
    if abs(backward @ up) < 0.01 * np.linalg.norm(backward):
        backward += 0.01 * np.linalg.norm(backward) * up  # only in perspective does it pass a wall
    return _camera(places[0], backward, 10 * reach or otherwise, camera[6:])


def turned(camera: list[float], backward: np.ndarray) -> list[float]:
    """Turn `camera` about its target, so that `backward` points to the eye."""
    distance = float(np.linalg.norm(np.subtract(camera[:3], camera[3:6])))
    return _camera(camera[3:6], backward, distance, camera[6:])


def _camera(target: ArrayLike, backward: np.ndarray, distance: float, up: ArrayLike) -> list[float]:
    distance = max(distance, 1e-11 * float(np.abs(target).max()))  # or the two would round alike
    eye = np.add(target, distance * backward / np.linalg.norm(backward))
    return np.concatenate([eye, target, up]).tolist()
