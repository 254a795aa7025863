"""One raster over all the tiles of a survey."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    Bounds,
    PointCloud,
    Role,
    horizontal_crs,
    is_usable,
    metres_per_unit,
    roles_of,
    upward,
    z_scale,
)
from voxlens.io import discard_partials
from voxlens.runtime import require
from voxlens.survey import Cells, Finish, GroundSurface, reduced, writing_geotiff
from voxlens.tiles._buffers import Survey, as_boxes, declared_boxes, meeting, surveyed
from voxlens.tiles._ground import Ground, GroundOptions, unclassified_tiles, warn_of_no_ground
from voxlens.tiles._mosaic import SIDE, Mosaic, Piece, pieces_holding, set_aside, windows_over
from voxlens.tiles._output import check_output
from voxlens.tiles._reading import Tile, TileReader, naming, tile_paths
from voxlens.tiles._roles import (
    Findings,
    buffered,
    check_level,
    check_metres,
    lend_roles,
    near_buffer,
    new_findings,
    note,
    open_survey,
)
from voxlens.tiles._scratch import claim, digest, save_arrays, scratch
from voxlens.tiles._workspace import Workspace, runner

RASTERS = ("surface", "terrain", "canopy", "density")


class _Job(NamedTuple):
    """`survey` has the buffer for heights. Only a terrain and a canopy have a `ground`."""

    survey: Survey
    of: str
    resolution: float
    raw: bool
    ground: Ground | None
    device: str | None


def raster_to_file(
    inputs: Any,
    output: Path,
    resolution: float,
    of: str,
    *,
    raw: bool,
    ground: GroundOptions,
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
    needs_ground, is_finished = of in ("terrain", "canopy"), of in ("surface", "canopy") and not raw
    if needs_ground or is_finished:
        check_level(reader)
    near, wide = near_buffer(reader), ground.buffer(reader) if needs_ground else 0
    if buffer is not None:
        near = wide = buffer
    boxes = _refuse_at_once(reader, tiles, resolution)
    label = digest((release, tiles, resolution, of, raw, ground, buffer, columns, reader.crs))
    with (
        claim(output) as hidden,
        runner(scheduler, device) as run,
        scratch(hidden, label) as folder,
    ):
        discard_partials([output])
        work, survey = Workspace(folder, run), Survey(reader, tiles, boxes, 0, folder)
        its_ground = None
        if needs_ground:
            lender = partial(lend_roles, ground.classes)
            survey, findings = surveyed(work, reader, tiles, max(near, wide), lender)
            check_metres(reader, findings)
            _cells(survey, findings, resolution)  # refused before the work
            finding = unclassified_tiles(findings, ground)
            its_ground = Ground(replace(survey, buffer=wide), ground, finding, None, device)
        elif of == "surface":
            device = device or "host"  # which is done before the best device would be found
        job = _Job(replace(survey, buffer=near), of, resolution, raw, its_ground, device)
        mosaic = _terrain(work, job) if of == "terrain" else _rasterized(work, job)
        _write(output, _finished(work, job, mosaic) if is_finished else mosaic, job, overwrite)
    return mosaic.cells


def _write(output: Path, mosaic: Mosaic, job: _Job, overwrite: bool) -> None:
    schema, cells = job.survey.reader.schema, mosaic.cells
    crs, divisor, scale = schema.crs, 1.0, None
    no_data = None if job.of == "density" else np.nan
    if job.of in ("canopy", "density"):  # under a vertical CRS, GDAL takes values for elevations
        crs = horizontal_crs(crs)
    if job.of == "surface":
        divisor = upward(schema)
    if job.of == "canopy" and z_scale(schema) != 1:
        scale = z_scale(schema)
    if job.of == "density":
        divisor = cells.resolution**2
    about = cells.bounds, cells.resolution, (cells.rows, cells.columns), np.dtype(np.float64), crs
    with writing_geotiff(
        output, *about, overwrite=overwrite, no_data=no_data, z_scale=scale
    ) as put:
        mosaic.write(put, divisor)


def _refuse_at_once(reader: TileReader, tiles: list[Tile], resolution: float) -> np.ndarray:
    """By the headers' boxes. Those hold noise too, so the outermost tiles are read to be sure."""
    boxes, measured = declared_boxes(tiles), set[int]()
    points = sum(tile.most_points for tile in tiles)
    while not np.isnan(boxes).all():
        try:
            _cells_around(reader, tiles, boxes, resolution, points)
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


def _cells(survey: Survey, findings: list[Findings], resolution: float) -> Cells:
    boxes = as_boxes([found["usable"] for found in findings])
    if np.isnan(boxes).all():
        raise ValueError("no tile has a finite point that is neither withheld nor noise")
    points = sum(found["rows"] for found in findings)
    return _cells_around(survey.reader, survey.tiles, boxes, resolution, points)


def _cells_around(
    reader: TileReader, tiles: list[Tile], boxes: np.ndarray, resolution: float, points: int
) -> Cells:
    box = Bounds(*np.nanmin(boxes[:, :2], axis=0), *np.nanmax(boxes[:, 2:], axis=0))
    try:
        return Cells.holding(box, resolution, points, reader.schema.points.dtype, in_file=True)
    except ValueError as error:
        middle = np.nanmedian(boxes.reshape(-1, 2), axis=0)
        furthest = np.nanargmax(np.abs(boxes - np.tile(middle, 2)).max(axis=1))
        raise ValueError(f"{error}. {tiles[furthest].path} reaches furthest out") from None


def _mosaic_of(job: _Job, findings: list[Findings]) -> Mosaic:
    pieces = [piece for found in findings for piece in found["pieces"]]
    cells, counts = _cells(job.survey, findings, job.resolution), job.of in ("density", "terrain")
    return Mosaic(cells, job.survey.folder, pieces, counts=counts)


def _rasterized(work: Workspace, job: _Job) -> Mosaic:
    """The points in each cell, or the highest of them. Higher is greater, even for depths."""
    numbers = range(len(job.survey.tiles))
    if job.ground:
        job.ground.find(work, numbers)
    findings = work.each(f"making the {job.of}", _rasterize_tile, job, numbers)
    if job.of == "surface" and not job.raw:
        check_metres(job.survey.reader, findings)
    warn_of_no_ground(sum(found["without height"] for found in findings))
    return _mosaic_of(job, findings)


def _rasterize_tile(job: _Job, number: int) -> Findings:
    found = new_findings() | {"without height": 0, "pieces": []}
    for cloud, values in _chunks_and_values(job, number):
        _add_pieces(found, job, number, cloud, values)
    return found


def _add_pieces(
    found: Findings, job: _Job, number: int, cloud: PointCloud, values: np.ndarray
) -> None:
    survey, points = job.survey, cloud.points
    usable = note(found, cloud) & np.uint8(Role.USABLE) > 0
    if not (box := Bounds.of(points, usable)):
        return
    with naming(survey.tiles[number].path):
        most = sum(tile.most_points for tile in survey.tiles)
        cells = Cells.holding(box, job.resolution, most, points.dtype, in_file=True)
    if job.of == "canopy":
        found["without height"] += int((usable & np.isnan(values)).sum())
    how, empty = ("max", np.nan) if job.of in ("surface", "canopy") else ("count", 0)
    for piece, rows in pieces_holding(cells, points, usable, SIDE):
        grid = reduced(piece, points[rows], values[rows], usable[rows], how, job.device)
        name = f"piece {number} {len(found['pieces'])}"
        found["pieces"].append(set_aside(survey.folder, name, piece, grid, empty))


def _chunks_and_values(job: _Job, number: int) -> Iterator[tuple[PointCloud, np.ndarray]]:
    survey, source = job.survey, job.survey.tiles[number]
    if not job.ground:
        for chunk in survey.reader.chunks(source):
            yield chunk, chunk.points[:, 2] * upward(chunk)
        return
    cloud = survey.reader.read(source)
    with naming(source.path):
        tile = buffered(survey, number, cloud, job.device, job.ground.options.classes)
        heights = GroundSurface(tile.cloud(), job.ground.among(tile), job.device).heights(tile.own)
    yield cloud, heights if job.raw else np.maximum(heights, 0)


def _finished(work: Workspace, job: _Job, raw: Mosaic) -> Mosaic:
    """By windows and not by tiles, since a hole may lie between tiles."""
    finish = Finish(job.resolution, *metres_per_unit(job.survey.reader.schema))
    windows = windows_over(raw.cells, (piece.grown(finish.halo) for piece in raw.pieces), SIDE)
    shared = job, raw, finish, windows
    pieces = work.each("filling holes and pits", _finish_window, shared, range(len(windows)))
    return Mosaic(raw.cells, work.folder, pieces)


def _finish_window(shared: tuple[_Job, Mosaic, Finish, list[Cells]], number: int) -> Piece:
    job, raw, finish, windows = shared
    window = windows[number]
    around = raw.cells.overlap(window.grown(finish.halo))
    highest = raw.values_in(around).astype(job.survey.reader.schema.points.dtype, copy=False)
    values = finish.apply(highest, around, job.device)[around.slices_of(window)]
    return set_aside(job.survey.folder, f"window {number}", window, values, np.nan)


def _terrain(work: Workspace, job: _Job) -> Mosaic:
    """By squares and not by tiles, since the terrain also spans the gaps between them."""
    survey, radius = job.survey, near_buffer(job.survey.reader)
    findings = work.each("finding the ground", _set_ground_aside, job, range(len(survey.tiles)))
    counts, boxes = _mosaic_of(job, findings), as_boxes([found["ground"] for found in findings])
    known = boxes[~np.isnan(boxes[:, 0])]
    if not len(known):
        raise ValueError("there is no ground: none was found in any tile")
    usual_edge = np.median((known[:, 2:] - known[:, :2]).max(axis=1))
    side = min(math.ceil(max(usual_edge, 4 * radius) / job.resolution), SIDE)
    reached = (Cells.spanning(Bounds(*box).grown(radius), job.resolution, float) for box in known)
    squares = windows_over(counts.cells, reached, side)
    shared = job, boxes, counts, squares
    pieces = work.each("making the terrain", _interpolate_square, shared, range(len(squares)))
    return Mosaic(counts.cells, work.folder, [piece for piece in pieces if piece])


def _set_ground_aside(job: _Job, number: int) -> Findings:
    """Also counts the points in each cell, since one that holds any has a level beyond the edge."""
    assert job.ground
    source = job.survey.tiles[number]
    found: Findings = new_findings() | {"pieces": []}
    cloud = job.survey.reader.read(source)
    with naming(source.path):
        if number in job.ground.finding:
            mask = job.ground.found_in(number, cloud)
        else:
            mask = roles_of(cloud, job.ground.options.classes) & np.uint8(Role.GROUND) > 0
    save_arrays(job.survey.folder / f"ground {number}.npy", cloud.points[mask])
    _add_pieces(found, job, number, cloud, cloud.points[:, 2])
    return found | {"ground": Bounds.of(cloud.points, mask)}


def _interpolate_square(shared: tuple[_Job, np.ndarray, Mosaic, list[Cells]], number: int) -> Piece:
    job, boxes, counts, squares = shared
    folder, square, radius = job.survey.folder, squares[number], near_buffer(job.survey.reader)
    box = square.bounds.grown(radius - 0.499 * job.resolution)  # around the cells' centres
    grounds = (np.load(folder / f"ground {n}.npy", mmap_mode="r") for n in meeting(boxes, box, 0))
    if not (parts := [near for points in grounds if len(near := points[box.holds(points)])]):
        return []
    ground = PointCloud(np.concatenate(parts))
    surface = GroundSurface(ground, np.ones(len(ground), bool), job.device, radius=radius)
    levels = surface.over(square, counts.values_in(square) > 0)
    return set_aside(folder, f"square {number}", square, levels, np.nan)
