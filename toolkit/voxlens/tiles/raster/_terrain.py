"""The passes that interpolate the ground at the centre of each cell."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import Bounds, PointCloud, Role
from voxlens.jobs import HEIGHT
from voxlens.survey import Cells, GroundSurface
from voxlens.tiles._boxes import as_boxes, meeting
from voxlens.tiles._passes import LoadedTile, Pass
from voxlens.tiles._roles import has_role
from voxlens.tiles._scratch import save_arrays
from voxlens.tiles._workspace import Workspace
from voxlens.tiles.raster._cells import Chunk, RasterPlan, mosaic_of, save_cells
from voxlens.tiles.raster._mosaic import SIDE, Mosaic, Piece, save_piece, windows_over


class _Squares(NamedTuple):
    """What the tasks of the second pass share.

    Attributes:
        boxes: around each tile's ground points.
        counts: the points in each cell. A cell that holds any gets a level, triangle or not.
        radius: ground further from a cell than this is left out.
    """

    plan: RasterPlan
    folder: Path
    boxes: np.ndarray
    counts: Mosaic
    radius: float
    squares: list[Cells]


def ground_levels(work: Workspace, plan: RasterPlan, with_ground: Pass) -> Mosaic:
    """Goes by squares and not by tiles, since the terrain also spans the gaps between tiles."""
    numbers = range(len(plan.tiles))
    results = work.each("collecting the ground", _save_ground, (plan, with_ground), numbers)
    counts = mosaic_of(work, plan, results, counts=True)
    boxes = as_boxes(result["ground"] for result in results)
    known = boxes[~np.isnan(boxes[:, 0])]
    if not len(known):
        raise ValueError("there is no ground: none was found in any tile")

    radius = HEIGHT.reach_in(plan.reader.schema, {}).distance
    usual_edge = np.median((known[:, 2:] - known[:, :2]).max(axis=1))
    side = min(math.ceil(max(usual_edge, 4 * radius) / plan.resolution), SIDE)
    reached = (Cells.spanning(Bounds(*box).grown(radius), plan.resolution, float) for box in known)
    squares = windows_over(counts.cells, reached, side)
    shared = _Squares(plan, work.folder, boxes, counts, radius, squares)
    pieces = work.each("making the terrain", _interpolate_square, shared, range(len(squares)))
    return Mosaic(counts.cells, work.folder, [piece for piece in pieces if piece])


def _save_ground(shared: tuple[RasterPlan, Pass], number: int) -> dict[str, Any]:
    plan, with_ground = shared
    tile, folder = LoadedTile(with_ground, number), with_ground.survey.folder
    ground = tile.cloud.points[has_role(tile.revised.cloud, Role.GROUND)]
    save_arrays(_ground_file(folder, number), ground)
    whole = Chunk(tile.original.cloud, tile.census, tile.cloud.points[:, 2])
    counted = save_cells(plan, folder, number, [whole], "count")
    return counted | {"ground": Bounds.of(ground)}


def _interpolate_square(shared: _Squares, number: int) -> Piece:
    square, plan, parts = shared.squares[number], shared.plan, []
    box = square.bounds.grown(shared.radius - 0.499 * plan.resolution)  # around the cells' centres
    for tile in meeting(shared.boxes, box):
        points = np.load(_ground_file(shared.folder, tile), mmap_mode="r")
        parts.append(points[box.holds(points)])
    if not any(map(len, parts)):
        return []
    ground = PointCloud(np.concatenate(parts))
    surface = GroundSurface(ground, np.ones(len(ground), bool), plan.device, radius=shared.radius)
    levels = surface.over(square, shared.counts.values_in(square) > 0)
    return save_piece(shared.folder, f"square {number}", square, levels, np.nan)


def _ground_file(folder: Path, number: int) -> Path:
    return folder / f"ground points {number}.npy"
