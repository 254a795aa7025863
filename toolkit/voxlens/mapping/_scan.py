"""A cloud that is ready to be registered: thinned, centred, and with its surfaces fitted."""

import copy
import math
from functools import cached_property

import numpy as np

from voxlens.analysis import Neighborhoods, nearest_shapes
from voxlens.cloud import Roles
from voxlens.mapping._poses import Pose
from voxlens.mapping._sample import Sample, centre_and_radius, plane_of
from voxlens.neighbors import Forest, spatial_order
from voxlens.runtime import Array, Call, coordinate_dtype, kernels, point_array
from voxlens.voxels import centroids_of

# The neighbours for a normal. A raw sweep needs more, to reach the next ring of the lidar. A 2-D
# scan needs half as many, as they lie along a line.
NEIGHBORS_IF_THINNED, _NEIGHBORS = 16, 32
# Where points are this many times further apart than is usual, their neighbours are on other
# surfaces, and together they have the shape of the scan pattern.
_SPARSEST = 1.6
_FEW_POINTS = 2000
_THINNEST_SURFACE = 0.25  # the ratio of the two greater eigenvalues; a line's is less


class Scan:
    """A cloud with its centre subtracted, so that float32 is precise even for map coordinates.

    Attributes:
        given: the points before they were thinned and centred.
        points: (n, 3), relative to `centre`.
        centre: in the original coordinates.
        radius: half the side of a cube around the centre that holds nine tenths of the points.
        finite_points: how many of the points take part.
        voxel_size: by which it was thinned, if it was.
        plane_normal: of its plane if it is treated as a 2-D scan, and otherwise None.
        normals: NaN where the neighbours span no plane.
        shapes: 0 for each normal that belongs to the scan pattern, and not to a surface.
        scale: the usual distance between its points, and at least `voxel_size`.
        is_curves: whether most neighbourhoods are lines.
    """

    def __init__(
        self,
        call: Call,
        points: Array,
        dtype: np.dtype,
        voxel_size: float | None,
        neighbors: int = NEIGHBORS_IF_THINNED,
    ) -> None:
        """Take points that are on the device, and thinned already if there is a `voxel_size`."""
        self.call, self.voxel_size, self.is_2d = call, voxel_size, points.shape[1] == 2
        self._sample = Sample(call, points, all_finite=voxel_size is not None)
        self.finite_points = self._sample.of
        self.centre, self.radius = centre_and_radius(self._sample.points)
        self.given, self.points = points, self._centred(points, dtype)
        self._neighbors = neighbors
        self.plane_normal: np.ndarray | None = None
        self._fit_surfaces()

    @classmethod
    def of(cls, call: Call, cloud: Array, dtype: np.dtype, voxel_size: float | None) -> "Scan":
        """Take a user's points, and thin them to their centroids if there is a `voxel_size`."""
        given = call.take(cloud, coordinate_dtype(cloud))
        points = given if voxel_size is None else centroids_of(call, given, voxel_size)
        scan = cls(call, points, dtype, voxel_size)
        scan.given = given
        return scan

    def _centred(self, points: Array, dtype: np.dtype) -> Array:
        return self.call.take(Pose(np.eye(3), -self.centre).moved(self.call, points), dtype)

    def _fit_surfaces(self) -> None:
        call, points, planar = self.call, self.points, self.plane_normal is not None
        k = _NEIGHBORS if self.voxel_size is None else self._neighbors
        # A small cloud uses fewer neighbours, or all its points would get the same normal.
        k = min(k // 2 if planar else k, 4 + len(points) // 32)
        self.forest = Forest(call, points)
        plane_normal = call.constant(self.plane_normal, points.dtype) if planar else None
        self.normals, eigenvalues = nearest_shapes(call, self.neighborhoods, k, plane_normal)

        greatest, middle = self._sampled(eigenvalues)
        self.is_curves = bool(np.mean(middle < _THINNEST_SURFACE * greatest) > 0.5)
        # k points at a spacing s have a variance of k² s² / 12 on a line, and k s² / 2π on a disc.
        per_squared_spacing = k * k / 12 if planar else k / (2 * math.pi)
        spacings = np.sort(np.sqrt((middle if planar else greatest + middle) / per_squared_spacing))
        self.scale = max(float(spacings[len(spacings) // 2]), self.voxel_size or 0)
        # Until it is thinned, a scan's near parts have nearly all of its points.
        usual = self.scale if self.voxel_size else float(spacings[len(spacings) * 9 // 10])
        widest = math.inf if planar else _SPARSEST * usual * _SPARSEST * usual * per_squared_spacing
        self.shapes = call.empty((len(points),), np.uint8)
        call.run(kernels.classify_shapes, eigenvalues, len(points), planar, widest, self.shapes)

    def _sampled(self, eigenvalues: Array) -> np.ndarray:
        """The two greater eigenvalues of some points, other than copies; or one pair of zeros."""
        values = self._sample.rows_of(eigenvalues)[:, :2].astype(float)
        values = values[values[:, 0] > 0]
        return values.T if len(values) else np.zeros((2, 1))

    @property
    def neighborhoods(self) -> Neighborhoods:
        return Neighborhoods(self.forest.native, point_array(self.points))

    @cached_property
    def extent(self) -> float:
        """No point is further than this from the centre."""
        roles = Roles(self.call, None, self.points)
        if roles.box is None or roles.z_range is None:
            return 0.0
        xmin, ymin, xmax, ymax = roles.box
        return math.hypot(*np.abs([(xmin, xmax), (ymin, ymax), roles.z_range]).max(axis=1))

    @property
    def share_on_surfaces(self) -> float:
        return len(self.call.positions(self.shapes)) / max(self.finite_points, 1)

    @cached_property
    def order(self) -> Array:
        """The rows along a space-filling curve. Searches are fastest with near queries together."""
        return spatial_order(self.call, point_array(self.points))

    def own_plane(self) -> np.ndarray | None:
        """The normal of the plane that holds it, if it is flat."""
        return np.array([0.0, 0, 1]) if self.is_2d else plane_of(self._sample.points)

    def in_plane(self, plane_normal: np.ndarray) -> "Scan":
        """This as a 2-D scan, whose normals are those of its curves."""
        scan = self._with_points(self.points)
        scan.plane_normal = plane_normal
        scan._fit_surfaces()
        return scan

    def thinned_to(self, voxel_size: float) -> "Scan":
        """The given points thinned to another size, about the same centre."""
        centroids = centroids_of(self.call, self.given, voxel_size)
        scan = self._with_points(self._centred(centroids, self.points.dtype))
        scan.voxel_size, scan.finite_points = voxel_size, len(scan.points)
        scan._sample = Sample(self.call, centroids, all_finite=True)
        scan._fit_surfaces()
        return scan

    def sampled(self, count: int, dtype: np.dtype | None = None) -> "Scan":
        """At most so many points of a thinned scan, with the normals that they have here.

        It has no forest, and so can be no target.
        """
        call, count = self.call, min(count, len(self.points))
        rows = call.constant(np.arange(count) * len(self.points) // max(count, 1), np.int32)
        scan = self._with_points(call.take(call.gather(self.points, rows), dtype))
        scan.normals = call.take(call.gather(self.normals, rows), dtype)
        scan.shapes, scan.finite_points = call.gather(self.shapes, rows), count
        vars(scan).pop("forest", None)
        return scan

    def _with_points(self, points: Array) -> "Scan":
        scan = copy.copy(self)
        scan.points = points
        for cached in "order", "extent":
            vars(scan).pop(cached, None)
        return scan


def is_thinned_too_far(kept: int, given: int) -> bool:
    """Whether thinning lost the shape of narrow places, which the given points do show."""
    return kept < min(_FEW_POINTS, given / 8)


def matched_in_kind(source: Scan, target: Scan) -> tuple[Scan, Scan]:
    """Both as 2-D scans if they are flat and one is made of curves, and otherwise as they are."""
    if any(scan.is_2d or scan.is_curves for scan in (source, target)):
        ours, theirs = source.own_plane(), target.own_plane()
        if ours is not None and theirs is not None:
            return source.in_plane(ours), target.in_plane(theirs)
    return source, target
