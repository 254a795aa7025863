"""Cell sizes and origins, and the keys that they give points."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import check_units, in_degrees, z_scale
from voxlens.runtime import (
    Array,
    Call,
    coordinate_dtype,
    describe,
    describe_points,
    kernels,
    opaque_to_pytorch,
    point_array,
)


class VoxelNumbers(NamedTuple):
    """The voxels of some points, numbered in order of first appearance."""

    inverse: Array  # each point's voxel, or -1 if the point is not finite
    firsts: Array  # each voxel's first point
    finite_points: int


class Lattice(kernels.Lattice):
    """The size and the origin of the voxels, rounded to the dtype of the points.

    A lattice always has three axes. For 2-D points, the third has size 1 and origin 0.
    """

    @classmethod
    def checked(cls, voxel_size: Any, origin: Any, dtype: np.dtype, dims: int) -> "Lattice":
        size = _per_axis(voxel_size, "voxel_size", dtype, dims)
        if not all(0 < side < math.inf for side in size):
            raise ValueError(f"voxel_size is {voxel_size}; expected a positive, finite {dtype}")
        corner = _per_axis(origin, "origin", dtype, dims)
        if not all(map(math.isfinite, corner)):
            raise ValueError(f"origin is {origin}; expected a finite {dtype}")
        return cls((*size, 1.0)[:3], (*corner, 0.0)[:3])

    @classmethod
    def for_cloud(
        cls, cloud: Any, voxel_size: Any, origin: Any, dtype: np.dtype, dims: int
    ) -> "Lattice":
        """Like `checked`, but a single size makes cubes even if the cloud's z has another unit."""
        lattice = cls.checked(voxel_size, origin, dtype, dims)
        if getattr(cloud, "crs", None) is None or describe(voxel_size, "voxel_size").size > 1:
            return lattice
        check_units(cloud, lattice.size[:1])
        if (scale := z_scale(cloud)) == 1:
            return lattice
        side = lattice.size[0]
        return cls.checked((side, side, side / scale), origin, dtype, dims)

    def axis_factors(self, cloud: Any) -> tuple[float, ...]:
        """The factors that bring the cloud's axes to one unit, so that distances compare.

        Degrees and metres have no common unit, so a 3-D cloud in degrees is measured in voxels.
        """
        if in_degrees(cloud) and np.shape(cloud)[-1] == 3:
            return tuple(1 / side for side in self.size)
        return 1.0, 1.0, z_scale(cloud)

    def number_voxels(
        self, call: Call, points: kernels.PointArray, inverse: Array | None = None
    ) -> VoxelNumbers:
        """Find the voxels that the points occupy. `inverse` is filled in, if it is given."""
        count = points.batch.rows
        if inverse is None:
            inverse = call.empty((count,), np.int32)
        firsts = call.empty((count,), np.int32)
        voxels, finite_points = call.run(kernels.number_voxels, points, self, inverse, firsts)
        return VoxelNumbers(inverse, firsts.rows(0, voxels), finite_points)

    def keys_of(self, call: Call, points: kernels.PointArray, rows: Array) -> Array:
        """The int64 keys of `points[rows]`. In a batch, the cloud's number is the first column."""
        columns = points.dims if points.batch.starts is None else points.dims + 1
        keys = call.empty((len(rows), columns), np.int64)
        call.run(kernels.voxel_keys, points, rows, len(rows), self, keys, None)
        return keys


def _per_axis(value: Any, name: str, dtype: np.dtype, dims: int) -> list[float]:
    """A number for each axis, rounded to `dtype`."""
    if type(value) in (int, float) and abs(value) < 1e38:  # the usual case; float32 holds it
        return [float(dtype.type(value))] * dims
    given = describe(value, name)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"{name} is {value!r}; expected a number, or one for each axis")
    if given.shape not in ((), (1,), (dims,)):
        raise ValueError(f"{name} has shape {given.shape}; expected a number, or {dims} of them")
    with np.errstate(over="ignore"):
        return np.broadcast_to(Call("host", given).read(given), dims).astype(dtype).tolist()


@opaque_to_pytorch
def voxel_keys(
    points: Any, voxel_size: Any, *, origin: Any = 0, device: Any = None
) -> tuple[Any, Any]:
    """Each point's key, for a table of one's own.

    Args:
        voxel_size: as in `voxelize`. So is `origin`.

    Returns:
        `(keys, valid)`: int64 in the points' shape, and (n,) bool. A non-finite point is not valid,
        and its key is zero.

    Raises:
        ValueError: a key is beyond int64.

    >>> vx.voxel_keys([[-0.4, 0.4], [np.nan, 0]], 1)
    (array([[-1,  0],
           [ 0,  0]]), array([ True, False]))
    """
    cloud = describe_points(points, "points")
    dtype = coordinate_dtype(cloud)
    lattice = Lattice.for_cloud(points, voxel_size, origin, dtype, cloud.shape[1])
    call = Call(device, cloud)
    taken = call.take(cloud, dtype)
    call.run(kernels.check_key_range, point_array(taken), lattice)
    keys, valid = call.result(cloud.shape, np.int64), call.result((len(cloud),), bool)
    call.run(kernels.voxel_keys, point_array(taken), None, len(cloud), lattice, keys, valid)
    return call.give(keys), call.give(valid)
