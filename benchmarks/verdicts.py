"""How often `register` knows whether it is right, from good and bad starts on real scans."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import voxlens as vx
from benchmarks.harness import DATA, report
from benchmarks.scans import scan, street, sweeps
from tests.lidar import moved, rigid
from tests.posed_scans import kitchen_pair

METHODS = "plane", "gicp", "point"
# Each is cut into two random halves that overlap by 60%. The number is its voxel size.
HALVED = {
    "room_scan1.pcd": 0.1,
    "office1.pcd": 0.05,
    "table_mug.pcd": 0.015,
    "lone_star.laz": 0.3,
    "autzen_trim.laz": 5,
    "topography.laz": 2,
    "chablais.laz": 1,
    "nebraska_1_4.las": 1.5,
}


class Pair(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    truth: np.ndarray
    voxel_size: float
    right_within: float  # the RMS error of the points; a pose is wrong beyond twice that


def kitchen() -> Iterator[Pair]:
    for first in range(10, 331, 20):
        yield Pair(*kitchen_pair(DATA.joinpath, first, first + 40), 0.05, 0.12)


def lidar_sweeps() -> Iterator[Pair]:
    for later, earlier in (1, 0), (3, 1), (5, 0), (5, 2):
        both, guess = (
            (street()[later], street()[earlier]),
            rigid(shift=[0.7 * (later - earlier), 0, 0]),
        )
        truth = vx.register(*both, method="gicp", max_distance=1, voxel_size=0.25, initial=guess)
        yield Pair(*both, truth.transform, 0.25, 0.2)
    published = rigid([0.0023, -0.0018, -0.0122], [0.4889, 0.1212, -0.0253])
    for size in 0.25, 0.5:
        yield Pair(*sweeps(), published, size, 0.2)


def halves() -> Iterator[Pair]:
    for name, size in HALVED.items():
        points = np.unique(scan(name)[np.isfinite(scan(name)).all(axis=1)], axis=0).astype(float)
        source, target = np.array_split(np.random.default_rng(0).permutation(points), 2)
        low, high = np.quantile(points[:, 0], [0.2, 0.8])
        yield Pair(source[source[:, 0] < high], target[target[:, 0] > low], np.eye(4), size, size)


def starts(pair: Pair, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Near the truth; or turned about the cloud's thinnest axis, or shifted across it, or both."""
    centre, up = np.median(pair.source, axis=0), np.linalg.eigh(np.cov(pair.source.T))[1][:, 0]
    radius = np.median(np.linalg.norm(pair.source - centre, axis=1))
    for turn, shift in (0.01, 0.01), (0.03, 0.02), (0.9, 0), (2.5, 0.3), (0, 0.6), (0, 1.2):
        for _ in METHODS:
            heading = np.cross(up, rng.normal(size=3))
            heading *= shift * radius / np.linalg.norm(heading)
            away = rigid(up * turn * rng.uniform(0.7, 1.3), centre + heading) @ rigid(shift=-centre)
            yield pair.truth @ away


def run(device: str | None) -> None:
    rng = np.random.default_rng(0)
    for group in kitchen, lidar_sweeps, halves:
        right, wrong = [], []
        for pair in group():
            sample, size = pair.source[::50], pair.voxel_size
            for number, start in enumerate(starts(pair, rng)):
                options = {"max_distance": 4 * size, "voxel_size": size, "device": device}
                found = vx.register(*pair[:2], method=METHODS[number % 3], initial=start, **options)
                offsets = moved(sample, found.transform) - moved(sample, pair.truth)
                error = np.sqrt((offsets**2).sum(axis=1).mean()) / pair.right_within
                if not 1 < error < 2:
                    (right if error <= 1 else wrong).append(found.converged)
        counts = f"{sum(right)} of {len(right)} right, {sum(wrong)} of {len(wrong)} wrong"
        report(f"poses that converged: {group.__name__.replace('_', ' ')}", counts)
