"""Poses that matched histograms vote for, by RANSAC."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voxlens.analysis import histogram_roots
from voxlens.mapping._poses import Pose, nearest_rotation
from voxlens.mapping._scan import Scan
from voxlens.runtime import Array, Call, kernels

# Only this many points look for a match, so that the time grows with the clouds, not their product.
_KEYPOINTS = 2048
_PROPOSALS = 2048
_RECOUNTED = 256  # the best proposals, among which the runners-up are sought
# In units of the scans' scale: a histogram's radius, and how far apart a right match may be.
_RADIUS, _TOLERANCE = 5, 2
_LEAST_VOTES = 4
_REFITS = 2


class Candidate(NamedTuple):
    pose: Pose
    votes: int


def candidates(source: Scan, target: Scan, rng: "np.random.Generator") -> Iterator[Candidate]:
    """Yield poses, best first. Each is voted for by matches that no earlier one explains."""
    call, scale = source.call, max(source.scale, target.scale)
    ours, theirs = _matches(source, target, _RADIUS * scale, rng)
    if len(ours) < _LEAST_VOTES:
        return
    tolerance = _TOLERANCE * scale
    motions = call.empty((_PROPOSALS, 12), np.float32)
    matches = _on_device(call, ours, theirs, tolerance)
    call.run(kernels.propose_motions, matches, int(rng.integers(2**32)), len(motions), motions)
    while True:
        counts = call.empty((len(motions),), np.int32)
        call.run(kernels.count_votes, matches, motions, len(motions), counts)
        votes = call.read(counts)
        ranking = np.argsort(-votes, kind="stable")[:_RECOUNTED]
        if votes[ranking[0]] < _LEAST_VOTES:
            return
        ranked = call.read(motions)[ranking]
        pose = Pose(ranked[0, :9].reshape(3, 3).astype(float), ranked[0, 9:].astype(float))
        for _ in range(_REFITS):
            if (explained := _misses(pose, ours, theirs) <= tolerance).any():
                pose = _fitted(ours[explained], theirs[explained])
        misses = _misses(pose, ours, theirs)
        yield Candidate(pose, int((misses <= tolerance).sum()))
        # Those that it nearly explains go too, or they would vote for the same pose again.
        unexplained = misses > 2 * tolerance
        ours, theirs = ours[unexplained], theirs[unexplained]
        matches, motions = _on_device(call, ours, theirs, tolerance), call.constant(ranked)


def _matches(
    source: Scan, target: Scan, radius: float, rng: "np.random.Generator"
) -> tuple[np.ndarray, np.ndarray]:
    """Source points and target points, row by row, whose histograms are alike."""
    # More of the smaller cloud lies in the overlap.
    if len(target.points) < len(source.points):
        return _matches(target, source, radius, rng)[::-1]
    call = source.call
    keypoints = rng.choice(len(source.points), min(len(source.points), _KEYPOINTS), replace=False)
    queries = call.gather(_histograms(source, radius), call.constant(keypoints, np.int32))
    histograms, best = _histograms(target, radius), call.empty((len(queries),), np.uint64)
    call.run(kernels.match_histograms, queries, len(queries), histograms, len(histograms), best)
    packed = call.read(best)
    found = packed > 0
    partners = ~packed[found].astype(np.uint32)
    return _points_at(source, keypoints[found]), _points_at(target, partners)


def _histograms(scan: Scan, radius: float) -> Array:
    """Their roots: the distance between those, Hellinger's, gives a quarter more right matches."""
    return histogram_roots(scan.call, scan.neighborhoods, scan.normals, radius)


def _points_at(scan: Scan, rows: np.ndarray) -> np.ndarray:
    call = scan.call
    return call.read(call.gather(scan.points, call.constant(rows, np.int32))).astype(float)


def _on_device(
    call: Call, ours: np.ndarray, theirs: np.ndarray, tolerance: float
) -> kernels.Matches:
    count = len(ours)
    columns = np.full((6, count + -count % kernels.COLUMN_PADDING), np.nan, np.float32)
    columns[:3, :count], columns[3:, :count] = ours.T, theirs.T
    return kernels.Matches(call.constant(columns), count, columns.shape[1], tolerance)


def _misses(pose: Pose, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(ours @ pose.rotation.T + pose.centre - theirs, axis=1)


def _fitted(ours: np.ndarray, theirs: np.ndarray) -> Pose:
    """The least-squares pose, by Kabsch's method."""
    start, end = ours.mean(axis=0), theirs.mean(axis=0)
    rotation = nearest_rotation(np.einsum("ni,nj->ij", theirs - end, ours - start))
    return Pose(rotation, end - rotation @ start)
