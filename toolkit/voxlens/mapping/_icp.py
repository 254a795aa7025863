"""Iterated closest points (ICP), on a source and a target that are on the device already."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences, Pose, Source, Target
from voxlens.mapping._steps import ALL_MOTIONS, NO_MOTIONS, NormalEquations, rotation_by
from voxlens.runtime import Array, Call
from voxlens.runtime.kernels import Metric, PairSums

# The steps end when one moves the points by less than this share of max_distance, or of the
# source's radius if that is smaller. Point to point converges slowly, so its share is smaller.
_TOLERANCES = {Metric.POINT: 2e-4, Metric.PLANE: 1e-3, Metric.GICP: 1e-3}
# A motion is free if less than this share of its squared displacement is across the surfaces.
_LEAST_SHARE_ACROSS = 0.004
# Point to point, the partners also resist sliding along a surface, so its steps fall short. They
# are lengthened by up to this factor.
_LARGEST_STEP_SCALES = {Metric.POINT: 4.0, Metric.PLANE: 1.0, Metric.GICP: 1.0}


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register` found.

    Attributes:
        transform: (4, 4) float64, from the source to the target.
        rmse: of the distances between partners, or 0 where there are none.
        fitness: the share of the source's points, after thinning, that have a partner.
        iterations: the steps taken.
        converged: whether the steps came to rest, and the surfaces hold every motion.
        free_motions: how many of the six they do not hold: 3 for a plane, 1 for a corridor, 6
            without overlap. Along those, `transform` is still `initial`.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    transform: Any
    rmse: float
    fitness: float
    iterations: int
    converged: bool
    free_motions: int


class Settings(NamedTuple):
    """The checked arguments of `register` that steer the iteration."""

    metric: Metric
    max_distance: float
    max_iterations: int


class _Descent(NamedTuple):
    """Where a series of steps ended."""

    pose: Pose
    iterations: int
    reached_tolerance: bool


def align(
    call: Call, source: Source, target: Target, initial: np.ndarray, settings: Settings
) -> Registration:
    """Refine the (4, 4) transform `initial`, and leave it unchanged along any free motion."""
    pairs = Correspondences(call, source, target, settings.max_distance)
    start = source.pose_of(initial)
    size = min(settings.max_distance, source.radius or settings.max_distance)
    tolerance = _TOLERANCES[settings.metric] * size
    descent = _gauss_newton(pairs, start, ALL_MOTIONS, tolerance, settings)

    sums = pairs.sums(descent.pose, Metric.AGREEMENT)
    constrained = _constrained_motions(sums)
    free_motions = 6 - constrained.shape[1]
    if free_motions:
        # Along the free motions the steps only followed noise, so begin again without them.
        descent = _gauss_newton(pairs, start, constrained, tolerance, settings)
        sums = pairs.sums(descent.pose, Metric.POINT)

    transform = source.transform_of(descent.pose)
    if call.device.has_float64:
        transform = call.export(Array.from_numpy(transform))
    return Registration(
        transform=transform,
        rmse=math.sqrt(sums.squared_distances / max(sums.pairs, 1)),
        fitness=sums.pairs / max(source.finite_points, 1),
        iterations=descent.iterations,
        converged=descent.reached_tolerance and not free_motions,
        free_motions=free_motions,
    )


def _constrained_motions(agreement: PairSums) -> np.ndarray:
    """The motions that cross the surfaces, given the sums for `Metric.AGREEMENT`.

    Noise in one cloud's normals would make sliding along a plane look constrained. That metric
    multiplies the normals of both clouds, whose noise is independent and so cancels.
    """
    equations = NormalEquations.of(agreement)
    if equations is None:
        return NO_MOTIONS
    motions, shares_across = equations.eigenmotions(ALL_MOTIONS)
    return motions[:, shares_across > _LEAST_SHARE_ACROSS]


def _gauss_newton(
    pairs: Correspondences, pose: Pose, allowed: np.ndarray, tolerance: float, settings: Settings
) -> _Descent:
    """Take steps within the `allowed` motions, until one moves the points by under `tolerance`."""
    if not allowed.size:
        return _Descent(pose, 0, reached_tolerance=False)
    metric, max_distance = settings.metric, settings.max_distance
    previous, scale = np.zeros(6), 1.0
    for iteration in range(settings.max_iterations):
        equations = NormalEquations.of(pairs.sums(pose, metric))
        if equations is None:
            return _Descent(pose, iteration, reached_tolerance=False)
        step = equations.solve(allowed)
        if step @ equations.mass @ previous < 0:
            scale /= 2  # The step turns back. Undamped, partners could swap to and fro for ever.
        elif iteration > 0:
            scale = min(scale * 1.5, _LARGEST_STEP_SCALES[metric])
        length = scale * math.sqrt(max(step @ equations.mass @ step, 0))
        # The pairs say nothing about places beyond max_distance, so no step is longer than that.
        step = step * scale * max_distance / max(length, max_distance)
        rotation_vector, translation = step[:3], step[3:]
        pose = Pose(rotation_by(rotation_vector) @ pose.rotation, pose.centre + translation)
        if length <= tolerance:
            return _Descent(pose, iteration + 1, reached_tolerance=True)
        previous = step
    return _Descent(pose, settings.max_iterations, reached_tolerance=False)
