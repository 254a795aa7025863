"""What each voxel size keeps of a scan, and what it loses."""

from typing import NamedTuple

from voxlens.inspection._scan import Restoration, Scan
from voxlens.inspection._summaries import Progress
from voxlens.inspection._voxel_size import next_round_size
from voxlens.voxels import voxelize

_FINER, _COARSER, _MOST_FURTHER = 2, 4, 12  # round sizes
_FEWEST_VOXELS = 8  # which the largest size leaves of a cloud around the origin


class SizeTrial(NamedTuple):
    """`error` is the root mean square, or for labels the share that is wrong."""

    size: float
    voxels: int
    error: float


class SizeSweep:
    """For one attribute, blended from k voxels. It measures no size twice."""

    def __init__(self, scan: Scan, attribute: str, k: int) -> None:
        self.scan, self.attribute, self.k = scan, attribute, k
        self._trials: dict[float, SizeTrial] = {}

    def trials(self, tolerance: float | None, device: str, progress: Progress) -> list[SizeTrial]:
        """Round sizes about the scan's spacing, and those that close in on the tolerance."""
        sizes = [self.scan.natural_size(device)]
        for _ in range(_FINER):
            sizes.insert(0, next_round_size(sizes[0], -1))
        for _ in range(_COARSER):
            sizes.append(next_round_size(sizes[-1], 1))
        tried: list[SizeTrial] = []
        while sizes:
            progress(len(tried), len(tried) + len(sizes))
            tried = sorted([*tried, self._trial(sizes.pop(), device)])
            if (
                not sizes
                and tolerance is not None
                and len(tried) <= _COARSER + _FINER + _MOST_FURTHER
            ):
                sizes = _next_sizes(tried, tolerance)
        return tried

    def _trial(self, size: float, device: str) -> SizeTrial:
        if size not in self._trials:
            grid = voxelize(self.scan.kept, size, device=device)
            error = Restoration(grid, self.scan, self.attribute).overall_error(self.k)
            self._trials[size] = SizeTrial(size, len(grid), error)
        return self._trials[size]


def coarsest_within(trials: list[SizeTrial], tolerance: float) -> SizeTrial | None:
    return max((trial for trial in trials if trial.error <= tolerance), default=None)


def _next_sizes(tried: list[SizeTrial], tolerance: float) -> list[float]:
    """One size or none: beyond those tried, or the best so far with its first digit one up."""
    best = coarsest_within(tried, tolerance)
    if best is None:
        return [next_round_size(tried[0].size, -1)] * (tried[0].voxels > tried[1].voxels)
    if best == tried[-1]:
        return [next_round_size(best.size, 1)] * (best.voxels > _FEWEST_VOXELS)
    digit, exponent = f"{best.size:.0e}".split("e")
    coarser = float(f"{int(digit) + 1}e{exponent}")
    return [coarser] * (coarser < tried[tried.index(best) + 1].size)
