"""The outliers of a whole survey, which are those that `vx.outliers` finds in it as one cloud."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import mean_neighbor_distances
from voxlens.cloud import PointCloud
from voxlens.neighbors import knn
from voxlens.tiles._buffers import Survey
from voxlens.tiles._distant import nearest_in_all_tiles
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
        if len(far):
            nearest = nearest_in_all_tiles(survey, number, own, far, K + 1, device).distances
            distances[far] = np.ma.masked_invalid(nearest[:, 1:]).mean(axis=1).filled(0)
    save_arrays(_distances(survey.folder, number), distances)
    known = distances[np.isfinite(distances)]
    return [len(known), known.mean(), known.var() * len(known)] if len(known) else [0, 0, 0]
