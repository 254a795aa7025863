"""The outliers of a whole survey, which are those that `vx.outliers` finds in it as one cloud."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import mean_neighbor_distances
from voxlens.cloud import PointCloud
from voxlens.neighbors import knn
from voxlens.tiles._buffers import Survey
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import buffered
from voxlens.tiles._scratch import save_arrays
from voxlens.tiles._workspace import Workspace

K = 8


class Outliers(NamedTuple):
    folder: Path
    threshold: float

    def among(self, number: int, rows: np.ndarray | slice) -> np.ndarray:
        distances = np.load(_distances(self.folder, number), mmap_mode="r")
        return ~(distances[rows] <= self.threshold)


def find_outliers(work: Workspace, survey: Survey, sigmas: float, device: Any) -> Outliers:
    moments = work.each("measuring outliers", _measure, (survey, device), range(len(survey.tiles)))
    counts, means, squares = np.transpose(moments)
    mean = counts @ means / max(counts.sum(), 1)
    variance = (squares.sum() + counts @ (means - mean) ** 2) / max(counts.sum() - 1, 1)
    return Outliers(work.folder, float(mean + sigmas * variance**0.5))


def _distances(folder: Path, number: int) -> Path:
    return folder / f"distances {number}.npy"


def _measure(shared: tuple[Survey, Any], number: int) -> list[float]:
    """Keeps each point's mean distance. Returns their count, mean and squared deviation."""
    survey, device = shared
    own = survey.reader.read(survey.tiles[number])
    with naming(survey.tiles[number].path):
        tile = buffered(survey, number, own, device)
        cloud = PointCloud(tile.points, crs=own.crs)  # whose CRS gives z its unit
        distances = mean_neighbor_distances(cloud, K, device=device)[tile.own].astype(float)
    # A bird or a stray may have its nearest points beyond the buffer.
    far = np.flatnonzero(
        distances * K > survey.buffer if len(tile.points) > K + 1 else distances >= 0
    )
    if len(far) and len(survey.tiles) > 1:
        far = far[knn(cloud, own.points[far], K + 1, device=device)[0][:, K] > survey.buffer]
        distances[far] = _in_all_tiles(survey, number, own, far, device)
    save_arrays(_distances(survey.folder, number), distances)
    known = distances[np.isfinite(distances)]
    return [len(known), known.mean(), known.var() * len(known)] if len(known) else [0, 0, 0]


def _in_all_tiles(
    survey: Survey, number: int, own: PointCloud, rows: np.ndarray, device: Any
) -> np.ndarray:
    """Reads the other tiles, nearest first, while they may hold a nearer point."""
    if not len(rows):
        return np.empty(0)
    queries, lows, highs = own.points[rows], survey.boxes[:, :2], survey.boxes[:, 2:]
    best, places = knn(own, queries, K + 1, device=device)[0], queries[:, :2]
    gaps = _gaps(places.min(axis=0), places.max(axis=0), lows, highs)
    for other in np.argsort(gaps).tolist():
        if not gaps[other] < best[:, K].max():
            break
        asking = _gaps(places, places, lows[other], highs[other]) < best[:, K]
        if other != number and asking.any():
            for chunk in survey.reader.chunks(survey.tiles[other]):
                found = knn(chunk, queries[asking], K + 1, device=device)[0]
                best[asking] = np.sort(np.hstack([best[asking], found]))[:, : K + 1]
    return np.ma.masked_invalid(best[:, 1:]).mean(axis=1).filled(0)


def _gaps(low: np.ndarray, high: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.maximum(np.maximum(lows - high, low - highs), 0), axis=1)
