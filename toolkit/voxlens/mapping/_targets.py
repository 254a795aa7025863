"""What a source is aligned to: another scan, or a map. Each finds partners for moved points."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from voxlens.mapping._poses import Pose
from voxlens.mapping._sample import Sample, plane_of
from voxlens.mapping._scan import Scan
from voxlens.mapping._voxels import MapVoxels
from voxlens.neighbors import Forest
from voxlens.runtime import Array, kernels, point_array
from voxlens.runtime.kernels import Listing, Neighbors, Normals

# A search of the map's table goes up to this many voxels each way. Beyond, a tree is quicker.
_MOST_RINGS = 3
# Past the adjacent voxels, a tree also repays its building on a CPU, if the map has at most this
# many voxels for each source point.
_SMALL_MAP = 2
_LEAST_ON_SURFACES = 0.6


class Found(NamedTuple):
    """Partners. That of source point i is `points[indices[i]]` if `indexed`, or else `points[i]`.

    Its index is negative if it has none. The normals are arranged like the points.
    """

    indices: Array
    points: Array
    normals: Normals
    indexed: bool


class Target(Protocol):
    """The fixed side of a registration, with the buffers for one source.

    `centre`, `scale` and `plane_normal` are as for a `Scan`.
    """

    source: Scan
    centre: np.ndarray
    scale: float
    plane_normal: np.ndarray | None

    def find_partners(self, pose: Pose, moved: Array, bound: float, normals: bool) -> Found:
        """The nearest point within the squared distance `bound` of each moved source point."""

    def thinned_to(self, voxel_size: float) -> "Target":
        """The same with the source thinned to another size, and the target too if it can be."""

    def with_source(self, source: Scan) -> "Target":
        """The same target, for another source."""


class ScanTarget:
    """A `Target` that is a cloud. All its normals are there from the start."""

    def __init__(self, source: Scan, scan: Scan) -> None:
        self.source, self._scan = source, scan
        self.centre, self.scale, self.plane_normal = scan.centre, scan.scale, scan.plane_normal

    def find_partners(self, pose: Pose, moved: Array, bound: float, normals: bool) -> Found:
        scan = self._scan
        indices = _nearest(scan.forest, self.source, moved, bound)
        return Found(indices, scan.points, Normals(scan.normals, scan.shapes), indexed=True)

    def thinned_to(self, voxel_size: float) -> "ScanTarget":
        return ScanTarget(self.source.thinned_to(voxel_size), self._scan.thinned_to(voxel_size))

    def with_source(self, source: Scan) -> "ScanTarget":
        return ScanTarget(source, self._scan)


class _Region(NamedTuple):
    """The map's points within a sphere, and their tree."""

    centre: np.ndarray
    radius: float
    points: Array
    forest: Forest


class MapTarget:
    """A `Target` that is a map. Only partners get normals, so the map's size does not matter."""

    centre = np.zeros(3)

    def __init__(self, source: Scan, plane_normal: np.ndarray | None, voxels: MapVoxels) -> None:
        self.source, self.scale, self.plane_normal = source, voxels.spacing, plane_normal
        self._voxels, call, count = voxels, source.call, len(source.points)
        self._native = voxels.native
        self._points = call.empty((count, 3), voxels.dtype)
        # The partner that each normal was fitted at. Most stay the same from step to step.
        self._known = call.fill(call.empty((count,), np.int64), -1)
        self._shapes = call.fill(call.empty((count,), np.uint8), 0)
        plane = None if plane_normal is None else call.constant(plane_normal, voxels.dtype)
        vectors = call.empty((count, 3), voxels.dtype)
        self._normals = kernels.MapNormals(vectors, self._shapes, self._known, plane)
        self._region: _Region | None = None
        self._numbered_by: _Region | None = None  # None stands for the table

    def find_partners(self, pose: Pose, moved: Array, bound: float, normals: bool) -> Found:
        call, distance = self.source.call, math.sqrt(bound)
        # An inclusive bound is a last bit above the square of its distance, which is no new ring.
        rings = distance / self._voxels.voxel_size * (1 - 1e-6)
        is_small = call.device.is_cpu and len(self._voxels.table) <= _SMALL_MAP * len(moved)
        by_tree = rings > (1 if is_small else _MOST_RINGS)
        region = self._region_around(pose.centre, distance) if by_tree else None
        if region is None:
            ids, queries = call.empty((len(moved),), np.int64), point_array(moved)
            found = self._points, ids, None
            call.run(kernels.nearest_in_map, self._native, queries, bound, math.ceil(rings), *found)
        else:
            rows = _nearest(region.forest, self.source, moved, bound)
            call.copy_rows(self._points, None, region.points, rows)
            ids = call.take(rows, np.int64)
        if normals:
            if region is not self._numbered_by:
                call.fill(self._known, -1)
                self._numbered_by = region
            partners = point_array(self._points)
            call.run(kernels.normals_in_map, self._native, partners, ids, self._normals)
        fitted = Normals(self._normals.vectors, self._normals.shapes)
        return Found(ids, self._points, fitted, indexed=False)

    def is_sparse(self, fitness: float) -> bool:
        """Whether many of the last search's partners had too few others within a voxel's side."""
        pairs = round(fitness * self.source.finite_points)
        return len(self.source.call.positions(self._shapes)) < _LEAST_ON_SURFACES * pairs

    def _region_around(self, centre: np.ndarray, distance: float) -> _Region:
        """A region with every point within `distance` of the source, as it is around `centre`."""
        call, region = self.source.call, self._region
        needed = self.source.extent + distance
        if region is None or math.dist(centre, region.centre) + needed > region.radius:
            radius = needed + 2 * distance  # so that it serves the next steps too
            points = self._voxels.points_around(call, centre, radius)
            self._region = region = _Region(centre, radius, points, Forest(call, points))
        return region

    def thinned_to(self, voxel_size: float) -> "MapTarget":
        return self.with_source(self.source.thinned_to(voxel_size))

    def with_source(self, source: Scan) -> "MapTarget":
        return MapTarget(source, self.plane_normal, self._voxels)


def matched_to_map(source: Scan, voxels: MapVoxels) -> tuple[Scan, np.ndarray | None]:
    """The source as a 2-D scan and the normal of the map's plane; or else the source and None."""
    if (source.is_2d or source.is_curves) and (ours := source.own_plane()) is not None:
        sample = Sample(source.call, voxels.points(source.call), all_finite=True)
        if (theirs := plane_of(sample.points)) is not None:
            return source.in_plane(ours), theirs
    return source, None


def _nearest(forest: Forest, source: Scan, moved: Array, bound: float) -> Array:
    # A rigid motion keeps near points near, so one order of the source serves every step.
    call = source.call
    queries = kernels.Queries(point_array(moved), source.order, own=False)
    distances, indices = call.empty((len(moved),), moved.dtype), call.empty((len(moved),), np.int32)
    out = Neighbors(distances, indices, k=1, splits=None, listing=Listing.DISTANCES)
    call.run(kernels.search, forest.native, queries, bound, out)
    return indices
