"""Made-up rooms, and motions to find in them."""

import numpy as np

import voxlens as vx
from lidar import rigid

METHODS = "point", "plane", "gicp"
PLANE = [(2, 0)]
CORRIDOR = [(2, 0), (2, 1), (1, 0), (1, 1)]
ROOM = [*CORRIDOR, (0, 0), (0, 1)]
NUDGE = rigid([0.004, -0.003, 0.01], [0.11, -0.07, 0.05])
UTM = np.array([515_000, 4_918_000, 2300])
# small_gicp's data/T_target_source.txt
SWEEPS = rigid([0.0023, -0.0018, -0.0122], [0.4889, 0.1212, -0.0253])


def as_map(points, size, device):
    world = vx.VoxelMap(size, device=device)
    world.add(points)
    return world


def surfaces(rng, faces, count=1500, noise=0.0):
    """Some faces of a room of 12 x 4 x 3, each given as an axis and a side."""
    size, parts = np.array([12.0, 4, 3]), []
    for axis, side in faces:
        parts.append(rng.random((count, 3)) * size)
        parts[-1][:, axis] = side * size[axis]
    return np.concatenate(parts) + rng.normal(0, noise, (count * len(faces), 3))


def floor_plan(rng, pose=None, beams=1080, noise=0.01, walls=None):
    """What a 2-D lidar at `pose` sees of an L-shaped room with a pillar, as (n, 3) with z = 0."""
    if walls is None:
        room = [(-5, -3), (7, -3), (7, 1), (3, 1), (3, 5), (-5, 5)]
        pillar = [(-2, 2), (-1, 2), (-1.5, 3)]
        walls = [(ring[i - 1], ring[i]) for ring in (room, pillar) for i in range(len(ring))]
    pose = np.eye(4) if pose is None else pose
    starts, ends = (np.array(walls, float).transpose(1, 0, 2) - pose[:2, 3]) @ pose[:2, :2]
    bearings = np.linspace(0, 2 * np.pi, beams, endpoint=False)
    rays = np.column_stack([np.cos(bearings), np.sin(bearings), np.zeros(beams)])

    def cross(a, b):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

    with np.errstate(divide="ignore", invalid="ignore"):
        slants = cross(rays[:, None], ends - starts)
        ranges, along = cross(starts, ends - starts) / slants, cross(starts, rays[:, None]) / slants
    ranges = np.where((ranges > 0) & (along >= 0) & (along <= 1), ranges, np.inf).min(axis=1)
    seen = ranges < 30
    return rays[seen] * (ranges[seen] + rng.normal(0, noise, seen.sum()))[:, None]
