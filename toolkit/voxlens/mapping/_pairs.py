"""Pairing a moved source with points or a map, and summing over the pairs."""

from typing import NamedTuple

import numpy as np

from voxlens.analysis import nearest_normals
from voxlens.mapping._voxels import Voxels
from voxlens.neighbors import Forest, Queries, inclusive_bound
from voxlens.runtime import Array, Batch, Call, kernels, point_array
from voxlens.runtime.kernels import Listing, Metric, Neighbors

_SAMPLE, _RUN, _MOST_RUNS = 1024, 64, 4096


class Pose(NamedTuple):
    """How the source is turned about its centre, and where that centre goes."""

    rotation: np.ndarray
    centre: np.ndarray

    def native(self) -> kernels.Motion:
        return kernels.Motion(tuple(self.rotation.ravel().tolist()), tuple(self.centre.tolist()))


class Source:
    """Points about their centre, where float32 is fine enough even for map coordinates."""

    def __init__(self, call: Call, points: Array, dtype: np.dtype, k: int) -> None:
        seen = call.read(points)
        finite = np.isfinite(seen[:, 0]) & np.isfinite(seen[:, 1]) & np.isfinite(seen[:, 2])
        self.finite = int(np.count_nonzero(finite))
        self.centre, self.size = _middle(seen[finite.nonzero()[0][:: self.finite // _SAMPLE + 1]])
        centred = call.empty(points.shape, points.dtype)
        shift = Pose(np.eye(3), -self.centre).native()
        call.run(kernels.move_points, point_array(points), shift, centred)
        self.points = call.take(centred, dtype)
        self.normals = _normals(call, Forest(call, self.points), self.points, k)


def _normals(call: Call, forest: Forest, points: Array, k: int) -> Array:
    """In a cloud of few points, k neighbours would give all of them one normal."""
    return nearest_normals(call, forest, points, min(k, 4 + len(points) // 32))


def _middle(points: np.ndarray) -> tuple[np.ndarray, float]:
    """A centre and a radius that stray points do not sway."""
    if not len(points):
        return np.zeros(3), 0.0
    centre = np.sort(points, axis=0)[len(points) // 2].astype(np.float64)
    return centre, float(np.sort(np.abs(points - centre).max(axis=1))[len(points) * 9 // 10])


class PointTarget:
    indexed = True

    def __init__(self, call: Call, points: Array, source: Source, k: int) -> None:
        self.points, self._call, self._forest = points, call, Forest(call, points)
        self._normals = _normals(call, self._forest, points, k)
        # A rigid motion keeps near points near, so one order serves every step.
        self._order = self._forest.ordered(
            call, Queries(source.points, Batch.of(source.points))
        ).order
        self._distances = call.empty((len(source.points),), points.dtype)

    def partners(self, moved: Array, bound: float) -> Array:
        indices = self._call.empty((len(moved),), np.int32)
        queries = kernels.Queries(point_array(moved), self._order, False)
        out = Neighbors(self._distances, indices, 1, None, Listing.DISTANCES)
        self._call.run(kernels.search, self._forest.native, queries, bound, out)
        return indices

    def normals(self, partners: Array) -> Array:
        return self._normals


class MapTarget:
    """Only partners get normals, so a step costs the same however large the map is."""

    indexed = False

    def __init__(self, call: Call, voxels: Voxels, source: Source) -> None:
        self._call, self._voxels = call, voxels
        self._known = call.fill(call.empty((len(source.points),), np.int64), -1)
        self.points, self._normals = (
            call.empty(source.points.shape, voxels.dtype) for _ in range(2)
        )

    def partners(self, moved: Array, bound: float) -> Array:
        return self._voxels.nearest(self._call, moved, bound, self.points)

    def normals(self, partners: Array) -> Array:
        wanted = point_array(self.points), partners, self._known, self._normals
        self._call.run(kernels.normals_in_map, self._voxels.native, *wanted)
        return self._normals


class Pairs:
    def __init__(
        self, call: Call, source: Source, target: PointTarget | MapTarget, max_distance: float
    ) -> None:
        points = source.points
        self._call, self._source, self._target = call, source, target
        self._bound = inclusive_bound(max_distance, points.dtype)
        self._scale = min(max_distance / 3, 1e18)
        self._moved = call.empty(points.shape, points.dtype)
        runs = min(len(points) // _RUN + 1, _MOST_RUNS)
        self._sums = call.empty((runs, kernels.PAIR_SUMS), points.dtype)

    def sums(self, pose: Pose, metric: Metric) -> np.ndarray:
        """See `sum_pairs`."""
        call, source, target, motion = self._call, self._source, self._target, pose.native()
        call.run(kernels.move_points, point_array(source.points), motion, self._moved)
        indices = target.partners(self._moved, self._bound)
        partners = kernels.Partners(
            point_array(self._moved),
            motion,
            source.normals,
            indices,
            target.points,
            None if metric == Metric.POINT else target.normals(indices),
            target.indexed,
        )
        call.run(kernels.sum_pairs, partners, metric, self._scale, len(self._sums), self._sums)
        return call.read(self._sums).sum(axis=0, dtype=np.float64)
