"""A sweep, made ready for a volume: its points pooled into surfels, and those listed by block."""

import itertools
from typing import NoReturn

import numpy as np

from voxlens.neighbors import Forest, Queries
from voxlens.reduce import Grouping
from voxlens.runtime import (
    MOST_ROWS,
    Array,
    Batch,
    Call,
    coordinate_dtype,
    kernels,
    point_array,
)
from voxlens.volume._blocks import Observation, VolumeBlocks

# The side, in voxels, of the cells whose points become a surfel. Their discs still overlap.
_SURFEL_CELL = 1.25
# Likewise for the cells that planes are fitted to. The last spans rings that are about a hundred
# voxels apart.
_PLANE_SCALES = 2.5, 8, 32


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
    keys = call.empty((count, 3), np.int64)
    listed = kernels.BlockList(starts, count, anchor, keys)
    by_block = kernels.SurfelsByBlock(
        call.empty((count, kernels.SURFEL_WORDS), np.int32), call.empty((count + 1,), np.int32)
    )
    given = surfels, len(surfels), blocks.band
    keys = keys.rows(0, call.run(kernels.list_surfel_blocks, *given, listed, by_block))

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
    inverse, firsts = _cells(call, points, _SURFEL_CELL)
    if not len(firsts):
        return None
    pools = Grouping(inverse, len(firsts), in_order=True)
    centroids = pools.reduce(call, points, "mean")
    if colors is not None:
        colors = pools.reduce(call, call.take(colors, np.float32), "mean")
    scales = _plane_scales(call, centroids)
    pooled = kernels.PooledSweep(centroids, pools.counts(call), colors, len(firsts), *scales)
    surfels = call.empty((len(firsts), kernels.SURFEL_WORDS), np.int32)
    call.run(kernels.make_surfels, pooled, sensor, surfels)
    return surfels


def _plane_scales(call: Call, points: Array) -> list[kernels.PlaneScale]:
    """Thin the points again and again, and fit planes at all those scales as one batch."""
    cells, firsts = _cells(call, points, _PLANE_SCALES[0])
    numberings = [cells]
    thinned = [Grouping(cells, len(firsts), in_order=True).reduce(call, points, "mean")]
    for side in _PLANE_SCALES[1:]:  # among large cells, any point does as well as the mean
        cells, firsts = _cells(call, thinned[-1], side)
        numberings.append(cells)
        thinned.append(call.gather(thinned[-1], firsts))
    splits = [0, *itertools.accumulate(map(len, thinned))]
    spans, joined = list(itertools.pairwise(splits)), call.empty((splits[-1], 3), np.float32)
    for span, some in zip(spans, thinned, strict=True):
        call.write(joined.rows(*span), some)
    batch = Batch(call.constant(splits, np.int64), len(spans), len(joined), len(thinned[0]))
    k, planes = kernels.PLANE_NEIGHBORS, call.empty((len(joined), 4), np.float32)
    _, nearest = Forest(call, joined, batch).search(call, Queries(joined, batch, own=True), k)
    call.run(kernels.fit_cell_planes, joined, len(joined), nearest, planes)
    return [
        kernels.PlaneScale(cells, joined.rows(*span), planes.rows(*span))
        for cells, span in zip(numberings, spans, strict=True)
    ]


def _cells(call: Call, points: Array, side: float) -> tuple[Array, Array]:
    """Each point's cell, and each cell's first point."""
    cells, firsts = call.empty((len(points),), np.int32), call.empty((len(points),), np.int32)
    count = call.run(kernels.number_local_cells, points, len(points), side, cells, firsts)
    return cells, firsts.rows(0, count)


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
