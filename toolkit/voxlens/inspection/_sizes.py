"""What each voxel size keeps of a scan, and what it loses."""

import math
from itertools import pairwise
from typing import NamedTuple

from voxlens.inspection._scan import Restoration, Scan
from voxlens.inspection._summaries import Progress
from voxlens.inspection._voxel_size import next_round_size
from voxlens.voxels import voxelize

_FINER, _COARSER = 2, 4  # how many round sizes are tried on each side of the natural one
_MOST_TRIALS = 30
_PRECISION = 1.1  # a size within this ratio of the best is not worth finding
# The error does not grow evenly with the size, since it depends on where the voxels' faces fall. So
# beside a size whose error is within `_NEAR_MISS` of the tolerance, one may be within it.
_NEAR_MISS, _CLOSEST = 1.15, 1.05
_FEWEST_VOXELS = 8  # a cloud around the origin has this many voxels, however large they are


class SizeTrial(NamedTuple):
    """`error` is the root mean square, or for labels the share that is wrong."""

    size: float
    voxels: int
    error: float


class SizeSweep:
    """Measures the error of one attribute, blended from k voxels, at many sizes. Each is cached."""

    def __init__(self, scan: Scan, attribute: str, k: int) -> None:
        self.scan, self.attribute, self.k = scan, attribute, k
        self._trials: dict[float, SizeTrial] = {}

    def trials(self, tolerance: float | None, device: str, progress: Progress) -> list[SizeTrial]:
        """Try round sizes around the scan's spacing, and more to find the coarsest in tolerance."""
        sizes = [self.scan.natural_size(device)]
        for _ in range(_FINER):
            sizes.insert(0, next_round_size(sizes[0], -1))
        for _ in range(_COARSER):
            sizes.append(next_round_size(sizes[-1], 1))
        tried: list[SizeTrial] = []
        while sizes:
            progress(len(tried), len(tried) + len(sizes))
            tried = sorted([*tried, self._trial(sizes.pop(), device)])
            may_go_on = not sizes and len(tried) < _MOST_TRIALS
            if may_go_on and tolerance is not None and (size := _next_size(tried, tolerance)):
                sizes.append(size)
        return tried

    def _trial(self, size: float, device: str) -> SizeTrial:
        if size not in self._trials:
            grid = voxelize(self.scan.kept, size, device=device)
            error = Restoration(grid, self.scan, self.attribute).overall_error(self.k)
            self._trials[size] = SizeTrial(size, len(grid), error)
        return self._trials[size]


def coarsest_within(trials: list[SizeTrial], tolerance: float) -> SizeTrial | None:
    return max((trial for trial in trials if trial.error <= tolerance), default=None)


def _next_size(tried: list[SizeTrial], tolerance: float) -> float | None:
    """Return the size to try next, or None if no other size could be better."""
    best = coarsest_within(tried, tolerance)
    if best is None:  # go finer, as long as that still gives more voxels
        finest, second = tried[:2]
        return next_round_size(finest.size, -1) if finest.voxels > second.voxels else None
    gaps = list(pairwise(tried[tried.index(best) :]))
    if gaps and _is_wider(gaps[0], _PRECISION):
        return _between(*gaps[0])
    last = tried[-1]
    if last.error <= _NEAR_MISS * tolerance and last.voxels > _FEWEST_VOXELS:
        return next_round_size(last.size, 1)
    beyond = (gap for gap in gaps if gap[1].size > _PRECISION * best.size)
    nearest = min(
        (gap for gap in beyond if _is_wider(gap, _CLOSEST)), key=_lesser_error, default=None
    )
    if nearest and _lesser_error(nearest) <= _NEAR_MISS * tolerance:
        return _between(*nearest)
    return None


def _is_wider(gap: tuple[SizeTrial, SizeTrial], ratio: float) -> bool:
    low, high = gap
    return high.size > ratio * low.size and low.size < _between(low, high) < high.size


def _lesser_error(gap: tuple[SizeTrial, SizeTrial]) -> float:
    return min(trial.error for trial in gap)


def _between(low: SizeTrial, high: SizeTrial) -> float:
    """Return the size that halves their ratio, to two significant digits."""
    return float(f"{low.size * math.sqrt(high.size / low.size):.1e}")
