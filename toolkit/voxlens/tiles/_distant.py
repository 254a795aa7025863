"""The neighbours that lie beyond a tile's buffer, as those of a bird or of a sparse survey do."""

from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.neighbors import knn
from voxlens.tiles._buffers import Survey


class Distant(NamedTuple):
    """`distances` has a row for each query. `points` has, by tile, at least all the neighbours."""

    distances: np.ndarray
    points: list[tuple[int, np.ndarray]]


def nearest_in_all_tiles(
    survey: Survey, number: int, own: PointCloud, rows: np.ndarray, k: int, device: Any
) -> Distant:
    """For some of a tile's rows. Reads other tiles, nearest first, while they may hold a nearer."""
    queries, lows, highs = own.points[rows], survey.boxes[:, :2], survey.boxes[:, 2:]
    best, places, points = knn(own, queries, k, device=device)[0], queries[:, :2], []
    gaps = _gaps(places.min(axis=0), places.max(axis=0), lows, highs)
    for other in np.argsort(gaps).tolist():
        if not gaps[other] < best[:, -1].max():
            break
        asking = _gaps(places, places, lows[other], highs[other]) < best[:, -1]
        if other != number and asking.any():
            for chunk in survey.reader.chunks(survey.tiles[other]):
                found, indices = knn(chunk, queries[asking], k, device=device)
                best[asking] = np.sort(np.hstack([best[asking], found]))[:, :k]
                is_near = (indices >= 0) & (found <= best[asking, -1:])
                points.append((other, chunk.points[np.unique(indices[is_near])]))
    return Distant(best, points)


def _gaps(low: np.ndarray, high: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.maximum(np.maximum(lows - high, low - highs), 0), axis=1)
