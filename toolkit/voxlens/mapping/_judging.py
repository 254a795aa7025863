"""Choosing the scale and the evidence for a verdict, where the scans' own are not enough."""

from voxlens.mapping._correspondences import Correspondences, Evidence
from voxlens.mapping._poses import Pose
from voxlens.mapping._scan import is_thinned_too_far
from voxlens.mapping._targets import ScanTarget
from voxlens.mapping._verdict import LEAST_SUPPORT, NEAR, Verdict, verdict_at
from voxlens.runtime.kernels import Metric

# With fewer points on surfaces than these shares, a scan is too sparse for its scale, or has none.
_FEW_SURFACES, _NO_SURFACES = 0.3, 0.05
_UNLIKE_SCALES = 2  # normals that are fitted on scales so far apart seldom agree
_LEAST_SUPPORT_ALONE = 0.55  # with no normals to compare, many more points agree by chance
_COARSENING, _MOST_COARSENINGS = 3, 2
_LEAST_POINTS, _LEAST_POINTS_IN_2D = 500, 50  # that a coarser source must keep


def judge(pairs: Correspondences, pose: Pose, metric: Metric) -> Verdict:
    """The verdict at the scans' own scale or, where that shows the surfaces badly, at another."""
    # A sparse source is no reason to pass a pose that is plainly off the target's surfaces.
    widest = max(min(pairs.source.scale, pairs.target.scale), pairs.max_distance / 2)

    def verdict_of(pairs: Correspondences) -> Verdict:
        return verdict_at(pairs, pose, min(pairs.scale, widest), NEAR * pairs.scale)

    first = verdict = verdict_of(pairs)
    if verdict.trusted and (finer := _finer(pairs)):
        closer = verdict_of(finer)
        verdict = closer if closer.free.size else verdict
    if not verdict.trusted and (on_target := _by_the_target_alone(pairs, pose)):
        return on_target
    for _ in range(_MOST_COARSENINGS):
        # A raw scan's normals are so noisy that many agree by chance.
        needed = LEAST_SUPPORT if pairs.source.voxel_size else 3 * LEAST_SUPPORT
        if verdict.support >= needed or not (coarser := _coarser(pairs)):
            break
        pairs, verdict = coarser, verdict_of(coarser)
    # Point to point needs no surfaces: curves, such as wires, hold the motions across them too.
    may_be_curves = metric == Metric.POINT and not verdict.trusted
    if may_be_curves and pairs.source.share_on_surfaces < _NO_SURFACES:
        verdict = verdict_at(pairs, pose, evidence=Evidence.EVERY_NORMAL)
    return verdict.with_pairs_of(first)


def _by_the_target_alone(pairs: Correspondences, pose: Pose) -> Verdict | None:
    """A source that is too sparse to show its surfaces is right if it lies on the target's."""
    scale = pairs.target.scale
    if not (_are_unlike(pairs) and pairs.source.scale > scale):
        return None
    reach = max(NEAR * scale, pairs.max_distance)
    verdict = verdict_at(pairs, pose, scale, reach, evidence=Evidence.TARGET_ALONE)
    return verdict if verdict.support >= _LEAST_SUPPORT_ALONE else None


def _finer(pairs: Correspondences) -> Correspondences | None:
    """The scans in more detail, if so little is left that a neighbourhood may span a corridor."""
    source = pairs.source
    if not source.voxel_size or source.plane_normal is not None:
        return None
    if not is_thinned_too_far(source.finite_points, len(source.given)):
        return None
    return Correspondences(pairs.target.thinned_to(source.voxel_size / 2), pairs.max_distance)


def _coarser(pairs: Correspondences) -> Correspondences | None:
    """The scans thinned further, if their normals may show only noise, rings, or unlike detail."""
    source, scale = pairs.source, pairs.scale
    if _are_unlike(pairs):
        return Correspondences(pairs.target.thinned_to(scale), pairs.max_distance)
    if source.voxel_size and source.share_on_surfaces >= _FEW_SURFACES:
        return None
    # A scale near max_distance would pass poses that the user would call wrong.
    size = min(_COARSENING * scale, pairs.max_distance / 2)
    least = _LEAST_POINTS if source.plane_normal is None else _LEAST_POINTS_IN_2D
    if not size > 1.5 * scale > 0 or source.finite_points < least:
        return None
    target = pairs.target.thinned_to(size)
    if target.source.finite_points < least:
        return None
    return Correspondences(target, pairs.max_distance)


def _are_unlike(pairs: Correspondences) -> bool:
    """Whether one of two scans is much sparser than the other. A map cannot be thinned to match."""
    finest = min(pairs.source.scale, pairs.target.scale)
    return isinstance(pairs.target, ScanTarget) and pairs.scale > _UNLIKE_SCALES * finest > 0
