"""Whether a pose can be trusted.

A floor agrees with itself at any pose along it, so the share of points that fit says little. What
tells is the weakest motion. With J as in `_steps.py`, and m and n the two clouds' normals:

    A = Σ Jᵀ (m nᵀ + n mᵀ) J / 2    over the source points that agree with the target
    B = Σ Jᵀ m mᵀ J                 over all those that are near it, and a tenth of the others

For a motion x, xᵀ A x / xᵀ B x is the share that agrees of the surfaces that x would cross. The
support is its least value: the least generalised eigenvalue of A and B. Multiplying the normals of
both clouds cancels their noise, which would otherwise seem to hold a motion along a plane. What
unrelated normals would add to A by chance is taken off it.
"""

import math
from typing import NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences, Evidence
from voxlens.mapping._poses import Pose
from voxlens.mapping._steps import (
    ALL_MOTIONS,
    NO_MOTIONS,
    are_usable,
    eigenmotions,
    mass_matrix,
    motions_apart_from,
    symmetric,
)
from voxlens.mapping._targets import MapTarget
from voxlens.runtime.kernels import Tolerances

LEAST_SUPPORT = 0.06
# A motion is free if less than this share of its squared displacement is across the surfaces.
_LEAST_SHARE_ACROSS = 0.004
# Where a lidar's few rings cross a crease, their normals can seem to hold this share. So up to
# here, flat surfaces must hold a part of it.
_CREASES = 0.008
# In units of the scans' scale. `Tolerances` in native/mapping/registration.hpp explains them.
NEAR, _OFF_PLANE, _COINCIDENT = 4, 0.4, 0.3
_ANGLE = 25
_COSINE = math.cos(math.radians(_ANGLE))
# B gets this share of each near point's displacement, so that a handful cannot support a motion.
_PRIOR = 0.002
# A far point may just be outside the overlap, so it has a small weight. All of them together have
# at most a share of the near points' weight, or a large source could never fit a small target.
_FAR_WEIGHT, _MOST_FROM_FAR = 0.1, 0.3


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
        fitness: as in `Registration`. So is `rmse`.
    """

    support: float
    coverage: float
    free: np.ndarray
    contradicted: np.ndarray
    mass: np.ndarray
    agreeing_points: float
    fitness: float
    rmse: float

    @property
    def trusted(self) -> bool:
        return self.support >= LEAST_SUPPORT

    def with_pairs_of(self, other: "Verdict") -> "Verdict":
        """This judgement, with the fitness and the rmse from another pose or scale."""
        return self._replace(fitness=other.fitness, rmse=other.rmse)

    @property
    def held(self) -> np.ndarray:
        """The motions that are not free."""
        return motions_apart_from(self.free, self.mass)

    @property
    def measured(self) -> np.ndarray:
        """The motions that are neither free nor contradicted."""
        return motions_apart_from(np.hstack([self.free, self.contradicted]), self.mass)


NO_OVERLAP = Verdict(0.0, 0.0, ALL_MOTIONS, NO_MOTIONS, np.eye(6), 0, 0.0, 0.0)


def verdict_at(
    pairs: Correspondences,
    pose: Pose,
    scale: float | None = None,
    reach: float | None = None,
    *,
    evidence: Evidence = Evidence.SURFACES,
) -> Verdict:
    """The verdict at one scale, by default the sparser scan's. Points within `reach` are near."""
    scale = scale or pairs.scale
    chance = 1 - _COSINE if pairs.target.plane_normal is None else _ANGLE / 90
    tolerances = Tolerances(
        bound=pairs.bound,
        loss_scale=pairs.loss_scale,
        near=reach or NEAR * scale,
        off_plane=_OFF_PLANE * scale,
        cosine=_COSINE,
        # Centroids coincide wherever both clouds fill their voxels.
        coincident=0 if pairs.source.voxel_size else _COINCIDENT * pairs.target.scale,
        chance=chance / (1 - chance),
        # A map's normals reach only one voxel, so where it is sparse it can contradict nothing.
        both_on_surface=isinstance(pairs.target, MapTarget),
    )
    sums = pairs.agreement(pose, tolerances, evidence)
    fitness = sums.pairs / max(pairs.source.finite_points, 1)
    rmse = math.sqrt(sums.squared_distances / max(sums.pairs, 1))
    if not are_usable(sums):
        return NO_OVERLAP._replace(fitness=fitness, rmse=rmse)

    mass = mass_matrix(sums.moments / sums.weight)
    in_doubt = _motions_within(pairs.target.plane_normal)
    motions, shares_across = eigenmotions(symmetric(sums.crossing / sums.weight), mass, in_doubt)
    flat_shares = _shares(symmetric(sums.flat_crossing / sums.weight), motions)
    # With one cloud's normals alone, nothing cancels the noise of those that are not flat.
    creases = math.inf if evidence == Evidence.TARGET_ALONE else _CREASES
    only_creases = (shares_across <= creases) & (flat_shares <= _LEAST_SHARE_ACROSS / 2)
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
    counts = sums.agreeing_points, fitness, rmse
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
