"""Data association: finding a partner in the target for each moved source point.

A source point and its partner are a correspondence, or a pair. The sums over the pairs give the
normal equations of `_steps.py`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from voxlens.analysis import nearest_normals
from voxlens.cloud import is_finite
from voxlens.mapping._voxels import MapVoxels
from voxlens.neighbors import Forest, Queries, inclusive_bound
from voxlens.runtime import Array, Batch, Call, kernels, point_array
from voxlens.runtime.kernels import Listing, Metric, Neighbors, PairSums

_POINTS_FOR_CENTRE = 1024  # the source's centre and radius are estimated from at most this many
# The kernel sums runs of consecutive points, and NumPy adds up the runs in float64.
_POINTS_IN_A_RUN, _MOST_RUNS = 64, 4096
_LARGEST_LOSS_SCALE = 1e18  # its square must fit float32


class Pose(NamedTuple):
    """A rigid motion of the centred source: p goes to `rotation @ p + centre`."""

    rotation: np.ndarray
    centre: np.ndarray

    def native(self) -> kernels.Motion:
        return kernels.Motion(tuple(self.rotation.ravel().tolist()), tuple(self.centre.tolist()))


class Source:
    """The cloud that is moved, with its centre subtracted.

    Centred points are small numbers, so float32 is precise enough even for map coordinates.

    Attributes:
        points: in `dtype`, relative to `centre`.
        normals: from `k` neighbours. They are NaN where the neighbours span no plane.
        centre: in the original coordinates.
        radius: half the side of a cube around the centre that holds nine tenths of the points.
        finite_points: how many of the points take part.
    """

    def __init__(self, call: Call, points: Array, dtype: np.dtype, k: int) -> None:
        on_host = call.read(points)
        finite = np.flatnonzero(is_finite(on_host))
        self.finite_points = len(finite)
        sample = on_host[finite[:: len(finite) // _POINTS_FOR_CENTRE + 1]]
        self.centre, self.radius = _centre_and_radius(sample)
        centred = call.empty(points.shape, points.dtype)
        shift = Pose(np.eye(3), -self.centre).native()
        call.run(kernels.move_points, point_array(points), shift, centred)
        self.points = call.take(centred, dtype)
        self.normals = _normals(call, Forest(call, self.points), self.points, k)

    def pose_of(self, transform: np.ndarray) -> Pose:
        """The pose that equals a (4, 4) transform of the original coordinates."""
        rotation, translation = transform[:3, :3], transform[:3, 3]
        return Pose(rotation, rotation @ self.centre + translation)

    def transform_of(self, pose: Pose) -> np.ndarray:
        """The inverse of `pose_of`."""
        transform = np.eye(4)
        transform[:3, :3] = pose.rotation
        transform[:3, 3] = pose.centre - pose.rotation @ self.centre
        return transform


def _normals(call: Call, forest: Forest, points: Array, k: int) -> Array:
    # A small cloud uses fewer neighbours than k, or all its points would get the same normal.
    return nearest_normals(call, forest, points, min(k, 4 + len(points) // 32))


def _centre_and_radius(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The median and the 90th percentile around it, so that stray points have no effect."""
    if not len(points):
        return np.zeros(3), 0.0
    centre = np.sort(points, axis=0)[len(points) // 2].astype(np.float64)
    distances = np.sort(np.abs(points - centre).max(axis=1))
    return centre, float(distances[len(points) * 9 // 10])


class Target(Protocol):
    """What the source is aligned to.

    If `indexed` is true, the partner of source point i is `points[partners[i]]`. Otherwise it is
    `points[i]`, which `find_partners` has filled in. The normals are arranged like the points.
    """

    indexed: bool
    points: Array

    def find_partners(self, moved: Array, bound: float) -> Array:
        """A number for the nearest point within the squared distance `bound` of each, or -1."""

    def normals(self, partners: Array) -> Array:
        """The normals, which need only be right for these partners."""


class PointTarget:
    """A `Target` that is a cloud. All its normals are computed up front."""

    indexed = True

    def __init__(self, call: Call, points: Array, source: Source, k: int) -> None:
        self.points, self._call, self._forest = points, call, Forest(call, points)
        self._normals = _normals(call, self._forest, points, k)
        # Searches are fastest with nearby queries together. A rigid motion keeps near points near,
        # so one order of the source serves every step.
        queries = Queries(source.points, Batch.of(source.points))
        self._order = self._forest.ordered(call, queries).order
        self._distances = call.empty((len(source.points),), points.dtype)

    def find_partners(self, moved: Array, bound: float) -> Array:
        indices = self._call.empty((len(moved),), np.int32)
        queries = kernels.Queries(point_array(moved), self._order, own=False)
        out = Neighbors(self._distances, indices, k=1, splits=None, listing=Listing.DISTANCES)
        self._call.run(kernels.search, self._forest.native, queries, bound, out)
        return indices

    def normals(self, partners: Array) -> Array:
        return self._normals


class MapTarget:
    """A `Target` that is a map. Only partners get normals, so the map's size does not matter."""

    indexed = False

    def __init__(self, call: Call, voxels: MapVoxels, source: Source) -> None:
        self._call, self._voxels = call, voxels
        self.points = call.empty(source.points.shape, voxels.dtype)
        self._normals = call.empty(source.points.shape, voxels.dtype)
        # The partner that each normal was computed for. Most stay the same from step to step.
        self._known = call.fill(call.empty((len(source.points),), np.int64), -1)

    def find_partners(self, moved: Array, bound: float) -> Array:
        return self._voxels.nearest(self._call, moved, bound, self.points)

    def normals(self, partners: Array) -> Array:
        self._voxels.update_normals(self._call, self.points, partners, self._known, self._normals)
        return self._normals


class Correspondences:
    """Pairs a source with a target at one pose after another, and reuses its buffers."""

    def __init__(self, call: Call, source: Source, target: Target, max_distance: float) -> None:
        points = source.points
        self._call, self._source, self._target = call, source, target
        self._bound = inclusive_bound(max_distance, points.dtype)
        self._loss_scale = min(max_distance / 3, _LARGEST_LOSS_SCALE)
        self._moved = call.empty(points.shape, points.dtype)
        runs = min(len(points) // _POINTS_IN_A_RUN + 1, _MOST_RUNS)
        self._sums = call.empty((runs, kernels.PAIR_SUMS_LENGTH), points.dtype)

    def sums(self, pose: Pose, metric: Metric) -> PairSums:
        """Move the source to `pose`, find its partners, and sum over the pairs."""
        call, source, target, motion = self._call, self._source, self._target, pose.native()
        call.run(kernels.move_points, point_array(source.points), motion, self._moved)
        indices = target.find_partners(self._moved, self._bound)
        partners = kernels.Partners(
            moved=point_array(self._moved),
            motion=motion,
            normals=source.normals,
            indices=indices,
            target=target.points,
            target_normals=None if metric == Metric.POINT else target.normals(indices),
            indexed=target.indexed,
        )
        call.run(kernels.sum_pairs, partners, metric, self._loss_scale, len(self._sums), self._sums)
        return PairSums.from_row(call.read(self._sums).sum(axis=0, dtype=np.float64))
