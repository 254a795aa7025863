"""Small frames and volumes, and the voxels as a saved file holds them."""

import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import voxlens as vx
from scenes import Sphere, depth_of, looking, sweep_of, unpaired_edges

UTM = np.array([515_000.37, 4_918_000.81, 2300.29])
SPHERE = Sphere()
# Neither side is a multiple of 8, the width of a tile.
SMALL_SHAPE = 61, 83
SMALL = np.array([[70, 0, 41.2], [0, 72, 29.7], [0, 0, 1]])
EYES = np.array([[1.3, 0.5, 0.4], [-0.4, 1.4, -0.3], [-0.9, -0.9, 0.7], [0.3, -0.5, -1.3]])
VIEW = looking((1.2, 0.6, 0.5), SPHERE.centre)

LAST_STEP, ZERO_STEP = 16383, 8191.5
VAGUE, ROUGH, DIRECT = range(3)
# The voxels of a block, in the order in which it stores them.
WITHIN_BLOCK = np.indices((8, 8, 8)).reshape(3, -1).T[:, ::-1]


class Voxels(NamedTuple):
    """Each field has a row of 512 for each block. Colours are levels, and NaN if there is none."""

    keys: np.ndarray
    steps: np.ndarray
    ranks: np.ndarray
    samples: np.ndarray
    weights: np.ndarray
    color_counts: np.ndarray
    colors: np.ndarray

    @classmethod
    def of(cls, volume):
        held = entries(volume)
        words = held["value_000"].view(np.uint32).astype(int)
        paint = held.get("value_001", np.zeros_like(words))[..., None]
        counts = paint >> 27 & 31
        colors = np.where(counts, (paint >> np.array([0, 9, 18]) & 511) / 2, np.nan)
        fields = words & LAST_STEP, words >> 14 & 3, words >> 16 & 255, words >> 24
        return cls(held["key"], *fields, counts[..., 0], colors)

    @property
    def centres(self):
        """In voxels."""
        return 8 * self.keys[:, None] + WITHIN_BLOCK + 0.5


def entries(volume):
    """The arrays of the volume's file."""
    with tempfile.TemporaryDirectory() as folder:
        volume.save(path := Path(folder) / "volume.npz")
        with np.load(path) as arrays:
            return dict(arrays)


def loaded(arrays, device=None):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "volume.npz", **arrays)
        return vx.TSDFVolume.load(path, device)


def volume_of_field(steps, device, corner=(0, 0, 0), weights=1, rng=None):
    """Voxels of side 1 that hold `steps[x, y, z]`, from the voxel `corner` on.

    Only blocks with some weight are stored, in a random order if there is an `rng`.
    """
    weights = np.broadcast_to(weights, steps.shape).astype(np.uint32)
    words = steps.astype(np.uint32) | DIRECT << 14 | weights << 16 | weights << 24
    before = np.mod(corner, 8)
    padding = np.column_stack([before, -(before + steps.shape) % 8])
    words = np.pad(np.where(weights > 0, words, 0).astype(np.uint32), padding)
    x, y, z = (side // 8 for side in words.shape)
    blocks = words.reshape(x, 8, y, 8, z, 8).transpose(0, 2, 4, 5, 3, 1).reshape(-1, 512)
    keys = np.indices((x, y, z)).reshape(3, -1).T + np.floor_divide(corner, 8)
    rows = np.flatnonzero(blocks.any(axis=1))
    rows = rows if rng is None else rng.permutation(rows)

    arrays = entries(vx.TSDFVolume(1, device="host"))
    arrays["voxlens_options"][0], arrays["volume_observations"][0] = len(rows), 1
    arrays["key"], arrays["value_000"] = keys[rows], blocks[rows].view(np.int32)
    return loaded(arrays | {"voxlens_rows": np.arange(len(rows), dtype=np.int32)}, device)


def shifted(pose, shift):
    moved = pose.copy()
    moved[:3, 3] += shift
    return moved


@functools.cache
def _frame(number):
    pose = looking(EYES[number], SPHERE.centre)
    color = np.random.default_rng(number).integers(256, size=(*SMALL_SHAPE, 3), dtype=np.uint8)
    return depth_of(SPHERE, pose, SMALL, SMALL_SHAPE).astype(np.float32), pose, color


@functools.cache
def _sweep(number):
    points = sweep_of(SPHERE, EYES[number], 40_000).astype(np.float32)
    return points, np.random.default_rng(number).integers(256, size=points.shape, dtype=np.uint8)


def add_frame(volume, number, colored=False):
    """One of four small frames of the sphere."""
    depth, pose, color = _frame(number)
    volume.add_depth(depth, SMALL, pose, color=color if colored else None)


def add_sweep(volume, number, colored=False):
    """One of four small sweeps of the sphere."""
    points, colors = _sweep(number)
    volume.add_points(points, EYES[number], colors=colors if colored else None)


def example(device, colored=True):
    """Frames and a sweep in one volume."""
    volume = vx.TSDFVolume(0.04, device=device)
    add_frame(volume, 0)
    add_sweep(volume, 1, colored)
    add_frame(volume, 2, colored)
    return volume


def add_wall(volume, depth, color=None):
    """A wall across the z axis, seen from the origin by a camera of 16 x 16 pixels."""
    color = None if color is None else np.broadcast_to(np.uint8(color), (16, 16, 3))
    intrinsics = [[40, 0, 7.5], [0, 40, 7.5], [0, 0, 1]]
    volume.add_depth(np.full((16, 16), depth, np.float32), intrinsics, np.eye(4), color=color)


def arrays_of(mesh):
    return {name: getattr(mesh, name) for name in ("vertices", "faces", "normals", "colors")}


def answers(volume):
    """All that a volume tells, besides its file."""
    asked = np.random.default_rng(0).uniform(-0.7, 0.7, (2000, 3))
    return {
        **arrays_of(volume.mesh()),
        **{f"rendered {name}": a for name, a in volume.render(SMALL, VIEW, SMALL_SHAPE).items()},
        "distances": volume.distance(asked),
    }


def differences(first, second):
    """The names under which two dicts do not hold the same bits."""

    def bits(array):
        return None if array is None else (array.dtype, array.shape, array.tobytes())

    return [name for name in first | second if bits(first.get(name)) != bits(second.get(name))]


def face_normals(mesh):
    """Their length is twice the area."""
    a, b, c = mesh.vertices[mesh.faces.T]
    return np.cross(b - a, c - a)


def enclosed_volume(mesh):
    """Positive if the faces look outward."""
    corners = mesh.vertices[mesh.faces[:, 0]] - mesh.vertices[0]
    return (corners * face_normals(mesh)).sum() / 6


def assert_clean(mesh):
    """What holds of an open mesh too."""
    assert np.array_equal(np.unique(mesh.faces), np.arange(len(mesh.vertices))), "unused vertices"
    assert len(np.unique(mesh.vertices, axis=0)) == len(mesh.vertices), "vertices that coincide"
    assert face_normals(mesh).any(axis=1).all(), "faces with no area"
    assert len(np.unique(_edge_codes(mesh.faces, 0, 1))) == mesh.faces.size, "a repeated edge"
    np.testing.assert_allclose(np.linalg.norm(mesh.normals, axis=1), 1, atol=1e-5)


def assert_closed(mesh):
    """Closed, oriented and manifold."""
    assert len(mesh.faces) and unpaired_edges(mesh.faces) == 0
    assert_clean(mesh)
    # Each corner of a face leads to the next around its vertex. A vertex must have one such ring.
    leaving, arriving = _edge_codes(mesh.faces, 0, 1), _edge_codes(mesh.faces, 0, 2)
    order = np.argsort(leaving)
    following, rings = order[np.searchsorted(leaving[order], arriving)], np.arange(len(leaving))
    for _ in range(5):
        rings, following = np.minimum(rings, rings[following]), following[following]
    assert len(np.unique(rings)) == len(mesh.vertices), "a vertex joins two sheets"


def _edge_codes(faces, start, end):
    starts, ends = (np.roll(faces, -by, axis=1).ravel().astype(np.int64) for by in (start, end))
    return starts << 32 | ends
