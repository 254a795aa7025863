"""The frames and sweeps that volumes are timed on, and ways to compare answers about them.

For a machine without Pillow, `python -m benchmarks.fusion FOLDER` packs them into one file, which
is read instead where VOXLENS_TEST_DATA names that folder.
"""

import argparse
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

import voxlens as vx
from benchmarks.harness import DATA

KITCHEN_VOXEL, MAX_DEPTH, SHAPE = 0.01, 4.0, (480, 640)
STREET_VOXEL, STREET_TRUNCATION = 0.1, 0.3
VIEW = 20  # the frame from whose pose the timed picture is rendered
_PACKED = "fusion.npz"


class Frame(NamedTuple):
    depth: Any
    color: Any
    pose: np.ndarray


class Sweep(NamedTuple):
    points: Any
    origin: np.ndarray


def _decoded() -> dict[str, np.ndarray]:
    # Both imports need Pillow.
    from PIL import Image

    from benchmarks.scans import street

    stems = [DATA / f"kitchen/frame-{number:06}" for number in range(0, 400, 10)]
    odometry = vx.Odometry(device="host")
    for points in street():
        odometry.add(points)
    arrays = {
        "intrinsics": np.loadtxt(DATA / "kitchen/camera-intrinsics.txt"),
        "depths": np.array([Image.open(f"{stem}.depth.png") for stem in stems], np.uint16),
        "colors": np.array([Image.open(f"{stem}.color.jpg") for stem in stems]),
        "poses": np.array([np.loadtxt(f"{stem}.pose.txt") for stem in stems]),
        "origins": odometry.poses[:, :3, 3].copy(),
    }
    for number, (points, pose) in enumerate(zip(street(), odometry.poses, strict=True)):
        arrays[f"sweep{number}"] = (points @ pose[:3, :3].T + pose[:3, 3]).astype(np.float32)
    return arrays


@functools.cache
def _arrays() -> dict[str, np.ndarray]:
    if not (DATA / _PACKED).exists():
        return _decoded()
    with np.load(DATA / _PACKED) as packed:
        return dict(packed)


def intrinsics() -> np.ndarray:
    return _arrays()["intrinsics"]


def kitchen_frames() -> list[Frame]:
    """Forty Kinect frames, with depths in millimetres."""
    columns = (_arrays()[name] for name in ("depths", "colors", "poses"))
    return [Frame(*each) for each in zip(*columns, strict=True)]


def street_sweeps() -> list[Sweep]:
    """Six KITTI sweeps in float32, where `vx.Odometry` puts them."""
    origins = _arrays()["origins"]
    return [Sweep(_arrays()[f"sweep{number}"], origin) for number, origin in enumerate(origins)]


def fuse_frames(frames: Iterable[Frame], device: str | None) -> vx.TSDFVolume:
    volume, camera = vx.TSDFVolume(KITCHEN_VOXEL, device=device), intrinsics()
    for depth, color, pose in frames:
        volume.add_depth(depth, camera, pose, color=color, max_depth=MAX_DEPTH)
    return volume


def fuse_sweeps(sweeps: Iterable[Sweep], device: str | None) -> vx.TSDFVolume:
    volume = vx.TSDFVolume(STREET_VOXEL, STREET_TRUNCATION, device=device)
    for points, origin in sweeps:
        volume.add_points(points, origin)
    return volume


def gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest of the others."""
    return KDTree(others).query(points, workers=-1)[0]


def f_score(a: np.ndarray, b: np.ndarray, within: float) -> float:
    precision, recall = np.mean(gaps(a, b) < within), np.mean(gaps(b, a) < within)
    return float(2 * precision * recall / (precision + recall)) if precision else 0.0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / _PACKED, **_decoded())
