"""Iterated closest points (ICP), on a source and a target that are on the device already."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._judging import judge
from voxlens.mapping._poses import Pose, rotation_by
from voxlens.mapping._registration import Registration, noting
from voxlens.mapping._steps import ALL_MOTIONS, NormalEquations
from voxlens.mapping._verdict import Verdict, verdict_at
from voxlens.runtime.kernels import Metric

# The steps end when one moves the points by less than this share of max_distance, or of the
# source's radius if that is smaller. Point to point converges slowly, so its share is smaller.
_TOLERANCES = {Metric.POINT: 2e-4, Metric.PLANE: 1e-3, Metric.GICP: 1e-3}
# Point to point, the partners also resist sliding along a surface, so its steps fall short. They
# are lengthened by up to this factor.
_LARGEST_STEP_SCALES = {Metric.POINT: 4.0, Metric.PLANE: 1.0, Metric.GICP: 1.0}


class Settings(NamedTuple):
    """What steers the iteration."""

    metric: Metric
    max_iterations: int
    tolerance: float | None = None  # in place of the share above


class Descent(NamedTuple):
    """Where a series of steps ended. The pairs' total robust `weight` rises with the fit."""

    pose: Pose
    iterations: int
    reached_tolerance: bool
    weight: float = 0.0


def align(pairs: Correspondences, start: Pose, settings: Settings) -> Registration:
    """Refine the pose `start`, and leave it unchanged along any free motion."""
    descent = gauss_newton(pairs, start, settings)
    verdict = judge(pairs, descent.pose, settings.metric)
    if verdict.free.size:
        # Along the free motions the steps only followed noise, so begin again without them.
        descent = gauss_newton(pairs, start, settings, verdict.held)
        verdict = verdict.with_pairs_of(verdict_at(pairs, descent.pose))
    return registration_of(pairs, descent, verdict)


def registration_of(pairs: Correspondences, descent: Descent, verdict: Verdict) -> Registration:
    found = Registration(
        transform=pairs.source.call.export_float64(pairs.transform_of(descent.pose)),
        rmse=verdict.rmse,
        fitness=verdict.fitness,
        iterations=descent.iterations,
        converged=descent.reached_tolerance and verdict.trusted,
        free_motions=verdict.free.shape[1],
        support=verdict.support,
    )
    centre = tuple(pairs.source.centre.tolist())
    return noting(found, centre=centre, at_rest=descent.reached_tolerance)


def gauss_newton(
    pairs: Correspondences, pose: Pose, settings: Settings, allowed: np.ndarray = ALL_MOTIONS
) -> Descent:
    """Take steps within the `allowed` motions, until one hardly moves the points."""
    if not allowed.size:
        return Descent(pose, 0, reached_tolerance=False)
    metric, max_distance = settings.metric, pairs.max_distance
    size = min(max_distance, pairs.source.radius or max_distance)
    tolerance = size * (settings.tolerance or _TOLERANCES[metric])
    previous, scale, weight = np.zeros(6), 1.0, 0.0
    for iteration in range(settings.max_iterations):
        sums = pairs.sums(pose, metric)
        equations, weight = NormalEquations.of(sums), sums.weight
        if equations is None:
            return Descent(pose, iteration, reached_tolerance=False)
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
            return Descent(pose, iteration + 1, True, weight)
        previous = step
    return Descent(pose, settings.max_iterations, False, weight)
