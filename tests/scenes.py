"""Scenes whose distances are known exactly, and what a camera or a lidar measures in them."""

from typing import NamedTuple

import numpy as np

SHAPE = 240, 320
INTRINSICS = np.array([[260, 0, 159.5], [0, 260, 119.5], [0, 0, 1]])


class Sphere(NamedTuple):
    centre: tuple = (0.113, -0.071, 0.052)
    radius: float = 0.5

    def distance(self, points):
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius

    def normals(self, points):
        return unit(points - self.centre)

    def cast(self, origin, rays):
        """The multiple of each ray at which it meets the surface, or NaN."""
        offset = np.subtract(origin, self.centre)
        a, b, c = (rays * rays).sum(-1), rays @ offset, offset @ offset - self.radius**2
        with np.errstate(invalid="ignore"):
            near = (-b - np.sqrt(b * b - a * c)) / a
        return np.where(near > 0, near, np.nan)


class Room(NamedTuple):
    """A box that is seen from inside."""

    low: tuple = (-2.013, -1.507, -1.1)
    high: tuple = (1.9, 1.631, 1.342)

    def _walls(self, points):
        return np.concatenate([points - self.low, self.high - points], axis=-1)

    def distance(self, points):
        walls = self._walls(points)
        return np.maximum(walls.min(-1), 0) - np.linalg.norm(np.minimum(walls, 0), axis=-1)

    def normals(self, points):
        return np.vstack([np.eye(3), -np.eye(3)])[self._walls(points).argmin(-1)]

    def cast(self, origin, rays):
        with np.errstate(divide="ignore"):
            return np.abs((np.where(rays > 0, self.high, self.low) - origin) / rays).min(-1)


class Together(NamedTuple):
    first: Sphere
    second: Room

    def distance(self, points):
        return np.minimum(self.first.distance(points), self.second.distance(points))

    def cast(self, origin, rays):
        return np.fmin(self.first.cast(origin, rays), self.second.cast(origin, rays))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def directions(count):
    """Unit vectors, spread evenly over the sphere."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]
    )


def looking(eye, target):
    """The pose of a camera at `eye`, as upright as it can be."""
    ahead = unit(np.subtract(target, eye, dtype=float))
    right = unit(np.cross(ahead, (0, 0, 1) if abs(ahead[2]) < 0.99 else (0, 1, 0)))
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(ahead, right), ahead, eye])
    return pose


def poses_around(sphere, count, distance=1.5):
    return [looking(sphere.centre + distance * each, sphere.centre) for each in directions(count)]


def poses_within(count):
    """Cameras near the middle of a room, which between them look every way."""
    return [looking(-0.3 * each, each) for each in directions(count)]


def pixel_rays(pose, intrinsics=INTRINSICS, shape=SHAPE):
    """For each pixel, the offset from the camera to its point at a depth of 1."""
    rows, columns = np.indices(shape)
    pixels = np.stack([columns, rows, np.ones(shape)], axis=-1)
    return pixels @ (pose[:3, :3] @ np.linalg.inv(intrinsics)).T


def depth_of(scene, pose, intrinsics=INTRINSICS, shape=SHAPE):
    return scene.cast(pose[:3, 3], pixel_rays(pose, intrinsics, shape))


def sweep_of(scene, origin, count=200_000):
    """The echoes of pulses in all directions."""
    rays = directions(count)
    points = origin + rays * scene.cast(origin, rays)[:, None]
    return points[np.isfinite(points[:, 0])]


def unpaired_edges(faces):
    """How many edges break the rule of a closed, oriented mesh: each is used once each way."""
    starts, ends = faces.ravel().astype(np.int64), faces[:, [1, 2, 0]].ravel().astype(np.int64)
    forward, counts = np.unique(starts << 32 | ends, return_counts=True)
    return int(np.count_nonzero((counts > 1) | ~np.isin(forward, ends << 32 | starts)))
