"""One raster over all the tiles of a survey."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    Bounds,
    PointCloud,
    horizontal_crs,
    is_usable,
    metres_per_unit,
)
from voxlens.io import discard_partials
from voxlens.runtime import require
from voxlens.survey import RADIUS, Cells, GroundSurface, reduced
from voxlens.tiles._buffers import Survey, as_boxes, declared_boxes, meeting, surveyed
from voxlens.tiles._mosaic import SIDE, Piece, set_aside, write_mosaic
from voxlens.tiles._output import check_output
from voxlens.tiles._reading import Tile, TileReader, naming, tile_paths
from voxlens.tiles._roles import (
    buffered,
    check_level,
    default_buffer,
    has_given_ground,
    lend_roles,
    open_survey,
    warn_of_no_ground,
)
from voxlens.tiles._scratch import claim, digest, save_arrays, scratch
from voxlens.tiles._workspace import Workspace, runner

RASTERS = ("surface", "terrain", "canopy", "density")


class _Job(NamedTuple):
    survey: Survey
    of: str
    resolution: float
    ground_is_given: bool
    device: str | None


def raster_to_file(
    inputs: Any,
    output: Path,
    resolution: float,
    of: str,
    *,
    buffer: float | None,
    overwrite: bool,
    scheduler: str | None,
    device: str | None,
    columns: Any,
    crs: Any,
    release: str,
) -> Cells:
    """A stopped run goes on only under the same `release` of voxlens."""
    require("rasterio", "survey")
    reader, tiles = open_survey(tile_paths(inputs), columns, crs)
    check_output(output, [tile.path for tile in tiles], overwrite)
    needs_ground, reach = of in ("terrain", "canopy"), buffer
    if needs_ground:
        check_level(reader)
    if needs_ground and reach is None:
        reach = default_buffer(reader, finding=True, heights=of == "canopy")
    boxes = _refuse_at_once(reader, tiles, resolution)
    label = digest((release, tiles, resolution, of, buffer, columns, reader.crs))
    with (
        claim(output) as hidden,
        runner(scheduler, device) as run,
        scratch(hidden, label) as folder,
    ):
        discard_partials([output])
        work, everything = Workspace(folder, run), range(len(tiles))
        survey, is_given = Survey(reader, tiles, boxes, 0, work.folder), False
        if needs_ground:
            survey, findings = surveyed(work, reader, tiles, reach or 0, lend_roles)
            is_given = has_given_ground(findings)
            cells = _cells(tiles, findings, resolution)
            if is_given and buffer is None:
                survey = replace(survey, buffer=default_buffer(reader, finding=False, heights=True))
        # A surface launches no kernel on a CPU, and finding the best device takes a while.
        job = _Job(
            survey, of, resolution, is_given, device or ("host" if of == "surface" else None)
        )
        if of == "terrain":
            pieces = _terrain(work, job, cells)
        else:
            findings = work.each(f"making the {of}", _rasterize_tile, job, everything)
            cells = _cells(tiles, findings, resolution)
            pieces = [piece for found in findings for piece in found["pieces"]]
            warn_of_no_ground(sum(found["without height"] for found in findings))
        wkt, counts = reader.schema.crs, of == "density"
        if of in ("canopy", "density"):  # under a vertical CRS, GDAL takes values for elevations
            wkt = horizontal_crs(wkt)
        write_mosaic(output, cells, wkt, work.folder, pieces, counts=counts, overwrite=overwrite)
    return cells


def _refuse_at_once(reader: TileReader, tiles: list[Tile], resolution: float) -> np.ndarray:
    """By the headers' boxes. Those hold noise too, so the outermost tiles are read to be sure."""
    boxes, measured = declared_boxes(tiles), set[int]()
    points = sum(tile.most_points for tile in tiles)
    while not np.isnan(boxes).all():
        try:
            _cells_around(tiles, boxes, resolution, points)
            break
        except ValueError:
            outermost = np.nanargmax(boxes * (-1, -1, 1, 1), axis=0)
            if not (suspects := set(outermost.tolist()) - measured):
                raise
        for number in suspects:
            chunks = reader.chunks(tiles[number])
            box = Bounds.around(Bounds.of(chunk.points, is_usable(chunk)) for chunk in chunks)
            boxes[number] = box or np.nan
        measured |= suspects
    return boxes


def _cells(tiles: list[Tile], findings: list[dict[str, Any]], resolution: float) -> Cells:
    boxes = as_boxes([found["sound"] for found in findings])
    if np.isnan(boxes).all():
        raise ValueError("no tile has a finite point that is neither withheld nor noise")
    return _cells_around(tiles, boxes, resolution, sum(found["rows"] for found in findings))


def _cells_around(tiles: list[Tile], boxes: np.ndarray, resolution: float, points: int) -> Cells:
    box = Bounds(*np.nanmin(boxes[:, :2], axis=0), *np.nanmax(boxes[:, 2:], axis=0))
    try:
        return Cells.holding(box, resolution, points, np.float64, in_file=True)
    except ValueError as error:
        middle = np.nanmedian(boxes.reshape(-1, 2), axis=0)
        furthest = np.nanargmax(np.abs(boxes - np.tile(middle, 2)).max(axis=1))
        raise ValueError(f"{error}. {tiles[furthest].path} reaches furthest out") from None


def _rasterize_tile(job: _Job, number: int) -> dict[str, Any]:
    survey = job.survey
    how, empty = ("count", 0) if job.of == "density" else ("max", np.nan)
    found: dict[str, Any] = {"rows": 0, "sound": None, "without height": 0, "pieces": []}
    most = sum(tile.most_points for tile in survey.tiles)
    for cloud, values in _chunks_and_values(job, number):
        sound, found["rows"] = is_usable(cloud), found["rows"] + len(cloud)
        if not (box := Bounds.of(cloud.points, sound)):
            continue
        found["sound"] = Bounds.around([found["sound"], box])
        with naming(survey.tiles[number].path):
            cells = Cells.holding(box, job.resolution, most, cloud.points.dtype, in_file=True)
        if job.of == "canopy":
            found["without height"] += int((sound & np.isnan(values)).sum())
            sound &= ~np.isnan(values)
        for piece, rows in cells.cut(cloud.points, sound, SIDE):
            grid = reduced(piece, cloud.points[rows], values[rows], sound[rows], how, job.device)
            name = f"piece {number} {len(found['pieces'])}"
            found["pieces"].append(set_aside(survey.folder, name, piece, grid, empty))
    return found


def _chunks_and_values(job: _Job, number: int) -> Iterator[tuple[PointCloud, np.ndarray]]:
    survey, source = job.survey, job.survey.tiles[number]
    if job.of != "canopy":
        yield from ((chunk, chunk.points[:, 2]) for chunk in survey.reader.chunks(source))
        return
    cloud = survey.reader.read(source)
    with naming(source.path):
        tile = buffered(survey, number, cloud, job.device)
        ground = tile.ground(cloud.crs, job.ground_is_given, job.device)
        surface = GroundSurface(PointCloud(tile.points, crs=cloud.crs), ground, job.device)
        heights = surface.heights(tile.own)
    yield cloud, heights


def _terrain(work: Workspace, job: _Job, cells: Cells) -> list[Piece]:
    """By squares and not by tiles, since the terrain also spans the gaps between them."""
    survey, radius = job.survey, RADIUS / metres_per_unit(job.survey.reader.schema)[0]
    numbers = range(len(survey.tiles))
    boxes = as_boxes(work.each("finding the ground", _set_ground_aside, job, numbers))
    known = boxes[~np.isnan(boxes[:, 0])]
    usual_edge = np.median((known[:, 2:] - known[:, :2]).max(axis=1))
    side = min(math.ceil(max(usual_edge, 4 * radius) / job.resolution), SIDE)
    corners = set[tuple[int, ...]]()
    for box in known:
        near = cells.overlap(Cells.spanning(Bounds(*box).grown(radius), job.resolution, np.float64))
        spans = (range(s.start // side * side, s.stop, side) for s in cells.slices_of(near))
        corners.update(itertools.product(*spans))
    squares = [cells.window(row, column, side) for row, column in sorted(corners)]
    shared = job, boxes, squares, radius
    pieces = work.each("making the terrain", _interpolate_square, shared, range(len(squares)))
    return [piece for piece in pieces if piece]


def _set_ground_aside(job: _Job, number: int) -> Bounds | None:
    survey = replace(job.survey, buffer=0) if job.ground_is_given else job.survey
    cloud = survey.reader.read(survey.tiles[number])
    with naming(survey.tiles[number].path):
        tile = buffered(survey, number, cloud, job.device)
        points = cloud.points[tile.ground(cloud.crs, job.ground_is_given, job.device)[tile.own]]
    save_arrays(survey.folder / f"ground {number}.npy", points)
    return Bounds.of(points)


def _interpolate_square(shared: tuple[_Job, np.ndarray, list[Cells], float], number: int) -> Piece:
    job, boxes, squares, radius = shared
    folder, square = job.survey.folder, squares[number]
    box = square.bounds.grown(radius - 0.499 * job.resolution)  # around the cells' centres
    grounds = (np.load(folder / f"ground {n}.npy", mmap_mode="r") for n in meeting(boxes, box, 0))
    if not (parts := [near for points in grounds if len(near := points[box.holds(points)])]):
        return []
    ground = PointCloud(np.concatenate(parts))
    surface = GroundSurface(ground, np.ones(len(ground), bool), job.device, radius=radius)
    levels = surface.over(square, np.ones((square.rows, square.columns), bool))
    return set_aside(folder, f"piece {number}", square, levels, np.nan)
