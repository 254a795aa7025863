"""The surface of a volume, by marching cubes."""

import math
from typing import Any

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Call, kernels, non_negative_number
from voxlens.volume._blocks import VolumeBlocks
from voxlens.volume._cubes import cube_cases
from voxlens.volume._mesh import Mesh


def checked_weight(min_weight: Any) -> int:
    """Weights are whole numbers, and a voxel of weight 0 has no distance."""
    if (least := non_negative_number(min_weight, "min_weight")) > kernels.MOST_WEIGHT:
        raise ValueError(f"min_weight is {least:g}, but weights stop at {kernels.MOST_WEIGHT}")
    return max(math.ceil(least), 1)


def mesh_of(call: Call, blocks: VolumeBlocks, min_weight: int) -> Mesh:
    volume, size = blocks.native(), len(blocks.table)
    rows = call.empty((size,), np.int32)
    rows = rows.rows(0, call.run(kernels.find_surface_blocks, volume, size, min_weight, rows))
    starts = call.empty((2 * len(rows) * kernels.BLOCK_SIDE + 1,), np.int64)
    surface = kernels.SurfaceBlocks(
        rows,
        len(rows),
        call.empty((len(rows), 27), np.int32),
        call.empty((len(rows) + 1, kernels.BLOCK_SIDE, kernels.LAYER_BYTES), np.uint8),
        starts,
        call.constant(cube_cases()),
        min_weight,
    )
    count, face_count = call.run(kernels.count_mesh, volume, size, surface)
    if max(count, face_count) > MOST_ROWS:
        raise ValueError(
            f"the mesh would have {face_count} faces; at most {MOST_ROWS} are supported"
        )

    has_float64 = call.device.has_float64
    vertices = call.result((count, 3), np.float64 if has_float64 else np.float32)
    faces, normals = call.result((face_count, 3), np.int32), call.result((count, 3), np.float32)
    colors = call.result((count, 3), np.uint8) if blocks.has_colors else None
    sides = tuple(blocks.voxel_sides(blocks.frame.z_scale).tolist())
    out = kernels.MeshArrays(vertices, faces, normals, colors)
    call.run(kernels.write_mesh, volume, surface, sides if has_float64 else (1, 1, 1), out)
    if has_float64:
        placed = call.give(vertices)
    else:
        placed = (call.read(vertices) + _block_corners(call, blocks, rows, starts)) * sides
    painted = None if colors is None else call.give(colors)
    return Mesh(placed, call.give(faces), call.give(normals), painted, blocks.frame.crs, blocks.up)


def _block_corners(call: Call, blocks: VolumeBlocks, rows: Array, starts: Array) -> np.ndarray:
    """For each vertex, the lowest corner of its block, in voxels."""
    keys = call.read(call.gather(blocks.table.keys(), rows))
    firsts = call.read(starts)[:: kernels.BLOCK_SIDE][: len(rows) + 1]
    return np.repeat(keys * kernels.BLOCK_SIDE, np.diff(firsts), axis=0)
