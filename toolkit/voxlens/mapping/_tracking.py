"""Finding one sweep's pose in a map, from what the sweeps before it predict."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.mapping._correspondences import Correspondences
from voxlens.mapping._icp import Descent, Settings, gauss_newton, registration_of
from voxlens.mapping._poses import Pose, motion_of, twist_between
from voxlens.mapping._registration import Registration
from voxlens.mapping._scan import Scan, matched_in_kind
from voxlens.mapping._steps import NO_MOTIONS
from voxlens.mapping._sweep import Sweep
from voxlens.mapping._targets import MapTarget, ScanTarget, matched_to_map
from voxlens.mapping._verdict import LEAST_SUPPORT, Verdict, verdict_at
from voxlens.mapping._voxels import MapVoxels
from voxlens.runtime import Call
from voxlens.runtime.kernels import Metric

AT_REST = np.zeros(6)
# Lengths are in voxels of the map. Partners are at last sought within one. If the verdict is not to
# trust the pose, the search starts again from each of these reaches, and narrows by a factor.
_WIDER_REACHES, _NARROWING = (6, 18), 3
_POINTS, _WIDE_POINTS = 1024, 512  # of a sweep, for the last search and for wider ones
_POINTS_IF_HARD = 4096  # where the map had to be taken as a cloud
_NEAR = 2  # for a verdict; the map is slow to search any further
# Between boxy buildings a wide search finds some walls that match, wherever it is. So a sweep must
# also keep this share of the last one's fitness, or else have this coverage. Less will do for the
# first search, since a sensor that goes through a door is where it was predicted to be.
_LEAST_FITNESS_KEPT = 0.7
_LEAST_COVERAGE, _LEAST_FIRST_COVERAGE = 0.2, LEAST_SUPPORT
_SKEW_TOLERANCE = 0.05  # a sweep that was deskewed worse than this is deskewed again
_MOST_DESKEWINGS = 3
_REACH_PER_ERROR, _ERROR_DECAY = 3, 0.7
_WIDE = Settings(Metric.PLANE, 20, tolerance=0.02)
_NARROW = Settings(Metric.PLANE, 50, tolerance=0.01)


class Track(NamedTuple):
    """What is known of the sensor after a sweep.

    Attributes:
        pose: at the sweep's end.
        twist: its velocity, in its own frame.
        middle: the pose halfway through the last sweep that was not lost. That is right even if the
            sweep was deskewed wrongly, so velocities that are taken from it do not feed back.
        age: the time since then.
        lost: how many sweeps were lost since then.
        error: how far recent predictions put the points from their places; NaN before the first.
        fitness: that of the last sweep that was not lost; 0 before the first.
    """

    pose: np.ndarray
    twist: np.ndarray
    middle: np.ndarray
    age: float
    lost: int
    error: float
    fitness: float

    def predicted(self, sweep: Sweep) -> np.ndarray:
        return self.pose @ motion_of(sweep.interval * self.twist)

    def time_to_middle(self, sweep: Sweep) -> float:
        """From `middle` to the middle of the next sweep."""
        return self.age + sweep.interval - sweep.lag

    def coasted(self, sweep: Sweep) -> "Track":
        """After a sweep that was lost."""
        return self._replace(
            pose=self.predicted(sweep), age=self.age + sweep.interval, lost=self.lost + 1
        )


def middle_of(sweep: Sweep, pose: np.ndarray, twist: np.ndarray) -> np.ndarray:
    return pose @ motion_of(-sweep.lag * twist) if sweep.lag else pose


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
    def quality(self) -> tuple[bool, float]:
        """Of fits of one sweep, the best is the trusted one that lies closest to its map."""
        return self.verdict.trusted, self.descent.weight

    @property
    def registration(self) -> Registration:
        return registration_of(self.pairs, self.descent, self.verdict)


class Tracker:
    """Registers one sweep to a map."""

    def __init__(self, call: Call, voxels: MapVoxels, sweep: Sweep) -> None:
        self._call, self._voxels, self._sweep = call, voxels, sweep.sparser(call)
        self._voxel = voxels.voxel_size
        self._cloud: Scan | None = None  # the map's points, once they stand in for the map

    def follow(self, last: Track) -> tuple[Track, Fit]:
        """The sweep's track, and the fit that it rests on."""
        sweep, prediction = self._sweep, last.predicted(self._sweep)
        fit = self._searched(last, prediction)
        if fit.is_lost:
            return last.coasted(sweep), fit
        middle = self._middle(fit)
        twist = twist_between(last.middle, middle) / last.time_to_middle(sweep)
        if fit.verdict.trusted and self._is_skewed(fit, twist):
            fit = self._deskewed_again(last, fit, twist)
            twist, middle = fit.twist, self._middle(fit)
        error = self._shift(fit, twist_between(prediction, fit.pose))
        # The first prediction knew no motion, so its error says nothing of the next one's.
        error = 0.0 if math.isnan(last.error) else max(error, _ERROR_DECAY * last.error)
        return Track(fit.pose, twist, middle, sweep.lag, 0, error, fit.verdict.fitness), fit

    def _searched(self, last: Track, prediction: np.ndarray) -> Fit:
        """Try ever harder, until a pose is trusted."""
        wider = [reach * self._voxel for reach in _WIDER_REACHES]
        first = wider[0] if math.isnan(last.error) else min(_REACH_PER_ERROR * last.error, wider[0])
        least_fitness = _LEAST_FITNESS_KEPT * last.fitness

        def is_found(fit: Fit, least_coverage: float) -> bool:
            is_covered = fit.verdict.coverage >= least_coverage
            return fit.verdict.trusted and (is_covered or fit.verdict.fitness >= least_fitness)

        pairs = self._pairs(last.twist)
        fit = self._fitted(last.twist, pairs, prediction, first)
        if not is_found(fit, _LEAST_FIRST_COVERAGE) and self._may_be_too_fine(fit):
            points = self._voxels.points(self._call)
            self._cloud = Scan.of(self._call, points, points.dtype, self._sweep.voxel_size)
            pairs = self._pairs(last.twist)
            fit = self._fitted(last.twist, pairs, prediction, first)
        if is_found(fit, _LEAST_FIRST_COVERAGE):
            return fit

        retries = [(last.twist, prediction, reach) for reach in wider if reach > first]
        if fit.verdict.fitness < least_fitness or fit.verdict.contradicted.size:
            retries.append((AT_REST, last.middle, wider[0]))  # the sensor may have stopped
        for twist, start, reach in retries:
            deskewed = pairs if twist is last.twist else self._pairs(twist)
            retry = self._fitted(twist, deskewed, start, reach)
            if is_found(retry, _LEAST_COVERAGE):
                return retry
        return self._predicted_in_part(fit, pairs.pose_of(prediction), least_fitness)

    def _may_be_too_fine(self, fit: Fit) -> bool:
        """Whether the map's normals, or the verdict's scale, may be too fine for the sweep."""
        target = fit.pairs.target
        is_sparse = isinstance(target, MapTarget) and target.is_sparse(fit.verdict.fitness)
        return is_sparse or bool(fit.verdict.contradicted.size)

    def _fitted(
        self, twist: np.ndarray, pairs: Correspondences, start: np.ndarray, reach: float
    ) -> Fit:
        pose, few = pairs.pose_of(start), None
        while reach > 1.5 * pairs.max_distance:
            few = few or pairs.target.with_source(pairs.source.sampled(_WIDE_POINTS))
            pose = gauss_newton(Correspondences(few, reach), pose, _WIDE).pose
            reach /= _NARROWING
        return self._judged(twist, pairs, gauss_newton(pairs, pose, _NARROW))

    def _predicted_in_part(self, fit: Fit, predicted: Pose, least_fitness: float) -> Fit:
        """Keep what an untrusted fit did measure, unless the sweep shows another place."""
        measured, contradicted = fit.verdict.measured, fit.verdict.contradicted
        # Anywhere else the ground may still agree, but two of the other motions seldom do.
        is_lost = (
            not measured.size or contradicted.shape[1] >= 2 or fit.verdict.fitness < least_fitness
        )
        descent = gauss_newton(fit.pairs, predicted, _NARROW, NO_MOTIONS if is_lost else measured)
        there = self._judged(fit.twist, fit.pairs, descent).verdict
        # Where a pose was turned down for its coverage alone, the support has to show why.
        support = min(fit.verdict.support, max(there.coverage, 0))
        verdict = fit.verdict.with_pairs_of(there)._replace(support=support)
        return Fit(fit.twist, fit.pairs, descent, verdict, is_lost)

    def _is_skewed(self, fit: Fit, twist: np.ndarray) -> bool:
        """Whether deskewing by this twist would move the fit's points by much."""
        if self._sweep.times is None:
            return False
        change = (twist - fit.twist) * self._sweep.span
        return self._shift(fit, change) > _SKEW_TOLERANCE * self._voxel

    def _deskewed_again(self, last: Track, fit: Fit, steady: np.ndarray) -> Fit:
        """The best of this fit and of those with other velocities.

        The motion may have changed steadily since the middle of the last sweep, or all at once at
        its end. If sweeps were lost, its end is not known, but the sensor may have stopped.
        """
        fits = [fit, self._refitted(fit, steady)]
        if last.lost:
            fits.append(self._refitted(fit, AT_REST))
        sudden, since_the_end = fit, self._sweep.interval - self._sweep.lag
        for _ in range(0 if last.lost else _MOST_DESKEWINGS):
            twist = twist_between(last.pose, self._middle(sudden)) / since_the_end
            if not self._is_skewed(sudden, twist):
                break
            fits.append(sudden := self._refitted(sudden, twist))
            if sudden is not max(fits, key=lambda each: each.quality):
                break
        return max(fits, key=lambda each: each.quality)

    def _refitted(self, fit: Fit, twist: np.ndarray) -> Fit:
        start = self._middle(fit) @ motion_of(self._sweep.lag * twist)
        return self._fitted(twist, self._pairs(twist), start, reach=0)

    def _middle(self, fit: Fit) -> np.ndarray:
        return middle_of(self._sweep, fit.pose, fit.twist)

    def _shift(self, fit: Fit, twist: np.ndarray) -> float:
        """About how far a twist moves the sweep's points."""
        source = fit.pairs.source
        lever = source.radius / 2 + np.linalg.norm(source.centre)
        return float(np.linalg.norm(twist[:3]) * lever + np.linalg.norm(twist[3:]))

    def _pairs(self, twist: np.ndarray) -> Correspondences:
        scan, dtype = self._sweep.scan(self._call, twist), self._voxels.dtype
        if self._cloud is None:
            scan, plane_normal = matched_to_map(scan, self._voxels)
            on_map = MapTarget(scan.sampled(_POINTS, dtype), plane_normal, self._voxels)
            return Correspondences(on_map, self._voxel)
        scan, cloud = matched_in_kind(scan, self._cloud)
        on_cloud = ScanTarget(scan.sampled(_POINTS_IF_HARD, dtype), cloud)
        return Correspondences(on_cloud, max(self._voxel, 2 * scan.scale))

    def _judged(self, twist: np.ndarray, pairs: Correspondences, descent: Descent) -> Fit:
        if self._cloud is None:
            scale = max(self._sweep.voxel_size, self._voxel / 2)
            verdict = verdict_at(pairs, descent.pose, scale, _NEAR * self._voxel)
        else:
            verdict = verdict_at(pairs, descent.pose)
        return Fit(twist, pairs, descent, verdict)
