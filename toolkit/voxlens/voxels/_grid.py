"""voxelize and its result."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from voxlens.cloud import warn_of_units
from voxlens.hashing import HashSet, Options, Store, read_only_set
from voxlens.neighbors import Forest, blend, checked_blend
from voxlens.reduce import REDUCTIONS, Grouping
from voxlens.runtime import (
    NUMPY,
    Array,
    Call,
    Device,
    coordinate_dtype,
    describe_points,
    describe_rows,
    fill_value,
    kernels,
    one_of,
    point_array,
    usable,
    whole_number,
)
from voxlens.voxels._lattice import Lattice

SELECTIONS = ("first", "nearest", "lowest", "highest")
# By dimensions and connectivity: along how many axes an adjacent voxel may be offset.
_MOST_STEPS = {2: {4: 1, 8: 2}, 3: {6: 1, 18: 2, 26: 3}}

T = TypeVar("T")


def voxelize(
    points: Any,
    voxel_size: Any,
    *,
    origin: Any = 0,
    layout: str = "linear",
    hash: str = "default",
    max_load_factor: float | None = None,
    device: Any = None,
) -> "VoxelGrid":
    """Sort points into voxels, which are numbered in order of first appearance.

    Args:
        points: (n, 3) or (n, 2), or a `PointCloud`. Non-finite points are left out.
        voxel_size: a number, or one for each axis. A point's key is
            `floor((p - origin) / voxel_size)` in the points' dtype, bit for bit as in NumPy.
        origin: the corner of voxel (0, 0, 0).
        layout: for `grid.table`, as in `HashSet`. So are `hash` and `max_load_factor`.
        device: where the grid lives.

    >>> grid = vx.voxelize([[0.2, 0, 0], [-0.4, 0, 0], [0.4, 0, 0]], 1)
    >>> len(grid), grid.inverse, grid.pool([10, 5, 20])
    (2, array([0, 1, 0], dtype=int32), array([15.,  5.]))
    """
    cloud = describe_points(points, "points")
    dtype = coordinate_dtype(cloud)
    lattice = Lattice.checked(voxel_size, origin, dtype, cloud.shape[1])
    options = Options.checked(layout, hash, max_load_factor, True)
    warn_of_units(points, lattice.size[: cloud.shape[1]])
    call = Call(device, cloud)
    return VoxelGrid(call, call.take(cloud, dtype, copy=True), lattice, options)


class VoxelGrid:
    """The voxels that some points occupy. Made by `voxelize`.

    Its arrays are of the points' kind. Each is computed when first asked for and then kept, and
    changing one does not affect what the methods compute. A method's result is of its
    argument's kind.
    """

    def __init__(self, call: Call, points: Array, lattice: Lattice, options: Options) -> None:
        self._device, self._library = call.device, call.library
        self._points, self._lattice, self._options = points, lattice, options
        self._inverse = call.empty((len(points),), np.int32)
        firsts = call.empty((len(points),), np.int32)
        outputs = self._inverse, firsts
        voxels, kept = call.run(kernels.number_voxels, point_array(points), lattice, *outputs)
        self._firsts = firsts.rows(0, voxels)
        self._dropped = len(points) - kept
        self._grouping = Grouping(self._inverse, voxels, in_order=True)
        self._cache: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self._firsts)

    def __repr__(self) -> str:
        dropped = f", {self._dropped:,} dropped" if self._dropped else ""
        return f"VoxelGrid({len(self):,} voxels of {len(self._points):,} points{dropped})"

    def __reduce__(self) -> tuple:
        raise TypeError("a VoxelGrid cannot be pickled: pickle its points, or its table")

    @property
    def device(self) -> Device:
        """Where the grid lives."""
        return self._device

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """For each axis, as rounded to the points' dtype."""
        return self._lattice.size[: self._points.shape[1]]

    @property
    def origin(self) -> tuple[float, ...]:
        """For each axis, as rounded to the points' dtype."""
        return self._lattice.origin[: self._points.shape[1]]

    @property
    def dropped(self) -> int:
        """How many points were left out for not being finite."""
        return self._dropped

    @property
    def inverse(self) -> Any:
        """(N,): each point's voxel, or -1."""
        return self._shown("inverse", lambda call: self._inverse)

    @property
    def keys(self) -> Any:
        """(V, 3) int64."""
        return self._shown("keys", self._keys)

    @property
    def counts(self) -> Any:
        """(V,): the points in each voxel."""
        return self._shown("counts", self._grouping.counts)

    @property
    def centroids(self) -> Any:
        """(V, 3): the mean of each voxel's points."""
        return self._shown("centroids", self._centroids)

    @property
    def centers(self) -> Any:
        """(V, 3): the middle of each voxel's cell."""
        return self._shown("centers", self._centers)

    @property
    def table(self) -> HashSet:
        """The `HashSet` whose row i is voxel i. It refuses changes: `clone()` it."""
        return self._kept("table", lambda: read_only_set(self._store(), self._call().library))

    def pool(self, values: Any, reduce: str = "mean") -> Any:
        """(N, ...) values of the points to (V, ...), by one of `index_reduce`'s reductions."""
        source = describe_rows(values, "values", len(self._points), "point")
        call = self._call(source)
        if one_of(reduce, "reduce", REDUCTIONS) == "first":
            return call.give(call.gather(call.take(source), self._firsts, result=True))
        return call.give(self._grouping.reduce(call, source, reduce, result=True))

    def unpool(self, values: Any, fill: Any = 0) -> Any:
        """Each point gets its voxel's value, and a dropped one gets `fill`."""
        source = describe_rows(values, "values", len(self), "voxel")
        call, fill = self._call(source), fill_value(fill, source.dtype)
        return call.give(call.gather(call.take(source), self._inverse, fill, result=True))

    def interpolate(self, values: Any, k: int = 3, power: float = 1.0) -> Any:
        """Each point gets the blend of its nearest centroids' values, as in `vx.interpolate`."""
        k, power = checked_blend(k, power)
        source = describe_rows(values, "values", len(self), "voxel")
        call = self._call(source)
        forest = self._kept("forest", lambda: Forest(call, self._centroids(call)))
        return call.give(blend(call, forest, source, self._points, k, power))

    def select(self, keep: str = "nearest") -> Any:
        """One point's index for each voxel; ties go to the first.

        `keep` is `"first"`, `"nearest"` to the centroid, or `"lowest"` or `"highest"` in z.
        """
        call, count = self._call(), len(self._points)
        if one_of(keep, "keep", SELECTIONS) == "first":
            return call.export(self._firsts)
        scores = self._scores(call, keep)
        best = self._grouping.reduce(call, scores, "max" if keep == "highest" else "min")
        positions = call.empty((count,), np.int32)
        inverse = self._inverse
        call.run(kernels.best_positions, scores, inverse, count, best, positions)
        return call.give(self._grouping.reduce(call, positions, "min", result=True))

    def locate(self, points: Any) -> Any:
        """The voxel that holds each of some other points, or -1.

        They are first rounded to the dtype of the grid's points, so that a point is found in the
        voxel that `voxelize` would have put it in.
        """
        asked = describe_points(points, "points", dims=self._points.shape[1])
        call = self._call(asked)
        taken, out = call.take(asked, self._points.dtype), call.result((len(asked),), np.int32)
        call.run(kernels.locate, self._store().view(), point_array(taken), self._lattice, out)
        return call.give(out)

    def neighbors(self, connectivity: int | None = None) -> Any:
        """(V, connectivity) adjacent voxels, or -1, with offsets in lexicographic order.

        `connectivity` is 6, 18 or by default 26; in two dimensions 4 or by default 8.
        """
        dims = self._points.shape[1]
        known = list(_MOST_STEPS[dims])
        count = known[-1] if connectivity is None else whole_number(connectivity, "connectivity")
        if count not in known:
            raise ValueError(f"connectivity is {count}; expected one of {known}")
        most = _MOST_STEPS[dims][count]
        steps = itertools.product((-1, 0, 1), repeat=dims)
        call = self._call()
        offsets = call.constant([s for s in steps if 0 < dims - s.count(0) <= most], np.int8)
        out = call.result((len(self), len(offsets)), np.int32)
        table = self._store().view()
        call.run(kernels.adjacent_voxels, table, len(self), offsets, len(offsets), out)
        return call.give(out)

    def _call(self, *arrays: Array) -> Call:
        if arrays:
            return Call.on(self._device, *arrays)
        orphaned = usable(self._device) is not self._device and self._library.home is not None
        return Call.on(self._device, library=NUMPY if orphaned else self._library)

    def _kept(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._cache:
            self._cache.setdefault(name, make())  # the first thread's, which may be in use
        return self._cache[name]

    def _shown(self, name: str, make: Callable[[Call], Array]) -> Any:
        """A copy, since kernels trust the grid's own arrays."""

        def export() -> Any:
            call = self._call()
            return call.export(make(call))

        return self._kept(f"shown {name}", export)

    def _store(self) -> Store:
        call, options = self._call(), self._options
        return self._kept("store", lambda: Store.of_distinct_keys(call, options, self._keys(call)))

    def _centroids(self, call: Call) -> Array:
        return self._kept("centroids", lambda: self._grouping.reduce(call, self._points, "mean"))

    def _keys(self, call: Call) -> Array:
        keys = call.empty((len(self), self._points.shape[1]), np.int64)
        points = point_array(self._points)
        call.run(kernels.voxel_keys, points, self._firsts, len(self), self._lattice, keys, None)
        return keys

    def _centers(self, call: Call) -> Array:
        keys = self._keys(call)
        centers = call.empty(keys.shape, self._points.dtype)
        call.run(kernels.voxel_centers, keys, self._lattice, point_array(centers))
        return centers

    def _scores(self, call: Call, keep: str) -> Array:
        points = self._points
        if keep == "nearest":
            scores = call.empty((len(points),), points.dtype)
            inputs = self._inverse, self._centroids(call)
            call.run(kernels.centroid_distances, point_array(points), *inputs, scores)
            return scores
        if points.shape[1] == 2:
            raise ValueError(f"keep is {keep!r}, but two-dimensional points have no z")
        z_offset = 2 * points.dtype.itemsize
        return call.take(points.view((len(points),), offset=z_offset, strides=(points.row_bytes,)))
