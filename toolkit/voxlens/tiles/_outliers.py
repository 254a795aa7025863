"""The outliers of a survey: those that `vx.isolated` or `vx.outliers` finds in it as a whole."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import ISOLATION_RADIUS, mean_neighbor_distances
from voxlens.analysis import isolation as _isolation
from voxlens.cloud import Role, metres_per_unit, upward
from voxlens.neighbors import knn
from voxlens.tiles._buffers import Survey
from voxlens.tiles._distant import Lookup
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import Buffered, buffered
from voxlens.tiles._scratch import save_arrays
from voxlens.tiles._workspace import Workspace

K = 8  # of `vx.outliers`
ISOLATION_COUNT = 5


def isolation(part: Any, device: Any) -> Any:
    return _isolation(part, ISOLATION_RADIUS / metres_per_unit(part)[0], ISOLATION_COUNT, device)


class Outliers(NamedTuple):
    """Each tile has left a score for each point in `folder`, which is NaN or over `threshold` for
    an outlier. For the tiles of `far_reaching`, points beyond the buffer had a say in that.
    """

    folder: Path
    threshold: float
    far_reaching: frozenset[int]
    reclassify: bool

    def among(self, tile: Buffered) -> np.ndarray:
        mask = np.empty(len(tile.points), bool)
        for source in tile.sources:
            scores = np.load(_scores(self.folder, source.tile), mmap_mode="r")
            mask[source.place] = ~(scores[source.rows] <= self.threshold)
        return mask

    def to_mark(self, tile: Buffered) -> np.ndarray:
        """The others keep their class, and so go on taking part."""
        return self.among(tile) & tile.may_change(self.reclassify)


def find_isolated(
    work: Workspace, survey: Survey, numbers: Iterable[int], reclassify: bool, device: Any
) -> Outliers:
    """In these tiles only."""
    numbers = sorted(numbers)
    looked_up = work.each("finding outliers", _flag_isolated, (survey, device), numbers)
    far_reaching = frozenset(n for n, is_far in zip(numbers, looked_up, strict=True) if is_far)
    return Outliers(work.folder, 0, far_reaching, reclassify)


def find_statistical(
    work: Workspace, survey: Survey, sigmas: float, reclassify: bool, device: Any
) -> Outliers:
    """Every tile has a say in the threshold."""
    numbers = range(len(survey.tiles))
    moments = work.each("measuring outliers", _measure, (survey, device), numbers)
    counts, means, squares = np.transpose(moments)
    mean = counts @ means / max(counts.sum(), 1)
    variance = (squares.sum() + counts @ (means - mean) ** 2) / max(counts.sum() - 1, 1)
    threshold = float(mean + sigmas * variance**0.5)
    return Outliers(work.folder, threshold, frozenset(numbers), reclassify)


def is_high(lookup: Lookup, tile: Buffered, rows: np.ndarray) -> np.ndarray:
    """Whether each of the tile's rows is above most of its nearest points in x and y."""
    points, k = lookup.own.points[rows], ISOLATION_COUNT + 1
    around = tile.cloud(Role.USABLE).points
    distances, nearest = knn(around[:, :2], points[:, :2], k, device=lookup.device)
    if distances.max() > lookup.survey.buffer:
        around = lookup.joined(lookup.nearest(points[:, :2], k).parts)[0].points
        nearest = knn(around[:, :2], points[:, :2], k, device=lookup.device)[1]
    above = np.where(nearest >= 0, np.sign(points[:, 2:] - around[nearest, 2]), 0)
    return upward(tile) * above.sum(axis=1) > 0


def _scores(folder: Path, number: int) -> Path:
    return folder / f"scores {number}.npy"


def _flag_isolated(shared: tuple[Survey, Any], number: int) -> bool:
    """Keeps the mask. Returns whether a point was looked up in the other tiles."""
    survey, device = shared
    own = survey.reader.read(survey.tiles[number])
    with naming(survey.tiles[number].path):
        tile = buffered(survey, number, own, device)
        found = isolation(tile.cloud(Role.USABLE), device)
    mask = found.mask[tile.own]
    far = np.flatnonzero((tile.has(Role.USABLE) & (found.reaches > survey.buffer))[tile.own])
    if len(far) and len(survey.tiles) > 1:
        mask[far] = _isolated_in_all_tiles(
            Lookup(survey, number, own, device, usable_only=True), far
        )
    save_arrays(_scores(survey.folder, number), mask)
    return len(far) > 0


def _isolated_in_all_tiles(lookup: Lookup, rows: np.ndarray) -> np.ndarray:
    """A point's nearest, and then theirs, settle its radius. What lies within that decides."""
    places, k = lookup.own.points[rows, :2], ISOLATION_COUNT + 1
    parts = lookup.nearest(places, k).parts
    parts += lookup.nearest(np.concatenate([part.points[:, :2] for part in parts]), k).parts
    cloud, own = lookup.joined(parts)
    parts += lookup.within(places, isolation(cloud, lookup.device).radii[own][rows])
    cloud, own = lookup.joined(parts)
    return isolation(cloud, lookup.device).mask[own][rows]


def _measure(shared: tuple[Survey, Any], number: int) -> list[float]:
    """Keeps each point's mean distance. Returns their count, mean and squared deviation."""
    survey, device = shared
    own = survey.reader.read(survey.tiles[number])
    with naming(survey.tiles[number].path):
        tile = buffered(survey, number, own, device)
        cloud = tile.cloud(Role.USABLE)
        distances = mean_neighbor_distances(cloud, K, device=device)[tile.own].astype(float)
    # A bird or a stray may have its nearest points beyond the buffer.
    has_enough = tile.has(Role.USABLE).sum() > K + 1
    far = np.flatnonzero(distances * K > survey.buffer if has_enough else distances >= 0)
    if len(far) and len(survey.tiles) > 1:
        far = far[knn(cloud, own.points[far], K + 1, device=device)[0][:, K] > survey.buffer]
        if len(far):
            lookup = Lookup(survey, number, own, device, usable_only=True)
            nearest = lookup.nearest(own.points[far], K + 1).distances
            distances[far] = np.ma.masked_invalid(nearest[:, 1:]).mean(axis=1).filled(0)
    save_arrays(_scores(survey.folder, number), distances)
    known = distances[np.isfinite(distances)]
    return [len(known), known.mean(), known.var() * len(known)] if len(known) else [0, 0, 0]
