"""The neighbours that lie beyond a tile's buffer, as those of a bird or of a sparse survey do."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, is_usable
from voxlens.neighbors import knn
from voxlens.tiles._buffers import Survey


class Part(NamedTuple):
    """Some rows of a tile."""

    tile: int
    rows: np.ndarray
    points: np.ndarray


class Distant(NamedTuple):
    """`distances` has a row for each query. `parts` have at least all the neighbours."""

    distances: np.ndarray
    parts: list[Part]


class Lookup(NamedTuple):
    """Searches of the whole survey on behalf of one tile, whose points are `own`.

    Queries that have two columns search in x and y.
    """

    survey: Survey
    number: int
    own: PointCloud
    device: Any
    usable_only: bool

    def nearest(self, queries: np.ndarray, k: int) -> Distant:
        """Reads other tiles, nearest first, while they may hold a nearer point."""
        places, dims, boxes = queries[:, :2], queries.shape[1], self.survey.boxes
        best, indices = knn(self._searched(self.own, dims), queries, k, device=self.device)
        rows = np.unique(indices[indices >= 0])
        parts = [Part(self.number, rows, self.own.points[rows])]
        gaps = _gaps(places.min(axis=0), places.max(axis=0), boxes)
        for other in np.argsort(gaps).tolist():
            if not gaps[other] < best[:, -1].max():
                break
            asking = _gaps(places, places, boxes[other]) < best[:, -1]
            if other == self.number or not asking.any():
                continue
            for first, chunk in self._chunks(other):
                searched = self._searched(chunk, dims)
                found, indices = knn(searched, queries[asking], k, device=self.device)
                best[asking] = np.sort(np.hstack([best[asking], found]))[:, :k]
                rows = np.unique(indices[(indices >= 0) & (found <= best[asking, -1:])])
                parts.append(Part(other, first + rows, chunk.points[rows]))
        return Distant(best, parts)

    def within(self, places: np.ndarray, radii: np.ndarray) -> list[Part]:
        """At least the other tiles' points that lie within each place's radius, in x and y."""
        parts, boxes = [], self.survey.boxes
        gaps = _gaps(places.min(axis=0), places.max(axis=0), boxes)
        for other in np.flatnonzero(gaps <= radii.max()).tolist():
            asking = _gaps(places, places, boxes[other]) <= radii
            if other == self.number or not asking.any():
                continue
            for first, chunk in self._chunks(other):
                radius, searched = float(radii[asking].max()), self._searched(chunk, 2)
                nearest = knn(places[asking], searched, 1, radius=radius, device=self.device)[1]
                rows = np.flatnonzero(nearest >= 0)
                parts.append(Part(other, first + rows, chunk.points[rows]))
        return parts

    def joined(self, parts: list[Part]) -> tuple[PointCloud, slice]:
        """The tile among the others' parts, in the survey's order; and its rows there."""
        by_tile = {self.number: self._searched(self.own, 3).points}
        for tile in {part.tile for part in parts} - {self.number}:
            its_parts = [part for part in parts if part.tile == tile]
            once = np.unique(np.concatenate([p.rows for p in its_parts]), return_index=True)[1]
            by_tile[tile] = np.concatenate([part.points for part in its_parts])[once]
        first = sum(len(points) for tile, points in by_tile.items() if tile < self.number)
        points = np.concatenate([by_tile[tile] for tile in sorted(by_tile)])
        return PointCloud(points, crs=self.own.crs), slice(first, first + len(self.own))

    def _chunks(self, tile: int) -> Iterator[tuple[int, PointCloud]]:
        """With the first row of each."""
        first = 0
        for chunk in self.survey.reader.chunks(self.survey.tiles[tile]):
            yield first, chunk
            first += len(chunk)

    def _searched(self, cloud: PointCloud, dims: int) -> PointCloud:
        points = cloud.points[:, :dims]
        if self.usable_only:
            points = np.where(is_usable(cloud)[:, None], points, np.nan)
        return PointCloud(points, crs=cloud.crs)


def _gaps(low: np.ndarray, high: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Between one box and several, or several places and one box."""
    apart = np.maximum(boxes[..., :2] - high, low - boxes[..., 2:])
    return np.linalg.norm(np.maximum(apart, 0), axis=1)
