"""The pass that finds a survey's noise, as `vx.isolated` or `vx.outliers` would in one cloud."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import DistanceStatistics
from voxlens.cloud import LOW_NOISE, Role, upward
from voxlens.jobs import ISOLATED, OUTLIERS, Job
from voxlens.tiles._parts import Part
from voxlens.tiles._passes import LoadedTile, Pass, SavedValues, save_values
from voxlens.tiles._roles import CLASSES, ROLES, may_change_class, relabelled
from voxlens.tiles._workspace import Workspace

_POINTS_AROUND = 5  # that a point is compared with, to tell high noise from low


class Noise(NamedTuple):
    """A point is an outlier if its score is over the threshold, or NaN."""

    scores: SavedValues
    threshold: float
    reclassify: bool

    def outliers_in(self, part: Part) -> np.ndarray:
        return ~(self.scores.of(part) <= self.threshold)

    def revise(self, part: Part) -> Part:
        """An outlier whose class may not change goes on taking part."""
        marked = self.outliers_in(part) & may_change_class(part.cloud, self.reclassify)
        roles, classes = part.cloud[ROLES].copy(), part.cloud[CLASSES].copy()
        roles[marked] &= np.uint8(Role.FINITE)
        classes[marked] = LOW_NOISE
        return relabelled(part, roles, classes)


def noise_job(options: Mapping[str, Any]) -> Job:
    """Statistical outliers suit only scans of even density, so they have to be asked for."""
    return OUTLIERS if "sigmas" in options else ISOLATED


def find_noise(work: Workspace, current: Pass, numbers: Iterable[int], reclassify: bool) -> Noise:
    """Finds it in these tiles at least."""
    options = current.settings.options
    if noise_job(options) is ISOLATED:
        flags = save_values(work, "finding outliers", current, ISOLATED, numbers)
        return Noise(flags, 0, reclassify)

    # Every tile has a say in the threshold, and so in every other tile's result.
    everywhere = frozenset(range(len(current.survey.tiles)))
    distances = save_values(
        work, "measuring outliers", current, OUTLIERS, everywhere, DistanceStatistics.of
    )
    threshold = DistanceStatistics.joined(list(distances.summaries.values())).threshold(
        options["sigmas"]
    )
    return Noise(distances._replace(far_reaching=everywhere), threshold, reclassify)


def is_high_noise(tile: LoadedTile, job: Job, rows: np.ndarray) -> np.ndarray:
    """Whether each of these outliers is above most of its nearest points in x and y."""
    points, around = tile.cloud.points[rows], tile.surroundings(job, revised=False)
    nearest = around.borrow_nearest(points[:, :2], _POINTS_AROUND + 1)
    tile.looked_beyond_buffer |= around.looked_beyond_buffer
    above = np.where(nearest >= 0, np.sign(points[:, 2:] - around.cloud().points[nearest, 2]), 0)
    return upward(tile.cloud) * above.sum(axis=1) > 0
