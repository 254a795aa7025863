"""The largest planes of a cloud: RANSAC on a sample, and then least squares on all the points."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Role, Roles, check_units, z_scale
from voxlens.neighbors import spatial_order, z_scaled
from voxlens.runtime import (
    Array,
    Call,
    checked_seed,
    coordinate_dtype,
    describe_points,
    kernels,
    opaque_to_pytorch,
    point_array,
    positive_number,
    whole_number,
)

MOST_PLANES = 10_000
_SAMPLE, _PROPOSALS = 4096, 1024
_SHORTLISTS = 64, 24, 8  # of the best proposals, which are refitted to the sample in each round
_MOST_FITS = 200  # of the winner, to all the points
_EXTRAPOLATED_FITS, _LARGEST_RATIO = 8, 0.85
# The kernel sums runs of consecutive points, and NumPy adds up the runs in float64.
_POINTS_IN_A_RUN, _MOST_RUNS = 4096, 1024
_COVARIANCE = np.array([[3, 6, 7], [6, 4, 8], [7, 8, 5]])  # where its entries are among the moments


@opaque_to_pytorch
def planes(
    points: Any, tolerance: float, count: int = 1, *, seed: int = 0, device: Any = None
) -> tuple[Any, Any]:
    """Find the planes that hold the most points, one after another.

    Each takes the points within `tolerance` of it that no earlier one took, and is their
    least-squares fit. A plane has no edges: a table also takes a strip of each wall at its height.

    Args:
        points: (n, 3), or a `PointCloud`. Non-finite points take no part.
        tolerance: a positive number.
        count: how many planes, from 1 to 10,000.
        seed: for the samples that are drawn. The same seed gives the same bits on every run.

    Returns:
        `(planes, labels)`. `planes` is (count, 4) float64, largest first. A row is (a, b, c, d),
        with ax + by + cz + d = 0 and a unit normal that has c >= 0. It is NaN if no three points
        were left to span a plane. `labels` is (n,) int32: each point's row, or -1.

    >>> vx.planes([[0, 0, 2], [1, 0, 2], [0, 1, 2], [1, 1, 2], [0.3, 0.6, 9]], 0.1)
    (array([[ 0.,  0.,  1., -2.]]), array([ 0,  0,  0,  0, -1], dtype=int32))
    """
    tolerance = positive_number(tolerance, "tolerance")
    count = whole_number(count, "count", 1, MOST_PLANES)
    rng = np.random.default_rng(checked_seed(seed))
    cloud = describe_points(points, "points", dims=3)
    check_units(points)
    call = Call(device, cloud)
    taken = z_scaled(call, call.take(cloud, coordinate_dtype(cloud)), z_scale(points))

    found = np.full((count, 4), np.nan)
    members: list[Array] = []
    rest = Roles(call, None, taken).rows(Role.FINITE)
    while len(members) < count and (plane := _largest(call, taken, rest, tolerance, rng)):
        found[len(members)] = plane.coefficients
        members.append(call.gather(rest, call.positions(plane.flags)))
        if len(members) < count:
            rest = call.gather(rest, call.positions(plane.flags, False))

    order = np.argsort([-len(rows) for rows in members], kind="stable").astype(int)
    found[: len(order)] = found[order]
    labels = call.fill(call.result((len(taken),), np.int32), -1)
    for label, number in enumerate(order):
        call.copy_rows(labels, members[number], None, None, call.constant(label, np.int32))
    found[:, 2] *= z_scale(points)
    found /= np.linalg.norm(found[:, :3], axis=1, keepdims=True)
    return call.export_float64(found), call.give(labels)


class _Plane(NamedTuple):
    coefficients: np.ndarray
    flags: Array  # for each of the rows that it was sought among


class _Points:
    """Some rows of a cloud less an origin, laid out for the kernels. Planes are (m, 4) in NumPy."""

    def __init__(
        self, call: Call, points: Array, rows: Array, origin: np.ndarray, tolerance: float
    ) -> None:
        self._call, self._count, self._tolerance = call, len(rows), tolerance
        self._runs = min(math.ceil(len(rows) / _POINTS_IN_A_RUN), _MOST_RUNS)
        self.values = call.empty((3, len(rows) + -len(rows) % kernels.COLUMN_PADDING), points.dtype)
        self._columns = kernels.Columns(self.values, self.values.shape[1])
        start = call.constant(origin, points.dtype)
        call.run(
            kernels.points_to_columns, point_array(points), rows, len(rows), start, self._columns
        )

    def _native(self, planes: np.ndarray) -> kernels.Planes:
        coefficients = self._call.constant(planes, self.values.dtype)
        return kernels.Planes(coefficients, len(planes), self._tolerance)

    def counts(self, planes: np.ndarray) -> np.ndarray:
        counts = self._call.empty((len(planes), self._runs), np.int32)
        native = self._native(planes)
        self._call.run(kernels.count_near_planes, self._columns, native, self._runs, counts)
        return self._call.read(counts).sum(axis=1)

    def best(self, planes: np.ndarray, count: int) -> np.ndarray:
        return planes[np.argsort(-self.counts(planes), kind="stable")[:count]]

    def flags(self, planes: np.ndarray) -> Array:
        flags = self._call.empty((self._count,), bool)
        native = self._native(planes)
        self._call.run(kernels.flag_near_plane, self._columns, self._count, native, flags)
        return flags

    def refitted(self, planes: np.ndarray) -> np.ndarray:
        """Fit each plane to the points that are near it."""
        call, runs = self._call, self._runs
        sums = call.empty((len(planes), runs, kernels.PLANE_SUMS_LENGTH), self.values.dtype)
        call.run(kernels.sum_near_planes, self._columns, self._native(planes), runs, sums)
        return _fitted(np.einsum("prs->ps", call.read(sums), dtype=np.float64), planes)

    def settled(self, plane: np.ndarray) -> np.ndarray:
        """Refit one plane until it is the fit to the very points that are near it.

        On a cambered road each step is a fixed share of the last. Aitken's method sums that series.
        """
        last_step = None
        for fits in range(_MOST_FITS):
            step = (fitted := self.refitted(plane)) - plane
            if not step.any():
                break
            plane = fitted
            if last_step is not None and fits < _EXTRAPOLATED_FITS:
                ratio = np.clip((step * last_step).sum() / (last_step**2).sum(), 0, _LARGEST_RATIO)
                plane = plane + step * ratio / (1 - ratio)
                plane /= np.linalg.norm(plane[0, :3])
            last_step = step if last_step is None else None
        return plane


def _largest(
    call: Call, points: Array, rows: Array, tolerance: float, rng: "np.random.Generator"
) -> _Plane | None:
    if len(rows) < 3:
        return None
    drawn = np.arange(len(rows)) if len(rows) <= _SAMPLE else rng.integers(len(rows), size=_SAMPLE)
    sampled = call.gather(rows, call.constant(drawn, np.int32))
    sample = _in_spatial_order(call, call.gather(points, sampled))
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    proposals = _proposals(sample - origin, rng)
    if not len(proposals):
        return None
    few = _Points(call, points, sampled, origin, tolerance)
    shortlist = proposals
    for count in _SHORTLISTS:
        shortlist = few.refitted(few.best(shortlist, count))
    every = _Points(call, points, rows, origin, tolerance)
    best = every.settled(every.best(shortlist, 1))
    normal, offset = best[0, :3], best[0, 3]
    return _Plane(np.append(normal, offset - normal @ origin) + 0, every.flags(best))


def _in_spatial_order(call: Call, points: Array) -> np.ndarray:
    order = spatial_order(call, point_array(points), crowd=8)
    return call.read(points)[call.read(order)].astype(np.float64)


def _proposals(sample: np.ndarray, rng: "np.random.Generator") -> np.ndarray:
    """Planes through three points, which are near each other on every scale up to the cloud's.

    Three points from anywhere would seldom all lie on a small plane. Near ones fix a large plane
    poorly. The sample is in spatial order, so points that are near in it are near in space.
    """
    first = rng.integers(len(sample), size=_PROPOSALS)
    spans = np.exp(rng.uniform(np.log(min(8, len(sample))), np.log(len(sample)), _PROPOSALS))
    steps = (rng.uniform(-1, 1, (2, _PROPOSALS)) * spans).astype(int)
    corner, (second, third) = sample[first], sample[(first + steps) % len(sample)]
    with np.errstate(all="ignore"):
        normals = np.cross(second - corner, third - corner)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        planes = _through(corner, normals)
    return planes[np.isfinite(planes).all(axis=1)]


def _fitted(totals: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """The least-squares plane for each row of `PlaneSums`. With too few points, it is unchanged."""
    fits = (totals[:, 0] >= 3) & np.isfinite(totals).all(axis=1)
    if not fits.all():
        fitted = planes.copy()
        fitted[fits] = _fitted(totals[fits], planes[fits])
        return fitted
    means = totals[:, 1:] / totals[:, :1]
    centres = means[:, :3]
    covariances = means[:, _COVARIANCE] - centres[:, :, None] * centres[:, None]
    return _through(centres, np.linalg.eigh(covariances)[1][:, :, 0])


def _through(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    normals = np.where(normals[:, 2:] < 0, -normals, normals)
    return np.concatenate([normals, -(normals * points).sum(axis=1, keepdims=True)], axis=1)
