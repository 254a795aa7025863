"""Adding classes, heights and shapes to every tile of a survey."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import FEATURES
from voxlens.cloud import (
    GROUND,
    LOW_NOISE,
    NOISE,
    UNCLASSIFIED,
    PointCloud,
    check_units,
    in_classes,
    is_finite,
)
from voxlens.survey import GroundSurface
from voxlens.tiles._buffers import Survey, surveyed
from voxlens.tiles._folder import TileFolder, input_digests, input_paths, stage_tile, tile_folder
from voxlens.tiles._outliers import Outliers, find_outliers
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import (
    Buffered,
    buffered,
    check_level,
    default_buffer,
    has_given_ground,
    lend_roles,
    open_survey,
    warn_of_no_ground,
)
from voxlens.tiles._scratch import scratch, stopped_runs
from voxlens.tiles._shapes import mend_from_all_tiles, reaching_beyond, shapes_of
from voxlens.tiles._workspace import Workspace, runner

ANNOTATIONS = ("outliers", "ground", "height", "normals", "features")
HEIGHT = "HeightAboveGround"
_RATIOS = [name for name in FEATURES if name not in ("eigenvalues", "normals", "count")]


class _Job(NamedTuple):
    survey: Survey
    outputs: list[Path]
    steps: Collection[str]
    outliers: Outliers | None
    ground_is_given: bool
    buffer_is_given: bool
    device: str | None


def annotate(
    inputs: Any,
    folder: Path,
    steps: Collection[str],
    *,
    sigmas: float,
    buffer: float | None,
    overwrite: bool,
    resume: bool,
    scheduler: str | None,
    device: str | None,
    columns: Any,
    crs: Any,
    release: str,
) -> Counter[str]:
    """Returns how many tiles were written and kept, and the points, outliers and ground written.

    Tiles that another `release` of voxlens made are not kept, since its methods may differ.
    """
    reader, tiles = open_survey(input_paths(inputs, folder), columns, crs)
    check_units(reader.schema)
    heights, reach = "height" in steps, buffer
    if needs_ground := heights or "ground" in steps:
        check_level(reader)
    if reach is None:
        reach = default_buffer(reader, finding=needs_ground, heights=heights)
    options = release, sorted(steps), sigmas, buffer, columns, reader.crs
    with tile_folder(folder, tiles, "annotate", options) as out:
        keeps = _keeps_finished_tiles(out, overwrite, resume)
        with (
            runner(scheduler, device) as run,
            scratch(out.hidden, f"{out.job}-{out.survey}") as scratch_folder,
        ):
            if keeps and out.is_finished():
                return Counter(kept=len(tiles))
            work = Workspace(scratch_folder, run)
            survey, findings = surveyed(work, reader, tiles, reach, lend_roles)
            is_given = needs_ground and has_given_ground(findings, wanted="ground" not in steps)
            near = survey
            if buffer is None:
                near = replace(survey, buffer=default_buffer(reader, finding=False, heights=True))
            survey = near if is_given else survey
            digests = input_digests(survey, findings, is_given)
            pending = out.outdated(digests) if keeps else list(range(len(tiles)))
            outliers = None
            if pending and "outliers" in steps:
                outliers = find_outliers(work, near, sigmas, device)
            job = _Job(survey, out.outputs, steps, outliers, is_given, buffer is not None, device)
            results = out.write(work, "annotating", _annotate_tile, job, pending, digests)
    totals = Counter(written=len(results), kept=len(tiles) - len(results))
    for result in results:
        totals.update(result["counts"])
    warn_of_no_ground(totals["without height"])
    return totals


def _keeps_finished_tiles(out: TileFolder, overwrite: bool, resume: bool) -> bool:
    """Or refuses the run, before anything that a stopped one left has been touched."""
    was_stopped = bool(stopped_runs(out.hidden, out.job))
    if overwrite:
        return was_stopped
    if resume:
        if strangers := out.strangers():
            raise FileExistsError(
                f"{strangers[0]} exists, but the folder's record has no run that made it; move it "
                "away, or pass --overwrite to replace every tile"
            )
    elif (existing := out.existing()) and not (was_stopped and out.is_all_this_jobs()):
        raise FileExistsError(
            f"{existing[0]} exists; pass --resume to keep the tiles that these options made, or "
            "--overwrite to replace them all"
        )
    return True


def _annotate_tile(job: _Job, number: int) -> dict[str, Any]:
    source = job.survey.tiles[number]
    cloud = job.survey.reader.read(source)
    with naming(source.path):
        tile = buffered(job.survey, number, cloud, job.device)
        counts = _add_classes_and_heights(cloud, tile, job)
        reached_beyond = _add_shapes(cloud, tile, job, number)
    return {
        "sha256": stage_tile(job.survey, number, job.outputs[number], cloud),
        # Every tile has a say in the threshold for outliers.
        "depends on all": reached_beyond or "outliers" in job.steps,
        "counts": {name: int(count) for name, count in counts.items()},
    }


def _add_classes_and_heights(cloud: PointCloud, tile: Buffered, job: _Job) -> dict[str, Any]:
    counts: dict[str, Any] = {"points": len(cloud)}
    if job.outliers:
        outliers = np.concatenate([job.outliers.among(*source) for source in tile.sources])
        tile.roles[outliers] = 0
        _classes(cloud)[outliers[tile.own] & ~in_classes(cloud, *NOISE)] = LOW_NOISE
        counts["outliers"] = outliers[tile.own].sum()
    if "ground" in job.steps or "height" in job.steps:
        ground = tile.ground(cloud.crs, job.ground_is_given, job.device)
    if "ground" in job.steps:
        _classes(cloud)[in_classes(cloud, GROUND)] = UNCLASSIFIED
        _classes(cloud)[ground[tile.own]] = GROUND
        counts["ground"] = ground[tile.own].sum()
    if "height" in job.steps:
        surface = GroundSurface(PointCloud(tile.points, crs=cloud.crs), ground, job.device)
        _put(cloud, HEIGHT, surface.heights(tile.own))
        counts["without height"] = (np.isnan(cloud[HEIGHT]) & is_finite(cloud.points)).sum()
    return counts


def _add_shapes(cloud: PointCloud, tile: Buffered, job: _Job, number: int) -> bool:
    """Returns whether a neighbourhood reached beyond the buffer."""
    names = ["normals"] if "normals" in job.steps else []
    if "features" in job.steps:
        names += _RATIOS
    if not names:
        return False
    shapes = shapes_of(cloud, tile.points, tile.own, [*names, "eigenvalues"], job.device)
    eigenvalues, far = shapes.pop("eigenvalues"), np.empty(0, np.intp)
    if not job.buffer_is_given:
        far = reaching_beyond(job.survey.buffer, cloud, tile.points, eigenvalues, job.device)
    if len(far):
        mend_from_all_tiles(shapes, far, job.survey, number, cloud, job.device)
    for name, values in shapes.items():
        _put(cloud, name, values)
    return len(far) > 0


def _classes(cloud: PointCloud) -> np.ndarray:
    if "classification" not in cloud:
        cloud["classification"] = np.full(len(cloud), UNCLASSIFIED, np.uint8)
    if (classes := cloud["classification"]).dtype.kind not in "iuf" or classes.ndim != 1:
        raise ValueError(f"its classification is {classes.dtype}; expected a number for each point")
    return classes


def _put(cloud: PointCloud, name: str, values: np.ndarray) -> None:
    """In place of an older one, whose stored type might round the new values."""
    if name in cloud:
        del cloud[name]
        cloud.metadata.get("extra_dimensions", {}).pop(name.lower(), None)
    cloud[name] = values
    if "version" in cloud.metadata:  # PDAL overlooks the extra dimensions of earlier ones
        cloud.metadata["version"] = max(cloud.metadata["version"], "1.4")
