"""`voxelize`, and the `VoxelGrid` that it returns."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from voxlens.cloud import Frame, up_axis
from voxlens.hashing import BlockTable, HashSet, Options, check_key_columns
from voxlens.neighbors import Forest, Queries, blend, checked_blend, scaled, z_scaled
from voxlens.reduce import Grouping, checked_reduction
from voxlens.runtime import (
    NUMPY,
    Array,
    Batch,
    Call,
    Device,
    call_for_pickle,
    checked_seed,
    coordinate_dtype,
    describe_points,
    describe_rows,
    describe_splits,
    fill_value,
    kernels,
    one_of,
    opaque_to_pytorch,
    point_array,
)
from voxlens.runtime.kernels import KeyArray
from voxlens.voxels._lattice import Lattice
from voxlens.voxels._neighbor_maps import neighbor_map
from voxlens.voxels._offsets import checked_offsets
from voxlens.voxels._summary import grid_card

SELECTIONS = ("first", "nearest", "lowest", "highest")
_PICKLE_VERSION = 2

T = TypeVar("T")


@opaque_to_pytorch
def voxelize(
    points: Any,
    voxel_size: Any,
    *,
    splits: Any = None,
    origin: Any = 0,
    layout: str = "linear",
    hash: str = "default",
    max_load_factor: float | None = None,
    device: Any = None,
) -> "VoxelGrid":
    """Sort points into voxels, which are numbered in order of first appearance.

    Args:
        voxel_size: a number, or one for each axis. A point's key is
            `floor((p - origin) / voxel_size)` in the points' dtype, bit for bit as in NumPy. One
            number makes cubes, even where [a cloud's z has another unit](coordinates.md#units).
        splits: makes the points a batch, in which no voxel joins two clouds.
        origin: the corner of voxel (0, 0, 0): a number, or one for each axis.
        layout: for `grid.table`, as in `HashSet`. So are `hash` and `max_load_factor`.
        device: where the grid lives.

    Returns:
        a `VoxelGrid`.

    Raises:
        ValueError: a key is beyond int64; `hash="spatial"` is given a batch of 3-D points; or a
            cloud in degrees is given one size for all axes.

    >>> grid = vx.voxelize([[0.2, 0, 0], [-0.4, 0, 0], [0.4, 0, 0]], 1)
    >>> len(grid), grid.inverse, grid.pool([10, 5, 20])
    (2, array([0, 1, 0], dtype=int32), array([15.,  5.]))
    """
    cloud = describe_points(points, "points")
    dtype = coordinate_dtype(cloud)
    lattice = Lattice.for_cloud(points, voxel_size, origin, dtype, cloud.shape[1])
    options = Options.checked(layout, hash, max_load_factor, auto_rehash=True)
    given = describe_splits(splits)
    call = Call(device, cloud, given)
    batch = Batch.checked(call, given, cloud, keep=True)
    taken, factors = call.take(cloud, dtype, copy=True), lattice.axis_factors(points)
    return VoxelGrid(
        call, taken, batch, lattice, options, Frame.of(points), factors, up_axis(points)
    )


def centroids_of(call: Call, points: Array, voxel_size: float) -> Array:
    """The centroid of each voxel. The points are on the device, and so is the result."""
    lattice = Lattice.checked(voxel_size, 0, points.dtype, points.shape[1])
    numbers = lattice.number_voxels(call, point_array(points))
    grouping = Grouping(numbers.inverse, len(numbers.firsts), in_order=True)
    return grouping.reduce(call, points, "mean")


def firsts_of(call: Call, points: Array, voxel_size: float) -> Array:
    """Likewise, the row of each voxel's first point."""
    lattice = Lattice.checked(voxel_size, 0, points.dtype, points.shape[1])
    return lattice.number_voxels(call, point_array(points)).firsts


def placing_of(grid: "VoxelGrid") -> tuple[Frame, str]:
    """The CRS of the cloud that a grid was made of, and the axis that is up in its pictures."""
    return grid._frame, grid._up


def centroid_distances(
    call: Call, points: Array, voxels: Array, centroids: Array, axis_factors: tuple[float, ...]
) -> Array:
    """Each point's squared distance to its voxel's centroid, which `keep="nearest"` minimises."""
    points, centroids = (scaled(call, each, axis_factors) for each in (points, centroids))
    distances = call.empty((len(points),), points.dtype)
    call.run(kernels.centroid_distances, point_array(points), voxels, centroids, distances)
    return distances


@opaque_to_pytorch
class VoxelGrid:
    """The V voxels that n points occupy. Made by `voxelize`.

    Its arrays are of the points' kind, and those of three columns have two for 2-D points. Each is
    computed when first asked for and then kept, and changing one does not affect what the methods
    compute. A method's result is of its argument's kind. `len(grid)` is V. A grid pickles.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(
        self,
        call: Call,
        points: Array,
        batch: Batch,
        lattice: Lattice,
        options: Options,
        frame: Frame,
        axis_factors: tuple[float, ...],
        up: str = "z",
    ) -> None:
        if batch.starts is not None:
            check_key_columns(points.shape[1] + 1, options.hash, "splits adds a column to the keys")
        self._batch, self._frame, self._axis_factors = batch, frame, axis_factors
        self._device, self._library, self._up = call.device, call.library, up
        self._points, self._lattice, self._options = points, lattice, options
        of_tensors = call.library.name == "torch" and call.library.home is call.device
        allocate = call.result if of_tensors else call.empty
        self._inverse = allocate((len(points),), np.int32)
        numbers = lattice.number_voxels(call, point_array(points, batch), self._inverse)
        self._firsts, voxels = numbers.firsts, len(numbers.firsts)
        self._dropped = len(points) - numbers.finite_points
        self._grouping = Grouping(self._inverse, voxels, in_order=True)
        self._cache: dict[str, Any] = {}
        # For voxlens.torch, whose compiler can read plain attributes but call no method.
        seen = call.library if of_tensors else NUMPY
        inverse = seen.wrap(self._inverse) if seen.can_view(self._inverse) else None
        self._operands = inverse, voxels, self._dropped > 0, call.device.name

    def __len__(self) -> int:
        return len(self._firsts)

    def __repr__(self) -> str:
        dropped = f", {self._dropped:,} dropped" if self._dropped else ""
        return f"VoxelGrid({len(self):,} voxels of {len(self._points):,} points{dropped})"

    def _repr_html_(self) -> str:
        call = Call.on(self._device)
        points, firsts = call.read(self._points), call.read(self._firsts)
        splits = call.read(self._voxel_splits(call))
        return grid_card(points, firsts, splits, self._lattice, self._frame, self._up)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "points": Call.on(self._device).read(self._points),
            "splits": self._batch.stored(),
            "lattice": tuple(self._lattice),
            "frame": tuple(self._frame),
            "axis_factors": self._axis_factors,
            "up": self._up,
            "options": tuple(self._options),
            "device": self._device.name,
            "array_type": self._library.name,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        call = call_for_pickle(state, "grid", _PICKLE_VERSION)
        points = call.take(describe_points(state["points"], "points"), copy=True)
        batch = Batch.checked(call, describe_splits(state["splits"]), points, keep=True)
        lattice, options = Lattice(*state["lattice"]), Options.checked(*state["options"])
        # Version 1 knew no CRS.
        frame, factors = Frame(*state.get("frame", ())), state.get("axis_factors", (1.0, 1.0, 1.0))
        up = state.get("up", "z")
        VoxelGrid.__init__(self, call, points, batch, lattice, options, frame, factors, up)

    @property
    def device(self) -> Device:
        """Where the grid lives."""
        return self._device

    @property
    def voxel_size(self) -> tuple[float, ...]:
        """For each axis, in its own unit, as rounded to the points' dtype."""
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
        """(n,) int32: each point's voxel, or -1."""
        return self._exported("inverse", lambda call: self._inverse)

    @property
    def keys(self) -> Any:
        """(V, 3) int64: each voxel's place in the lattice."""
        return self._exported("keys", self._keys)

    @property
    def counts(self) -> Any:
        """(V,) int32: the points in each voxel."""
        return self._exported("counts", self._grouping.counts)

    @property
    def splits(self) -> Any:
        """(B + 1,) int64: cloud b has voxels `splits[b]:splits[b + 1]`."""
        return self._exported("splits", self._voxel_splits)

    @property
    def members(self) -> tuple[Any, Any]:
        """`(order, splits)`: voxel v has the points `order[splits[v]:splits[v + 1]]`, ascending.

        >>> vx.voxelize([[0.2, 0, 0], [-0.4, 0, 0], [0.4, 0, 0]], 1).members
        (array([0, 2, 1], dtype=int32), array([0, 2, 3]))
        """

        def export() -> tuple[Any, Any]:
            call = self._call()
            order, starts = self._grouping.members(call)
            kept = order.rows(0, len(order) - self._dropped)
            return call.export(kept), call.export(call.take(starts, np.int64))

        return self._cached("members", export)

    @property
    def centroids(self) -> Any:
        """(V, 3): the mean of each voxel's points."""
        return self._exported("centroids", self._centroids)

    @property
    def centers(self) -> Any:
        """(V, 3): the middle of each voxel's cell."""
        return self._exported("centers", self._centers)

    @property
    def table(self) -> HashSet:
        """The `HashSet` whose row i is voxel i. It refuses changes: `clone()` it.

        In a batch, a key's first column is the number of its cloud.
        """
        return self._cached("table", lambda: self._key_table().key_set(self._call(), copy=False))

    def pool(self, values: Any, reduce: str = "mean") -> Any:
        """Reduce the values of each voxel's points.

        Args:
            values: (n, ...), a row for each point.
            reduce: as in `index_reduce`.

        Returns:
            (V, ...), in the dtype that `index_reduce` gives.
        """
        source = describe_rows(values, "values", len(self._points), "point")
        call = self._call(source)
        if checked_reduction(reduce) == "first":
            return call.give(call.gather(call.take(source), self._firsts, result=True), source)
        return call.give(self._grouping.reduce(call, source, reduce, result=True), source)

    def unpool(self, values: Any, fill: Any = 0) -> Any:
        """Give each point its voxel's value.

        Args:
            values: (V, ...), a row for each voxel.
            fill: for dropped points. The dtype of `values` must hold it.

        Returns:
            (n, ...), in the dtype of `values`.
        """
        source = describe_rows(values, "values", len(self), "voxel")
        call, fill = self._call(source), fill_value(fill, source.dtype)
        return call.give(call.gather(call.take(source), self._inverse, fill, result=True), source)

    def interpolate(self, values: Any, k: int = 3, power: float = 1.0) -> Any:
        """Give each point the blend of its nearest centroids' values.

        Args:
            values: (V, ...), a row for each voxel.
            k: as in `vx.interpolate`. So is `power`.

        Returns:
            (n, ...), in the dtype that `vx.interpolate` gives.
        """
        k, power = checked_blend(k, power)
        source = describe_rows(values, "values", len(self), "voxel")
        call = self._call(source)
        forest = self._cached("forest", self._forest)
        queries = Queries(scaled(call, self._points, self._axis_factors), self._batch)
        return call.give(blend(call, forest, source, queries, k, power), source)

    def select(self, keep: str = "nearest", seed: int = 0) -> Any:
        """Choose one point of each voxel. Ties go to the first.

        Args:
            keep: `"first"`, `"nearest"` to the centroid, `"lowest"` or `"highest"` in z, or
                uniformly `"random"`.
            seed: for `"random"`, which then chooses alike on every device. 0 to 2^64 - 1.

        Returns:
            (V,) int32 indices of points.

        Raises:
            ValueError: `keep` needs a z, and the points are 2-D.
        """
        call, seed = self._call(), checked_seed(seed)
        if one_of(keep, "keep", (*SELECTIONS, "random")) == "first":
            return call.export(self._firsts)
        best = "argmax" if keep == "highest" else "argmin"
        return call.give(
            self._grouping.reduce(call, self._scores(call, keep, seed), best, result=True)
        )

    def locate(self, points: Any, *, splits: Any = None) -> Any:
        """Find the voxels that hold some other points.

        They are first rounded to the dtype of the grid's points, so that a point is found in the
        voxel that `voxelize` would have put it in.

        Returns:
            (m,) int32: each one's voxel, or -1.

        Raises:
            ValueError: the grid is a batch, and `splits` is missing or has another number of
                clouds; or the points have another CRS than the grid's.
        """
        asked, given = (
            describe_points(points, "points", dims=self._points.shape[1]),
            describe_splits(splits),
        )
        call = Call.on(self._device, asked, given)
        batch = self._batch.for_queries(call, given, asked, "splits")
        to_our_z = self._frame.z_scale_of(points, ("the grid", "points")) / self._frame.z_scale
        taken = z_scaled(call, call.take(asked, self._points.dtype), to_our_z)
        out = call.result((len(asked),), np.int32)
        keyed = point_array(taken, None if self._batch.starts is None else batch)
        call.run(kernels.locate, self._key_table().view(), keyed, self._lattice, out)
        return call.give(out)

    def neighbors(self, connectivity: int | None = None, *, offsets: Any = None) -> Any:
        """Find the voxels at K offsets from each voxel.

        Args:
            connectivity: the adjacent voxels, with offsets in lexicographic order: 6, 18 or by
                default 26; in two dimensions 4 or by default 8.
            offsets: instead, any (K, 3) integers, as for a sparse convolution's kernel map.

        Returns:
            (V, K) int32, with -1 where there is none.

        Raises:
            ValueError: both arguments are given.

        >>> vx.voxelize([[0, 0, 0], [2, 0, 0]], 1).neighbors(offsets=[[0, 0, 0], [2, 0, 0]])
        array([[ 0,  1],
               [ 1, -1]], dtype=int32)
        """
        steps = checked_offsets(connectivity, offsets, self._points.shape[1])
        if self._batch.starts is not None:
            steps = np.pad(steps, [(0, 0), (1, 0)])  # no offset leads to another cloud
        call, dims = self._call(), self._points.shape[1]
        out = call.result((len(self), len(steps)), np.int32)
        keys, offsets = self._keys(call, self._batch), call.constant(steps)
        arrays = (
            KeyArray(keys, len(keys), keys.columns),
            KeyArray(offsets, len(steps), keys.columns),
        )
        reach = max(int(steps.max(initial=0)), -int(steps.min(initial=0)))
        call.run(kernels.adjacent_voxels, *arrays, dims, reach, neighbor_map(out))
        return call.give(out)

    def _call(self, *arrays: Array) -> Call:
        return Call.for_method(self._device, self._library, *arrays)

    def _cached(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._cache:
            # If threads race, the first result stays, since its thread may be using it already.
            self._cache.setdefault(name, make())
        return self._cache[name]

    def _exported(self, name: str, make: Callable[[Call], Array]) -> Any:
        """A cached copy for users. Kernels trust the grid's own arrays, so users never get them."""

        def export() -> Any:
            call = self._call()
            return call.export(make(call))

        return self._cached(f"exported {name}", export)

    def _key_table(self) -> BlockTable:
        def build() -> BlockTable:
            call = self._call()
            return BlockTable.of_distinct_keys(call, self._keys(call, self._batch), self._options)

        return self._cached("key table", build)

    def _voxel_splits(self, call: Call) -> Array:
        starts = call.empty((self._batch.clouds + 1,), np.int64)
        call.run(kernels.select_splits, self._batch, self._firsts, len(self), starts)
        return starts

    def _forest(self) -> Forest:
        call, batch = self._call(), None
        if self._batch.starts is not None:
            longest = min(self._batch.longest, len(self))
            batch = Batch(self._voxel_splits(call), self._batch.clouds, len(self), longest)
        return Forest(call, scaled(call, self._centroids(call), self._axis_factors), batch)

    def _centroids(self, call: Call) -> Array:
        return self._cached("centroids", lambda: self._grouping.reduce(call, self._points, "mean"))

    def _keys(self, call: Call, batch: Batch | None = None) -> Array:
        """The voxels' keys. With a `batch`, each begins with the number of its cloud."""
        return self._lattice.keys_of(call, point_array(self._points, batch), self._firsts)

    def _centers(self, call: Call) -> Array:
        keys = self._keys(call)
        centers = call.empty(keys.shape, self._points.dtype)
        call.run(kernels.voxel_centers, keys, self._lattice, point_array(centers))
        return centers

    def _scores(self, call: Call, keep: str, seed: int) -> Array:
        """The number by which `select` compares each point with the others in its voxel."""
        points = self._points
        if keep == "random":
            scores = call.empty((len(points),), np.int32)
            call.run(kernels.random_ranks, self._batch, seed, scores)
            return scores
        if keep == "nearest":
            centroids = self._centroids(call)
            return centroid_distances(call, points, self._inverse, centroids, self._axis_factors)
        if points.shape[1] == 2:
            raise ValueError(f"keep is {keep!r}, but two-dimensional points have no z")
        z_offset = 2 * points.dtype.itemsize
        return call.take(points.view((len(points),), offset=z_offset, strides=(points.row_bytes,)))
