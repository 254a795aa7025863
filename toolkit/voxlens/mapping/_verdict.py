"""Whether a pose can be trusted.

A floor agrees with itself at any pose along it, so the share of points that fit says little. What
tells is the weakest motion. With J as in `_steps.py`, and m and n the two clouds' normals:

    A = Σ Jᵀ (m nᵀ + n mᵀ) J / 2    over the source points that agree with the target
    B = Σ Jᵀ m mᵀ J                 over all those that are near it, and a tenth of the others

For a motion x, xᵀ A x / xᵀ B x is the share that agrees of the surfaces that x would cross. The
support is its least value: the least generalised eigenvalue of A and B. Multiplying the normals of
both clouds cancels their noise, which would otherwise seem to hold a motion along a plane.
"""

import math
from typing import NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._poses import Pose
from voxlens.mapping._steps import (
    ALL_MOTIONS,
    NO_MOTIONS,
    eigenmotions,
    mass_matrix,
    motions_apart_from,
    symmetric,
)
from voxlens.mapping._targets import MapTarget
from voxlens.runtime.kernels import Metric, Tolerances

LEAST_SUPPORT = 0.08
FEW_POINTS = 2000  # a scan that is thinned to fewer has lost the shape of its narrow places
# A motion is free if less than this share of its squared displacement is across the surfaces.
_LEAST_SHARE_ACROSS = 0.004
# Where a lidar's few rings cross a crease, their normals can seem to hold this share. So up to
# here, flat surfaces must hold a part of it.
_CREASES = 0.008
# In units of the scans' scale. `Tolerances` in native/mapping/registration.hpp explains them.
_NEAR, _OFF_PLANE, _COINCIDENT = 4, 0.4, 0.3
_COSINE = math.cos(math.radians(25))
# B gets this share of each near point's displacement, so that a handful cannot support a motion.
_PRIOR = 0.002
# A far point may just be outside the overlap, so it has a small weight. All of them together have
# at most a share of the near points' weight, or a large source could never fit a small target.
_FAR_WEIGHT, _MOST_FROM_FAR = 0.1, 0.3
# With fewer points on surfaces than these shares, a scan is too sparse for its scale, or has none.
_FEW_SURFACES, _NO_SURFACES = 0.3, 0.05
_COARSENING, _MOST_COARSENINGS = 3, 2
_LEAST_POINTS, _LEAST_POINTS_IN_2D = 500, 50  # that a coarser source must keep


class Verdict(NamedTuple):
    """What the surfaces say of a pose.

    Attributes:
        support: as in `Registration`.
        coverage: the same, if the source lay wholly within the target, so that far points count in
            full.
        free: the motions that cross no surface, as columns.
        contradicted: the other motions whose support is too low.
        mass: the pairs' mass matrix.
        agreeing_points: how many source points agree with the target.
        pairs: how many have a partner.
        rmse: of the distances between partners.
    """

    support: float
    coverage: float
    free: np.ndarray
    contradicted: np.ndarray
    mass: np.ndarray
    agreeing_points: float
    pairs: float
    rmse: float

    @property
    def trusted(self) -> bool:
        return self.support >= LEAST_SUPPORT

    @property
    def held(self) -> np.ndarray:
        """The motions that are not free."""
        return motions_apart_from(self.free, self.mass)

    @property
    def measured(self) -> np.ndarray:
        """The motions that are neither free nor contradicted."""
        return motions_apart_from(np.hstack([self.free, self.contradicted]), self.mass)


NO_OVERLAP = Verdict(0.0, 0.0, ALL_MOTIONS, NO_MOTIONS, np.eye(6), 0, 0, 0.0)


def judge(pairs: Correspondences, pose: Pose, metric: Metric) -> Verdict:
    """The verdict at the scans' own scale or, where that shows the surfaces badly, at another."""
    first = verdict = verdict_at(pairs, pose)
    if verdict.trusted and (finer := _finer(pairs)):
        closer = verdict_at(finer, pose)
        verdict = closer if closer.free.size else verdict
    for _ in range(_MOST_COARSENINGS):
        # A raw scan's normals are so noisy that many agree by chance.
        needed = LEAST_SUPPORT if pairs.source.voxel_size else 2 * LEAST_SUPPORT
        if verdict.support >= needed or not (coarser := _coarser(pairs)):
            break
        pairs, verdict = coarser, verdict_at(coarser, pose)
    # Point to point needs no surfaces: curves, such as wires, hold the motions across them too.
    may_be_curves = metric == Metric.POINT and not verdict.trusted
    if may_be_curves and pairs.source.share_on_surfaces < _NO_SURFACES:
        verdict = verdict_at(pairs, pose, every_normal=True)
    return verdict._replace(pairs=first.pairs, rmse=first.rmse)


def _finer(pairs: Correspondences) -> Correspondences | None:
    """The scans in more detail, if so little is left that a neighbourhood may span a corridor."""
    source = pairs.source
    if not source.voxel_size or source.plane_normal is not None:
        return None
    if source.finite_points >= min(FEW_POINTS, len(source.given) / 8):
        return None
    return Correspondences(pairs.target.thinned_to(source.voxel_size / 2), pairs.max_distance)


def _coarser(pairs: Correspondences) -> Correspondences | None:
    """The scans thinned further, if their normals may show only noise or a lidar's rings."""
    source, scale = pairs.source, _scale(pairs)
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


def _scale(pairs: Correspondences) -> float:
    return max(pairs.source.scale, pairs.target.scale)


def verdict_at(
    pairs: Correspondences, pose: Pose, scale: float | None = None, *, every_normal: bool = False
) -> Verdict:
    """The verdict at one scale: by default that of the sparser scan."""
    scale = scale or _scale(pairs)
    tolerances = Tolerances(
        bound=pairs.bound,
        loss_scale=pairs.loss_scale,
        near=_NEAR * scale,
        off_plane=_OFF_PLANE * scale,
        cosine=_COSINE,
        coincident=_COINCIDENT * scale,
        # A map's normals reach only one voxel, so where it is sparse it can contradict nothing.
        both_on_surface=isinstance(pairs.target, MapTarget),
    )
    sums = pairs.agreement(pose, tolerances, every_normal=every_normal)
    rmse = math.sqrt(sums.squared_distances / max(sums.pairs, 1))
    if not (sums.weight > 0 and np.isfinite(np.concatenate(sums, axis=None)).all()):
        return NO_OVERLAP._replace(pairs=sums.pairs, rmse=rmse)

    mass = mass_matrix(sums.moments / sums.weight)
    in_doubt = _motions_within(pairs.target.plane_normal)
    motions, shares_across = eigenmotions(symmetric(sums.crossing / sums.weight), mass, in_doubt)
    flat_shares = _shares(symmetric(sums.flat_crossing / sums.weight), motions)
    only_creases = (shares_across <= _CREASES) & (flat_shares <= _LEAST_SHARE_ACROSS / 2)
    is_free = (shares_across <= _LEAST_SHARE_ACROSS) | only_creases
    agreeing, near, far = map(symmetric, (sums.agreeing, sums.near, sums.far))
    # Normals have unit length, so the trace over the translations counts the points.
    near_points, far_points = (max(np.trace(each[3:, 3:]), 1) for each in (near, far))
    near += _PRIOR * near_points * mass
    far_weight = min(_FAR_WEIGHT, _MOST_FROM_FAR * near_points / far_points)
    held, supports = eigenmotions(agreeing, near + far_weight * far, motions[:, ~is_free])
    support = 0.0 if is_free.any() else float(supports[0].clip(0, 1))
    coverage = float(eigenmotions(agreeing, near + far, in_doubt)[1][0])
    contradicted = held[:, supports < LEAST_SUPPORT]
    counts = sums.agreeing_points, sums.pairs, rmse
    return Verdict(support, coverage, motions[:, is_free], contradicted, mass, *counts)


def _shares(matrix: np.ndarray, motions: np.ndarray) -> np.ndarray:
    return (motions * (matrix @ motions)).sum(axis=0)


def _motions_within(plane_normal: np.ndarray | None) -> np.ndarray:
    """All the motions, or for a 2-D scan those in its plane. The plane itself holds the others."""
    if plane_normal is None:
        return ALL_MOTIONS
    motions = np.zeros((6, 3))
    motions[:3, 0] = plane_normal
    motions[3:, 1:] = np.linalg.svd(plane_normal[None])[2][1:].T
    return motions
