"""A sweep, made ready for a volume: its points pooled into surfels, and those listed by block."""

from typing import NoReturn

import numpy as np

from voxlens.analysis import Neighborhoods, nearest_shapes
from voxlens.neighbors import Forest
from voxlens.reduce import Grouping
from voxlens.runtime import MOST_ROWS, Array, Batch, Call, kernels, point_array
from voxlens.volume._blocks import Observation, VolumeBlocks, distinct_blocks
from voxlens.voxels import Lattice

# Normals are fitted to this many means of cells of this many voxels. Among the points themselves,
# a lidar's nearest neighbours all lie on one line.
_NORMAL_NEIGHBORS, _NORMAL_CELL = 8, 2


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
    sensor, local = tuple(position), call.empty(points.shape, np.float32)
    call.run(kernels.localize_sweep, *blocks.placed(call, points, anchor, z_scale), sensor, local)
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


def _surfels(
    call: Call, points: Array, colors: Array | None, sensor: tuple[float, ...]
) -> Array | None:
    voxels = _grouped(call, points, 1)
    if not voxels.size:
        return None
    centroids = voxels.reduce(call, points, "mean")
    if colors is not None:
        colors = voxels.reduce(call, call.take(colors, np.float32), "mean")
    cells = _grouped(call, centroids, _NORMAL_CELL)
    means = cells.reduce(call, centroids, "mean")
    nearby = Neighborhoods(Forest(call, means, Batch.of(means)).native, point_array(means))
    normals, _ = nearest_shapes(call, nearby, _NORMAL_NEIGHBORS)

    counts = voxels.counts(call)
    pooled = kernels.PooledSweep(centroids, counts, colors, normals, cells.index, voxels.size)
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
