"""A simulated spinning lidar, the scenes that it scans, and the paths that it follows."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation


class Lidar(NamedTuple):
    rings: int = 32
    columns: int = 900
    elevations: tuple = (-25.0, 10.0)
    max_range: float = 80.0
    noise: float = 0.02


def rigid(turn=(0, 0, 0), shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    return matrix


def moved(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def errors(found, truth, at=(0, 0, 0)):
    """How far apart two transforms put the point `at`, and the angle between them in degrees."""
    turn = Rotation.from_matrix(found[:3, :3].T @ truth[:3, :3]).magnitude()
    at = np.array(at, float)
    return np.linalg.norm(moved(at, found) - moved(at, truth)), np.degrees(turn)


# A scene is an array of solid boxes, each a low and a high corner.
GROUND = [[-1e4, -1e4, -1], [1e4, 1e4, 0]]


def corridor(width=3.0, height=3.0):
    walls = [[[-1e4, y, 0], [1e4, y + 1, height]] for y in (-width / 2 - 1, width / 2)]
    return np.array([GROUND, *walls, [[-1e4, -1e4, height], [1e4, 1e4, height + 1]]])


def three_buildings():
    corners = np.array([[18, -6, 0], [-9, 14, 0], [-27, -22, 0]])
    return np.concatenate([[GROUND], np.stack([corners, corners + np.array([8, 10, 6])], axis=1)])


def town(rng, poses, boxes=150):
    """Buildings, cars and poles beside a path, and none within 3 m of it."""
    path = poses[:, :2, 3]
    kinds = np.array([[12, 12, 8], [4, 2, 1.5], [0.4, 0.4, 6]])
    sizes = kinds[rng.integers(3, size=boxes)] * rng.uniform(0.6, 1.4, (boxes, 3))
    centres = path[rng.integers(len(path), size=boxes)] + rng.uniform(-45, 45, (boxes, 2))
    lows = np.column_stack([centres - sizes[:, :2] / 2, np.zeros(boxes)])
    gaps = (np.abs(path[:, None] - centres) - sizes[:, :2] / 2).max(axis=2).min(axis=0)
    return np.concatenate([[GROUND], np.stack([lows, lows + sizes], axis=1)[gaps > 3]])


def drive(steps, turns, height=1.8):
    """A pose for each sweep, from the metres driven and the degrees turned during each."""
    poses = [rigid(shift=[0, 0, height])]
    for step, turn in zip(*np.broadcast_arrays(steps, np.radians(turns)), strict=True):
        chord = step * np.array([np.cos(turn / 2), np.sin(turn / 2), 0])
        poses.append(poses[-1] @ rigid([0, 0, turn], chord))
    return np.array(poses)


def scan(rng, scene, pose, lidar=Lidar(), *, start=None):  # noqa: B008
    """A sweep in the sensor's frame, and each point's time, from 0 to 1.

    With a `start`, the sensor moves from there to `pose` while it spins, which skews the sweep.
    """
    times = np.linspace(0, 1, lidar.columns, endpoint=False) + 1 / lidar.columns
    azimuths, elevations = np.meshgrid(
        2 * np.pi * times, np.radians(np.linspace(*lidar.elevations, lidar.rings)), indexing="ij"
    )
    across = np.cos(elevations)
    rays = np.stack([across * np.cos(azimuths), across * np.sin(azimuths), np.sin(elevations)], -1)

    start = pose if start is None else start
    turn = Rotation.from_matrix(start[:3, :3].T @ pose[:3, :3]).as_rotvec()
    rotations = start[:3, :3] @ Rotation.from_rotvec(times[:, None] * turn).as_matrix()
    origins = start[:3, 3] + times[:, None] * (pose[:3, 3] - start[:3, 3])
    ranges = _ranges(scene, origins, rays @ rotations.transpose(0, 2, 1), lidar.max_range)

    hit = ranges < lidar.max_range
    measured = ranges[hit] + rng.normal(0, lidar.noise, hit.sum())
    return rays[hit] * measured[:, None], np.broadcast_to(times[:, None], hit.shape)[hit]


def _ranges(scene, origins, rays, max_range):
    """How far each of (columns, rings, 3) rays goes from its column's origin before a box."""
    with np.errstate(divide="ignore"):
        inverses = np.moveaxis(1 / rays, -1, 0).copy()
    ranges = np.full(rays.shape[:2], np.inf)
    headings = rays[:, rays.shape[1] // 2, :2]
    headings = headings / np.linalg.norm(headings, axis=1, keepdims=True)
    for low, high in scene:
        # Only the columns that point at the circle around a box can hit it.
        offsets, radius = ((low + high) / 2 - origins)[:, :2], np.linalg.norm(high - low) / 2 + 1
        ahead = (offsets * headings).sum(axis=1).clip(0, max_range)
        facing = np.linalg.norm(offsets - ahead[:, None] * headings, axis=1) < radius
        with np.errstate(invalid="ignore"):
            a, b = (
                (face - origins[facing]).T[..., None] * inverses[:, facing] for face in (low, high)
            )
        enters, leaves = np.fmin(a, b).max(axis=0), np.fmax(a, b).min(axis=0)
        hits = np.where((enters > 0) & (enters <= leaves), enters, np.inf)
        ranges[facing] = np.minimum(ranges[facing], hits)
    return ranges


def about_a_tripod(rng, count):
    """Ranges from 0.1 to 300, so that a fifth of the points lie within 0.5 of the scanner."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * 0.1 * 3000 ** rng.random((count, 1))
