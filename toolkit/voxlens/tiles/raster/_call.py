"""`rasterize_tiles`: its arguments, the order of its passes, and writing the GeoTIFF."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens import jobs
from voxlens.cloud import horizontal_crs, upward, z_scale
from voxlens.io import discard_partials
from voxlens.jobs import Job, RasterJob
from voxlens.runtime import VERSION, as_path, one_of, opaque_to_pytorch, positive_number, require
from voxlens.survey import GEOTIFF_SUFFIXES, writing_geotiff
from voxlens.tiles._ground import find_ground, tiles_without_ground
from voxlens.tiles._options import (
    checked_buffer,
    checked_ground_classes,
    checked_options,
    device_name,
)
from voxlens.tiles._output import check_output
from voxlens.tiles._passes import Pass, Settings
from voxlens.tiles._reading import tile_paths
from voxlens.tiles._roles import (
    Census,
    check_crs_is_level,
    check_survey_is_not_in_degrees,
    open_survey,
    read_roles,
)
from voxlens.tiles._scratch import claim, digest, scratch
from voxlens.tiles._workspace import Workspace, runner
from voxlens.tiles.raster._cells import RasterPlan, filled, reduced_tiles
from voxlens.tiles.raster._extent import cells_of_survey, check_declared_extent
from voxlens.tiles.raster._mosaic import Mosaic
from voxlens.tiles.raster._terrain import ground_levels


class Rasterized(NamedTuple):
    """What `rasterize_tiles` wrote."""

    path: Path
    shape: tuple[int, int]
    bounds: tuple[float, float, float, float]


@opaque_to_pytorch
def rasterize_tiles(
    paths: Any,
    out: Any,
    resolution: float,
    of: str,
    *,
    raw: bool = False,
    ground_classes: Iterable[int] | None = None,
    buffer: float | None = None,
    overwrite: bool = False,
    columns: Any = None,
    crs: Any = None,
    scheduler: Any = None,
    device: Any = None,
    **options: Any,
) -> Rasterized:
    """Make one GeoTIFF over all the tiles: `voxlens raster` in Python.

    [The command's manual](command-line.md#raster) describes the maps. The raster is written in
    windows, so it may be larger than memory. It needs the `survey` extra.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`.
        out: a name that ends in `.tif` or `.tiff`.
        resolution: a cell's edge, in the scans' units.
        of: `"surface"`, `"terrain"`, `"canopy"` or `"density"`.
        raw: leave a surface or canopy as the highest points give it, with its holes and pits.
        ground_classes: as in `annotate_tiles`. So are `buffer`, `columns`, `crs` and `scheduler`.
        overwrite: replace `out` if it exists.
        options: `cell`, `width`, `slope` and `tolerance` of `ground`, for where it is found.

    Returns:
        a named tuple of the file's `path`, its `shape` as rows and columns, and its `bounds`.

    Raises:
        ValueError: a tile is [damaged or unlike the first](large-surveys.md#bad-tiles), or the
            raster would be [absurdly large](terrain.md#limits).
        FileExistsError: `out` exists, and `overwrite` is not set.
        BlockingIOError: another run is writing to `out`.

    >>> vx.write("west.laz", [[0.5, 0.5, 3], [0.7, 0.2, 4]])
    >>> vx.write("east.laz", [[1.5, 0.5, 9]])
    >>> done = vx.rasterize_tiles(["west.laz", "east.laz"], "density.tif", 1, "density")
    >>> vx.read_raster(done.path).values
    array([[2., 1.]])
    """
    out, resolution = as_path(out), positive_number(resolution, "resolution")
    if not out.name.lower().endswith(GEOTIFF_SUFFIXES):
        raise ValueError(f"out is {str(out)!r}; expected a name that ends in .tif or .tiff")
    job = jobs.RASTERS[one_of(of, "of", tuple(jobs.RASTERS))]
    options = checked_options(options, [jobs.GROUND], _jobs_in_use(job))
    classes = checked_ground_classes(ground_classes, job.needs_ground)
    settings = Settings(options, checked_buffer(buffer), device_name(device))
    require("rasterio", "survey")

    reader, tiles = open_survey(tile_paths(paths), columns, crs)
    check_output(out, [tile.path for tile in tiles], overwrite)
    plan = RasterPlan(job, resolution, raw, reader, tiles, settings.device)
    if job.needs_ground or plan.is_filled:
        check_crs_is_level(reader)
    buffers = [settings.buffer_for(each, reader.schema) for each in _jobs_in_use(job)]
    check_declared_extent(reader, tiles, resolution)

    # A stopped run goes on only under the same version, since the methods may differ.
    recipe = VERSION, tiles, resolution, of, raw, options, classes, buffer, columns, reader.crs
    with (
        claim(out) as hidden,
        runner(scheduler, settings.device) as run,
        scratch(hidden, digest(recipe)) as folder,
    ):
        discard_partials([out])
        work, with_ground = Workspace(folder, run), None
        if job.needs_ground:
            with_ground = _settle_ground(work, plan, settings, classes, max(buffers))
        if with_ground and job.is_ground_level:
            mosaic = ground_levels(work, plan, with_ground)
        else:
            mosaic = reduced_tiles(work, plan, with_ground)
        _write(out, filled(work, plan, mosaic) if plan.is_filled else mosaic, plan, overwrite)
    return Rasterized(out, (mosaic.cells.rows, mosaic.cells.columns), mosaic.cells.bounds)


def _jobs_in_use(job: RasterJob) -> list[Job]:
    used = [job.values] if job.values else []
    return [*used, jobs.GROUND] if job.needs_ground else used


def _settle_ground(
    work: Workspace,
    plan: RasterPlan,
    settings: Settings,
    ground_classes: tuple[int, ...] | None,
    buffer: float,
) -> Pass:
    """Reads the survey, and returns a pass in which every ground point has that role."""
    survey, censuses = read_roles(work, plan.reader, plan.tiles, buffer, ground_classes)
    check_survey_is_not_in_degrees(plan.reader, Census.joined(censuses))
    cells_of_survey(plan.reader, plan.tiles, censuses, plan.resolution)  # refuses before the work
    first = Pass(survey, settings)
    numbers = tiles_without_ground(censuses, ground_classes, settings.options)
    return first.after(find_ground(work, first, numbers).revise) if numbers else first


def _write(out: Path, mosaic: Mosaic, plan: RasterPlan, overwrite: bool) -> None:
    job, schema, cells = plan.job, plan.reader.schema, mosaic.cells
    divisor = 1.0
    if job.is_per_area:
        divisor = cells.resolution**2
    elif job.is_elevation and not job.is_ground_level:
        divisor = upward(schema)  # depths were negated, so that the highest point is the greatest
    # Under a vertical CRS, GDAL takes values for elevations. Heights then have to state their unit.
    crs = schema.crs if job.is_elevation else horizontal_crs(schema.crs)
    scale = z_scale(schema) if job.values and z_scale(schema) != 1 else None
    with writing_geotiff(
        out,
        cells.bounds,
        cells.resolution,
        (cells.rows, cells.columns),
        np.dtype(np.float64),
        crs,
        overwrite=overwrite,
        no_data=None if job.reduce == "count" else np.nan,
        z_scale=scale,
    ) as put:
        mosaic.write(put, divisor)
