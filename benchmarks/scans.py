"""The clouds that the benchmarks run on, and ways to compare answers about them."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy.spatial import KDTree

import voxlens as vx
from benchmarks.harness import DATA
from tests.lidar import moved, rigid
from tests.posed_scans import kitchen_pair, kitti_sweep

M3C2_SCALES = {"radius": 0.25, "normal_radius": 0.5, "depth": 1.0}


@functools.cache
def scan(name: str = "lone_star.laz") -> np.ndarray:
    """C-contiguous points. A machine without the readers can have them as NAME.npy instead."""
    unpacked = DATA / f"{name}.npy"
    return np.load(unpacked) if unpacked.exists() else vx.read(DATA / name).points


def tiled(points: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """Copies of lone_star side by side."""
    steps = [(34 * x, 42 * y, 0) for x in range(columns) for y in range(rows)]
    return np.concatenate([points + np.array(step, points.dtype) for step in steps])


def mirrored(points: np.ndarray, copies: int) -> np.ndarray:
    """`copies` x `copies` of a survey, flipped at each edge so that the land has no step."""
    low, extent = points.min(axis=0), np.ptp(points, axis=0)

    def copy(place: tuple[int, ...]) -> np.ndarray:
        flipped, within = np.array([*place, 0]) % 2, points - low
        return low + extent * [*place, 0] + np.where(flipped, extent - within, within)

    return np.concatenate([copy(place) for place in itertools.product(range(copies), repeat=2)])


def forest(copies: int) -> vx.PointCloud:
    """topography.laz, mirrored. A machine without its reader can have it as NAME.npz instead."""
    unpacked = DATA / "topography.laz.npz"
    cloud = vx.read(unpacked if unpacked.exists() else DATA / "topography.laz")
    repeated = cloud[np.tile(np.arange(len(cloud)), copies**2)]
    repeated.points = mirrored(cloud.points, copies)
    return repeated


def same_centroids(ours: np.ndarray, theirs: Any, max_unmatched: int) -> bool:
    """Compares the centroids in any order. Up to `max_unmatched` of them may differ."""
    theirs = np.asarray(theirs)[:, :3]
    unmatched = np.count_nonzero(KDTree(theirs).query(ours)[0] > 1e-6)
    return abs(len(theirs) - len(ours)) <= max_unmatched and unmatched <= max_unmatched


def same_distances(ours: Any, theirs: Any) -> bool:
    """Peers break ties as they like, so their indices may differ from ours."""
    return bool(np.allclose(ours[0], theirs[0], rtol=1e-5, atol=1e-7))


def centred(dtype: type = np.float32) -> np.ndarray:
    return (scan() - scan().mean(axis=0)).astype(dtype)


def epochs(dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """The even and the odd rows of the centred scan. The odd ones with x over 5 are raised."""
    points = centred(dtype)
    before, after = points[::2].copy(), points[1::2].copy()
    after[after[:, 0] > 5, 2] += 0.15
    return before, after


def ragged(clouds: int, least: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Random subsets of the centred scan, and their splits."""
    rng, points = np.random.default_rng(0), centred()
    sizes = rng.integers(least, most + 1, clouds)
    rows = np.concatenate([rng.choice(len(points), size, replace=False) for size in sizes])
    return points[rows], np.concatenate([[0], sizes.cumsum()])


def sweeps() -> list[np.ndarray]:
    """The source and the target in float64, without the points within 1 m of the sensor."""
    both = scan("sweep_source.ply").astype(float), scan("sweep_target.pcd").astype(float)
    return [points[np.linalg.norm(points, axis=1) > 1] for points in both]


@functools.cache
def street() -> list[np.ndarray]:
    """Six KITTI sweeps in a row, in float32."""
    return [kitti_sweep(DATA.joinpath, number) for number in range(6)]


def street_workload() -> tuple[np.ndarray, np.ndarray]:
    """The last of them, turned by 120 degrees, and the first."""
    return moved(street()[5], rigid([0, 0, np.radians(120)])).astype(np.float32), street()[0]


def kitchen_workload() -> tuple[np.ndarray, np.ndarray]:
    """Two Kinect frames that are a second apart, of which the first is turned."""
    source, target, _ = kitchen_pair(DATA.joinpath, 100, 130)
    return moved(source, rigid([1.2, -0.7, 1.9])), target
