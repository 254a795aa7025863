"""`register_global`: matched histograms propose poses, and the surfaces choose among them."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._icp import Descent, Settings, align, gauss_newton, registration_of
from voxlens.mapping._map import VoxelMap, cloud_of
from voxlens.mapping._matching import candidates
from voxlens.mapping._poses import Pose
from voxlens.mapping._register import checked_clouds, crs_of_either
from voxlens.mapping._registration import Registration, noting
from voxlens.mapping._sample import Sample, centre_and_radius
from voxlens.mapping._scan import Scan, matched_in_kind
from voxlens.mapping._targets import ScanTarget
from voxlens.mapping._verdict import NO_OVERLAP, Verdict, verdict_at
from voxlens.runtime import (
    Array,
    Call,
    checked_seed,
    coordinate_dtype,
    opaque_to_pytorch,
    positive_number,
)
from voxlens.runtime.kernels import Metric
from voxlens.voxels import firsts_of

_FLOAT32 = np.dtype(np.float32)
# The default voxel size leaves about this many voxels of a cloud, or this share of a small one.
_VOXELS, _SHARE_OF_POINTS = 5000, 0.7
_SIZING_POINTS, _SIZING_ROUNDS = 65536, 4
_MOST_SPACING = 1.5  # in voxels
_MOST_CANDIDATES = 8
_TRIAL_POINTS = 2048  # a candidate is tried on these
_MAX_DISTANCE = 2  # in units of the scans' scale
_TRIAL, _FINAL = Settings(Metric.PLANE, 15, tolerance=0.01), Settings(Metric.PLANE, 100)
# A trusted pose has no rival among those with this many times fewer votes, nor among those that
# leave this many times as many points unexplained.
_CLEAR_LEAD, _MORE_UNEXPLAINED = 3, 1.5


class _Trial(NamedTuple):
    pose: Pose
    votes: int
    verdict: Verdict


@opaque_to_pytorch
def register_global(
    source: Any, target: Any, *, voxel_size: float | None = None, seed: int = 0, device: Any = None
) -> Registration:
    """The rigid motion that lays `source` on `target`, found without a guess and then refined.

    Args:
        source: (n, 3), (n, 2) or a `PointCloud`. Non-finite points take no part.
        target: likewise, or a `VoxelMap`.
        voxel_size: both clouds are thinned to this, and shapes are compared within five times it.
            By default it leaves about 5,000 points of the smaller cloud.
        seed: for the samples that are drawn. The same seed gives the same bits on every run.

    Returns:
        a `Registration`. It is not `converged` if no pose makes their surfaces agree, or if two
        do so about equally well.

    Raises:
        ValueError: the clouds have two CRSs, or one in degrees or with z in another unit than x.

    >>> scan = vx.sample_scan().points
    >>> found = vx.register_global(scan[:, [1, 2, 0]] + 5, scan)
    >>> found.converged, found.transform[:3, 3].round(1)
    (True, array([-5., -5., -5.]))
    """
    size = None if voxel_size is None else positive_number(voxel_size, "voxel_size")
    rng = np.random.default_rng(checked_seed(seed))
    fixed = cloud_of(target) if isinstance(target, VoxelMap) else target
    clouds = checked_clouds(source, fixed)
    call = Call(device, *clouds)
    taken = [call.take(cloud, coordinate_dtype(cloud)) for cloud in clouds]
    if size is None:
        size = min(_default_voxel_size(call, points) for points in taken)
    ours, theirs = (Scan.of(call, each, _FLOAT32, size) for each in taken)
    ours, theirs = matched_in_kind(ours, theirs)
    # Histograms are alike only at a like spacing, so the denser cloud follows the sparser one.
    if (spacing := max(ours.scale, theirs.scale)) > _MOST_SPACING * size:
        ours, theirs = ours.thinned_to(spacing), theirs.thinned_to(spacing)
    return noting(_best_registration(ours, theirs, rng), crs=crs_of_either(source, fixed))


def _default_voxel_size(call: Call, points: Array) -> float:
    if len(points) > _SIZING_POINTS:
        rows = np.random.default_rng(0).integers(len(points), size=_SIZING_POINTS, dtype=np.int32)
        points = call.gather(points, call.constant(np.sort(rows)))
    sample = Sample(call, points, all_finite=False)
    distinct = np.unique(sample.points, axis=0)
    centre, radius = centre_and_radius(distinct)
    if not radius:
        return 1.0  # one point, or none, is the same at any size
    points = Pose(np.eye(3), -centre).moved(call, points)
    wanted = min(_VOXELS, _SHARE_OF_POINTS * sample.of * len(distinct) / len(sample.points))
    size = 2 * radius / math.sqrt(wanted)
    for _ in range(_SIZING_ROUNDS):
        # A surface's voxels grow with the inverse square of their size.
        change = math.sqrt(len(firsts_of(call, points, size)) / wanted)
        size *= change
        if abs(change - 1) < 0.1:
            break
    return size


def _best_registration(source: Scan, target: Scan, rng: "np.random.Generator") -> Registration:
    max_distance = _MAX_DISTANCE * max(source.scale, target.scale)
    pairs = Correspondences(ScanTarget(source, target), max_distance)
    few = Correspondences(ScanTarget(source.sampled(_TRIAL_POINTS), target), max_distance)
    trials: list[_Trial] = []
    for pose, votes in itertools.islice(candidates(source, target, rng), _MOST_CANDIDATES):
        if any(trial.verdict.trusted and trial.votes >= _CLEAR_LEAD * votes for trial in trials):
            break
        if source.is_2d and pose.rotation[2, 2] < 0:
            continue  # turned over, a 2-D scan is its own mirror image
        pose = gauss_newton(few, pose, _TRIAL).pose
        trials.append(_Trial(pose, votes, verdict_at(few, pose)))
    if not trials:
        unmoved = Descent(pairs.pose_of(np.eye(4)), 0, reached_tolerance=False)
        return registration_of(pairs, unmoved, NO_OVERLAP)

    best = max(trials, key=lambda trial: trial.verdict.support * trial.verdict.agreeing_points)
    found = align(pairs, best.pose, _FINAL)
    others = [each for each in trials if _apart(each.pose, best.pose, source) > 2 * max_distance]
    on_surfaces = few.source.share_on_surfaces * few.source.finite_points
    if any(_is_rival(other, best, on_surfaces) for other in others):
        centre = tuple(source.centre.tolist())
        return noting(dataclasses.replace(found, converged=False), centre=centre, has_rival=True)
    return found


def _apart(pose: Pose, other: Pose, scan: Scan) -> float:
    """About how far apart two poses put a scan's points."""
    turned = float(np.linalg.norm(pose.rotation - other.rotation)) * scan.radius
    return math.dist(pose.centre, other.centre) + turned


def _is_rival(other: _Trial, best: _Trial, on_surfaces: float) -> bool:
    """A bare room fits itself when it is turned round, and fits another at any of its corners."""
    ours, theirs = (on_surfaces - each.verdict.agreeing_points + 1 for each in (best, other))
    is_close = best.votes < _CLEAR_LEAD * other.votes and theirs < _MORE_UNEXPLAINED * ours
    return other.verdict.trusted and is_close
