"""A sweep, made ready for a volume: its points pooled into surfels, and those listed by block."""

from typing import NoReturn

import numpy as np

from voxlens.analysis import Neighborhoods, nearest_shapes
from voxlens.neighbors import Forest
from voxlens.reduce import Grouping
from voxlens.runtime import MOST_ROWS, Array, Call, coordinate_dtype, kernels, point_array
from voxlens.volume._blocks import Observation, VolumeBlocks, distinct_blocks
from voxlens.voxels import Lattice

# The sides, in voxels, of the cells that planes are fitted to. The last spans rings that are about
# a hundred voxels apart.
_PLANE_SCALES = 2, 8, 32
_PLANE_NEIGHBORS = 8


def observe_sweep(
    call: Call,
    blocks: VolumeBlocks,
    points: Array,
    origin: np.ndarray,
    colors: Array | None,
    z_scale: float,
) -> Observation | None:
    """Return None for a sweep with no echo. `colors` are bytes, and on the device."""
    anchor, position = blocks.anchored(origin * (1, 1, z_scale), "origin")
    sensor, sides = tuple(position), blocks.voxel_sides(z_scale)
    local = _localized(call, points, np.multiply(anchor, kernels.BLOCK_SIDE) * sides, sides, sensor)
    if (surfels := _surfels(call, local, colors, sensor)) is None:
        return None

    starts = call.empty((len(surfels) + 1,), np.int64)
    count = call.run(kernels.count_surfel_blocks, surfels, len(surfels), blocks.band, starts)
    if count > MOST_ROWS:
        _refuse(call.read(points), origin, blocks.voxel_size)
    codes, numbers, owners = (call.empty((count,), each) for each in (np.int64, np.int32, np.int32))
    listed = kernels.BlockList(starts, codes, numbers)
    call.run(kernels.list_surfel_blocks, surfels, len(surfels), blocks.band, listed, owners)
    keys = distinct_blocks(call, listed, count, anchor)
    members = Grouping(numbers, len(keys), in_order=True).members(call)
    by_block = kernels.SurfelsByBlock(surfels, owners, *members)

    def fuse(volume: kernels.StoredVolume, update: kernels.Update) -> None:
        call.run(kernels.fuse_surfels, volume, update, by_block, colors is not None)

    return Observation(keys, anchor, colors is not None, fuse)


def _localized(
    call: Call, points: Array, corner: np.ndarray, sides: np.ndarray, sensor: tuple[float, ...]
) -> Array:
    """The points in float32 voxels from a corner, and NaN for those that take no part."""
    dtype = coordinate_dtype(points)
    if dtype == np.float64 and not call.device.has_float64:
        with np.errstate(over="ignore"):
            points = Array.from_numpy((call.read(points) - corner).astype(np.float32))
        dtype, corner = points.dtype, np.zeros(3)
    placement = kernels.Placement(tuple(corner.tolist()), tuple((1 / sides).tolist()))
    taken, local = call.take(points, dtype), call.empty(points.shape, np.float32)
    call.run(kernels.localize_sweep, point_array(taken), placement, sensor, local)
    return local


def _surfels(
    call: Call, points: Array, colors: Array | None, sensor: tuple[float, ...]
) -> Array | None:
    voxels = _grouped(call, points, 1)
    if not voxels.size:
        return None
    centroids = voxels.reduce(call, points, "mean")
    if colors is not None:
        colors = voxels.reduce(call, call.take(colors, np.float32), "mean")
    scales, means = [], centroids
    for side in _PLANE_SCALES:
        cells = _grouped(call, means, side)
        means = cells.reduce(call, means, "mean")
        nearby = Neighborhoods(Forest(call, means).native, point_array(means))
        shapes = nearest_shapes(call, nearby, _PLANE_NEIGHBORS)
        scales.append(kernels.PlaneScale(cells.index, means, *shapes))
    pooled = kernels.PooledSweep(centroids, voxels.counts(call), colors, voxels.size, *scales)
    surfels = call.empty((voxels.size, kernels.SURFEL_WORDS), np.int32)
    call.run(kernels.make_surfels, pooled, sensor, surfels)
    return surfels


def _grouped(call: Call, points: Array, side: int) -> Grouping:
    lattice = Lattice.checked(side, 0, points.dtype, 3)
    inverse, firsts, _ = lattice.number_voxels(call, point_array(points))
    return Grouping(inverse, len(firsts), in_order=True)


def _refuse(points: np.ndarray, origin: np.ndarray, voxel_size: float) -> NoReturn:
    offsets = np.abs(points[np.isfinite(points).all(axis=1)] - origin)
    farthest, reach = offsets.max(), kernels.FARTHEST_LOCAL * voxel_size
    if farthest < 0.99 * reach:
        raise ValueError("the points reach too many blocks for one sweep. Add them in parts")
    raise ValueError(
        f"a point is {farthest:.6g} from origin, but with voxels of {voxel_size:g} a sweep reaches "
        f"{reach:.6g}. The points and origin must both be in the world's coordinates, and in the "
        "unit of voxel_size"
    )
