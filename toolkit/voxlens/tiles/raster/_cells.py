"""The passes that reduce each tile's points to cells, and then fill the holes between them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, Role, metres_per_unit, upward
from voxlens.jobs import RasterJob
from voxlens.survey import Cells, Finish, reduced
from voxlens.tiles._options import warn_of_missing_results
from voxlens.tiles._passes import LoadedTile, Pass
from voxlens.tiles._reading import Tile, TileReader, naming
from voxlens.tiles._roles import Census, check_survey_is_not_in_degrees, has_role, select_roles
from voxlens.tiles._workspace import Workspace
from voxlens.tiles.raster._extent import cells_of_survey
from voxlens.tiles.raster._mosaic import (
    SIDE,
    Mosaic,
    Piece,
    pieces_holding,
    save_piece,
    windows_over,
)


class RasterPlan(NamedTuple):
    """What every task of a raster shares."""

    job: RasterJob
    resolution: float
    raw: bool
    reader: TileReader
    tiles: list[Tile]
    chosen_device: str | None

    @property
    def is_filled(self) -> bool:
        return self.job.is_filled and not self.raw

    @property
    def device(self) -> str | None:
        """A plain surface is done on the host sooner than the best device would be found."""
        if self.job.is_filled and not self.job.needs_ground:
            return self.chosen_device or "host"
        return self.chosen_device


class Chunk(NamedTuple):
    """Some points of a tile as `select_roles` gives them, with a value for each."""

    selected: PointCloud
    census: Census
    values: np.ndarray


def reduced_tiles(work: Workspace, plan: RasterPlan, with_ground: Pass | None) -> Mosaic:
    """The number of points in each cell, or their greatest value."""
    shared, numbers = (plan, work.folder, with_ground), range(len(plan.tiles))
    results = work.each(f"making the {plan.job.name}", _reduce_tile, shared, numbers)
    if plan.is_filled:
        census = Census.joined(result["census"] for result in results)
        check_survey_is_not_in_degrees(plan.reader, census)
    if with_ground and plan.job.values:
        missing = sum(result["missing"] for result in results)
        warn_of_missing_results(plan.job.values, with_ground.settings.options, missing)
    return mosaic_of(work, plan, results, counts=plan.job.reduce == "count")


def mosaic_of(
    work: Workspace, plan: RasterPlan, results: list[dict[str, Any]], *, counts: bool
) -> Mosaic:
    """Joins what `save_cells` returned for each tile."""
    censuses = [Census.joined([result["census"]]) for result in results]
    cells = cells_of_survey(plan.reader, plan.tiles, censuses, plan.resolution)
    pieces = [piece for result in results for piece in result["pieces"]]
    return Mosaic(cells, work.folder, pieces, counts=counts)


def save_cells(
    plan: RasterPlan,
    folder: Path,
    number: int,
    chunks: Iterable[Chunk],
    reduce: str,
) -> dict[str, Any]:
    """Reduces a tile's chunks, and saves them as pieces."""
    censuses, pieces, missing = [], list[Piece](), 0
    empty = 0 if reduce == "count" else np.nan
    most_points = sum(tile.most_points for tile in plan.tiles)
    for selected, census, values in chunks:
        censuses.append(census)
        if not census.box:
            continue
        points, usable = selected.points, has_role(selected, Role.USABLE)
        if plan.job.values:
            missing += int((usable & np.isnan(values)).sum())
        with naming(plan.tiles[number].path):
            cells = Cells.holding(
                census.box, plan.resolution, most_points, points.dtype, in_file=True
            )
        for window, rows in pieces_holding(cells, points, usable, SIDE):
            grid = reduced(window, points[rows], values[rows], usable[rows], reduce, plan.device)
            pieces.append(save_piece(folder, f"piece {number} {len(pieces)}", window, grid, empty))
    return {"census": Census.joined(censuses), "pieces": pieces, "missing": missing}


def _reduce_tile(shared: tuple[RasterPlan, Path, Pass | None], number: int) -> dict[str, Any]:
    plan, folder, with_ground = shared
    chunks = _chunks_with_values(plan, with_ground, number)
    return save_cells(plan, folder, number, chunks, plan.job.reduce)


def _chunks_with_values(plan: RasterPlan, with_ground: Pass | None, number: int) -> Iterator[Chunk]:
    """A job's values need the whole tile. Without one, z is streamed, and negated if a depth."""
    if not (plan.job.values and with_ground):
        for chunk in plan.reader.chunks(plan.tiles[number]):
            yield Chunk(*select_roles(chunk), chunk.points[:, 2] * upward(chunk))
        return
    tile = LoadedTile(with_ground, number)
    [values] = tile.run(plan.job.values).values()
    if plan.job.least is not None and not plan.raw:
        values = np.maximum(values, plan.job.least)
    yield Chunk(tile.original.cloud, tile.census, values)


def filled(work: Workspace, plan: RasterPlan, raw: Mosaic) -> Mosaic:
    """Goes by windows and not by tiles, since a hole may lie between tiles."""
    finish = Finish(plan.resolution, *metres_per_unit(plan.reader.schema))
    windows = windows_over(raw.cells, (piece.grown(finish.halo) for piece in raw.pieces), SIDE)
    shared = plan, work.folder, raw, finish, windows
    pieces = work.each("filling holes and pits", _fill_window, shared, range(len(windows)))
    return Mosaic(raw.cells, work.folder, pieces)


def _fill_window(
    shared: tuple[RasterPlan, Path, Mosaic, Finish, list[Cells]], number: int
) -> Piece:
    plan, folder, raw, finish, windows = shared
    window = windows[number]
    around = raw.cells.overlap(window.grown(finish.halo))
    highest = raw.values_in(around).astype(plan.reader.schema.points.dtype, copy=False)
    values = finish.apply(highest, around, plan.device)[around.slices_of(window)]
    return save_piece(folder, f"window {number}", window, values, np.nan)
