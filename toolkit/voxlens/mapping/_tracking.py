"""Finding one sweep's pose in a map, from what the sweeps before it predict."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._icp import Descent, Settings, gauss_newton, registration_of
from voxlens.mapping._poses import Pose, motion_of, twist_between
from voxlens.mapping._registration import Registration
from voxlens.mapping._steps import NO_MOTIONS
from voxlens.mapping._sweep import Sweep
from voxlens.mapping._targets import MapTarget, matched_to_map
from voxlens.mapping._verdict import Verdict, verdict_at
from voxlens.mapping._voxels import MapVoxels
from voxlens.runtime import Call
from voxlens.runtime.kernels import Metric

# Lengths are in voxels of the map. Partners are at last sought within one. If the verdict is not to
# trust the pose, the search starts again from each of these reaches, and narrows by a factor.
_WIDER_REACHES, _NARROWING = (6, 18), 3
_POINTS, _WIDE_POINTS = 1536, 512  # of a sweep, for the last search and for wider ones
_VERDICT_SCALE = 0.5
# Between boxy buildings a wide search finds some walls that match, wherever it is. So a sweep must
# also keep this share of the last one's fitness, or else have this coverage. Less will do for the
# first search, since a sensor that goes through a door is where it was predicted to be.
_LEAST_FITNESS_KEPT = 0.7
_LEAST_COVERAGE, _LEAST_FIRST_COVERAGE = 0.25, 0.08
_SKEW_TOLERANCE = 0.05  # a sweep that was deskewed worse than this is deskewed again
_MOST_DESKEWINGS = 3
_REACH_PER_ERROR, _ERROR_DECAY = 3, 0.7
_WIDE = Settings(Metric.PLANE, 20, tolerance=0.02)
_NARROW = Settings(Metric.PLANE, 50, tolerance=0.004)


class Track(NamedTuple):
    """What is known of the sensor after a sweep.

    Attributes:
        pose: at the sweep's end.
        middle: the pose halfway through it, which is right even if it was deskewed wrongly.
        twist: its motion in one sweep, in its own frame.
        lag: that of the sweep.
        error: how far recent predictions put the points from their places; NaN before the first.
        fitness: that of the last sweep that was not lost; 0 before the first.
    """

    pose: np.ndarray
    middle: np.ndarray
    twist: np.ndarray
    lag: float
    error: float
    fitness: float

    @property
    def prediction(self) -> np.ndarray:
        return self.pose @ motion_of(self.twist)

    def coasted(self, lag: float) -> "Track":
        """After one more sweep, of which nothing was measured."""
        pose = self.prediction
        return self._replace(pose=pose, middle=_middle(pose, self.twist, lag), lag=lag)


def _middle(pose: np.ndarray, twist: np.ndarray, lag: float) -> np.ndarray:
    return pose @ motion_of(-lag * twist) if lag else pose


class Fit(NamedTuple):
    """A sweep that was deskewed by `twist`, and registered."""

    twist: np.ndarray
    pairs: Correspondences
    descent: Descent
    verdict: Verdict
    is_lost: bool = False

    @property
    def pose(self) -> np.ndarray:
        return self.pairs.transform_of(self.descent.pose)

    @property
    def fitness(self) -> float:
        return self.verdict.pairs / max(self.pairs.source.finite_points, 1)

    @property
    def registration(self) -> Registration:
        return registration_of(self.pairs, self.descent, self.verdict)


class Tracker:
    """Registers one sweep to a map."""

    def __init__(self, call: Call, voxels: MapVoxels, sweep: Sweep) -> None:
        self._call, self._voxels, self._sweep = call, voxels, sweep.sparser(call)
        self._voxel = voxels.voxel_size

    def follow(self, last: Track) -> tuple[Track, Fit]:
        """The sweep's track, and the fit that it rests on."""
        prediction = last.prediction
        fit = self._searched(last, prediction)
        if fit.is_lost:
            return last.coasted(self._sweep.lag), fit
        twist = self._steady_twist(last, fit)
        if self._sweep.lag and (better := self._deskewed_again(last, fit, twist)):
            fit, twist = better, better.twist
        error = self._shift(fit, twist_between(prediction, fit.pose))
        # The first prediction knew no motion, so its error says nothing of the next one's.
        error = 0.0 if math.isnan(last.error) else max(error, _ERROR_DECAY * last.error)
        return Track(fit.pose, self._middle(fit), twist, self._sweep.lag, error, fit.fitness), fit

    def _searched(self, last: Track, prediction: np.ndarray) -> Fit:
        """Start from the prediction, with a wider reach each time, until a pose is trusted."""
        pairs = self._pairs(last.twist)
        predicted = pairs.pose_of(prediction)
        fits: list[Fit] = []
        wider = [reach * self._voxel for reach in _WIDER_REACHES]
        first = wider[0] if math.isnan(last.error) else min(_REACH_PER_ERROR * last.error, wider[0])
        few, least_fitness = None, _LEAST_FITNESS_KEPT * last.fitness
        for reach in [first, *(reach for reach in wider if reach > first)]:
            pose = predicted
            while reach > 1.5 * self._voxel:
                few = few or pairs.target.with_source(pairs.source.sampled(_WIDE_POINTS))
                pose = gauss_newton(Correspondences(few, reach), pose, _WIDE).pose
                reach /= _NARROWING
            fit = self._judged(last.twist, pairs, gauss_newton(pairs, pose, _NARROW))
            covered = fit.verdict.coverage >= (_LEAST_COVERAGE if fits else _LEAST_FIRST_COVERAGE)
            if fit.verdict.trusted and (covered or fit.fitness >= least_fitness):
                return fit
            fits.append(fit)
        return self._predicted_in_part(fits[0], predicted, least_fitness)

    def _predicted_in_part(self, fit: Fit, predicted: Pose, least_fitness: float) -> Fit:
        """Keep what an untrusted fit did measure, unless the sweep shows another place."""
        measured, contradicted = fit.verdict.measured, fit.verdict.contradicted
        # Anywhere else the ground may still agree, but two of the other motions seldom do.
        is_lost = not measured.size or contradicted.shape[1] >= 2 or fit.fitness < least_fitness
        descent = gauss_newton(fit.pairs, predicted, _NARROW, NO_MOTIONS if is_lost else measured)
        there = self._judged(fit.twist, fit.pairs, descent).verdict
        # Where a pose was turned down for its coverage alone, the support has to show why.
        support = min(fit.verdict.support, max(there.coverage, 0))
        verdict = fit.verdict._replace(support=support, pairs=there.pairs, rmse=there.rmse)
        return Fit(fit.twist, fit.pairs, descent, verdict, is_lost)

    def _deskewed_again(self, last: Track, fit: Fit, steady: np.ndarray) -> Fit | None:
        """Where the motion has changed, deskew by the new one. None if that fits no better.

        A fit measures the middle of a sweep. The motion may have changed steadily since the middle
        of the last one, or all at once at its end. Both are tried.
        """
        if self._shift(fit, steady - fit.twist) <= _SKEW_TOLERANCE * self._voxel:
            return None
        best = self._refitted(fit, steady)
        sudden = fit
        for _ in range(_MOST_DESKEWINGS):
            twist = twist_between(last.pose, self._middle(sudden)) / (1 - self._sweep.lag)
            if self._shift(fit, twist - sudden.twist) <= _SKEW_TOLERANCE * self._voxel:
                break
            sudden = self._refitted(sudden, twist)
            if sudden.descent.weight <= best.descent.weight:
                break
            best = sudden
        return best if best.verdict.trusted and best.descent.weight > fit.descent.weight else None

    def _refitted(self, fit: Fit, twist: np.ndarray) -> Fit:
        pairs = self._pairs(twist)
        start = pairs.pose_of(self._middle(fit) @ motion_of(self._sweep.lag * twist))
        return self._judged(twist, pairs, gauss_newton(pairs, start, _NARROW))

    def _middle(self, fit: Fit) -> np.ndarray:
        return _middle(fit.pose, fit.twist, self._sweep.lag)

    def _steady_twist(self, last: Track, fit: Fit) -> np.ndarray:
        """From the middle of one sweep to that of the next, so that errors do not feed back."""
        return twist_between(last.middle, self._middle(fit)) / (1 + last.lag - self._sweep.lag)

    def _shift(self, fit: Fit, twist: np.ndarray) -> float:
        """About how far a twist moves the sweep's points."""
        source = fit.pairs.source
        lever = source.radius / 2 + np.linalg.norm(source.centre)
        return float(np.linalg.norm(twist[:3]) * lever + np.linalg.norm(twist[3:]))

    def _pairs(self, twist: np.ndarray) -> Correspondences:
        scan, plane_normal = matched_to_map(self._sweep.scan(self._call, twist), self._voxels)
        source = scan.sampled(_POINTS, self._voxels.dtype)
        return Correspondences(MapTarget(source, self._voxels, plane_normal), self._voxel)

    def _judged(self, twist: np.ndarray, pairs: Correspondences, descent: Descent) -> Fit:
        verdict = verdict_at(pairs, descent.pose, _VERDICT_SCALE * self._voxel)
        return Fit(twist, pairs, descent, verdict)
