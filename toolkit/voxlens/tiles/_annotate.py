"""Adding classes, heights and shapes to every tile of a survey."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import FEATURES
from voxlens.cloud import (
    GROUND,
    GROUND_CLASSES,
    HIGH_NOISE,
    LOW_NOISE,
    UNCLASSIFIED,
    PointCloud,
    Role,
    check_units,
)
from voxlens.io import suffix_of
from voxlens.survey import GroundSurface
from voxlens.tiles._buffers import Survey, surveyed
from voxlens.tiles._distant import Lookup
from voxlens.tiles._folder import TileFolder, input_digests, input_paths, stage_tile, tile_folder
from voxlens.tiles._ground import (
    Ground,
    GroundOptions,
    all_tiles,
    has_classified_ground,
    unclassified_tiles,
    warn_of_no_ground,
)
from voxlens.tiles._outliers import Outliers, find_isolated, find_statistical, is_high
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import (
    Buffered,
    Findings,
    buffered,
    check_level,
    check_metres,
    lend_roles,
    near_buffer,
    open_survey,
)
from voxlens.tiles._scratch import scratch, stopped_runs
from voxlens.tiles._shapes import mend_from_all_tiles, reaching_beyond, shapes_of
from voxlens.tiles._workspace import Workspace, runner

ANNOTATIONS = ("outliers", "ground", "height", "normals", "features")
HEIGHT = "HeightAboveGround"
_RATIOS = [name for name in FEATURES if name not in ("eigenvalues", "normals", "count")]


class Summary(NamedTuple):
    """`changes` counts points by their class before and after.

    `totals` counts the tiles that were `written` and `kept`; and in the first, the `points`, the
    `outliers` that were marked, those `spared` for their class, and the points of the `ground`.
    """

    totals: Counter[str]
    changes: Counter[tuple[int, int]]


class _Options(NamedTuple):
    """All that decides the results, but for the inputs."""

    steps: tuple[str, ...]
    sigmas: float | None
    reclassify: bool
    ground: GroundOptions
    buffer: float | None

    @property
    def needs_ground(self) -> bool:
        return "ground" in self.steps or "height" in self.steps

    @property
    def needs_metres(self) -> bool:
        return self.needs_ground or ("outliers" in self.steps and self.sigmas is None)


class _Plan(NamedTuple):
    """One survey under three buffers.

    Outliers, ground and the rest are stages, and each borrows the neighbours' results of the stage
    before. So a tile is `decided` by what lies within the sum of their buffers.

    Attributes:
        near: for outliers, heights and shapes.
        wide: for finding the ground, in the tiles of `finding`.
        leaves_ground: whether the step `ground` leaves a survey whose classes name its ground.
    """

    near: Survey
    wide: Survey
    decided: Survey
    finding: frozenset[int]
    leaves_ground: bool


class _Job(NamedTuple):
    options: _Options
    plan: _Plan
    outliers: Outliers | None
    ground: Ground
    outputs: list[Path]
    device: str | None


def annotate(
    inputs: Any,
    folder: Path,
    steps: Collection[str],
    *,
    sigmas: float | None,
    reclassify: bool,
    ground: GroundOptions,
    buffer: float | None,
    overwrite: bool,
    resume: bool,
    scheduler: str | None,
    device: str | None,
    columns: Any,
    crs: Any,
    release: str,
) -> Summary:
    """Tiles that another `release` of voxlens made are not kept, since its methods may differ."""
    reader, tiles = open_survey(input_paths(inputs, folder), columns, crs)
    options = _Options(tuple(sorted(steps)), sigmas, reclassify, ground, buffer)
    check_units(reader.schema)
    if options.needs_metres:
        check_level(reader)
    near, wide = near_buffer(reader), ground.buffer(reader) if options.needs_ground else 0
    if buffer is not None:
        near = wide = buffer
    with tile_folder(folder, tiles, "annotate", (release, options, columns, reader.crs)) as out:
        keeps = _keeps_finished_tiles(out, overwrite, resume)
        with (
            runner(scheduler, device) as run,
            scratch(out.hidden, f"{out.job}-{out.survey}") as scratch_folder,
        ):
            if keeps and out.is_finished():
                return _summary([], len(tiles))
            work, lender = Workspace(scratch_folder, run), partial(lend_roles, ground.classes)
            survey, findings = surveyed(work, reader, tiles, max(near, wide), lender)
            if options.needs_metres:
                check_metres(reader, findings)
            plan = _plan(options, survey, findings, near, wide)
            common = options.needs_ground and (has_classified_ground(findings), plan.leaves_ground)
            digests = input_digests(plan.decided, findings, common)
            pending = out.outdated(digests) if keeps else list(range(len(tiles)))
            outliers, its_ground = _find_outliers_and_ground(work, options, plan, pending, device)
            job = _Job(options, plan, outliers, its_ground, out.outputs, device)
            results = out.write(work, "annotating", _annotate_tile, job, pending, digests)
    summary = _summary(results, len(tiles))
    warn_of_no_ground(summary.totals["without height"])
    return summary


def _plan(
    options: _Options, survey: Survey, findings: list[Findings], near: float, wide: float
) -> _Plan:
    finding = frozenset[int]()
    if "ground" in options.steps:
        finding = all_tiles(findings)
    elif "height" in options.steps:
        finding = unclassified_tiles(findings, options.ground)
    leaves_ground = "ground" in options.steps and (
        options.reclassify
        or has_classified_ground(findings)
        or any(found["least class"] <= GROUND for found in findings)
    )
    total = near if "outliers" in options.steps else 0
    if finding:
        total += wide
    if {"height", "normals", "features"}.intersection(options.steps):
        total += near
    return _Plan(
        near=replace(survey, buffer=near),
        wide=replace(survey, buffer=wide),
        decided=replace(survey, buffer=total),
        finding=finding,
        leaves_ground=leaves_ground,
    )


def _find_outliers_and_ground(
    work: Workspace, options: _Options, plan: _Plan, pending: list[int], device: str | None
) -> tuple[Outliers | None, Ground]:
    """Wherever the pending tiles will ask for them."""
    lending, outliers = plan.near.with_neighbors(pending), None
    if pending and "outliers" in options.steps:
        if options.sigmas is None:
            numbers = lending | plan.wide.with_neighbors(lending & plan.finding)
            outliers = find_isolated(work, plan.near, numbers, options.reclassify, device)
        else:
            outliers = find_statistical(work, plan.near, options.sigmas, options.reclassify, device)
    ground = Ground(plan.wide, options.ground, plan.finding, outliers, device)
    ground.find(work, lending)
    return outliers, ground


def _summary(results: list[dict[str, Any]], tiles: int) -> Summary:
    summary = Summary(Counter(written=len(results), kept=tiles - len(results)), Counter())
    for result in results:
        summary.totals.update(result["counts"])
        summary.changes.update({(old, new): count for old, new, count in result["changes"]})
    return summary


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
    survey, steps = job.plan.near, job.options.steps
    cloud = survey.reader.read(survey.tiles[number])
    with naming(survey.tiles[number].path):
        tile = buffered(survey, number, cloud, job.device, job.options.ground.classes)
        classes, counts, changes = tile.classes.copy(), {"points": len(cloud)}, []
        if job.outliers:
            marked = job.outliers.to_mark(tile)
            classes[marked] = LOW_NOISE
            classes[tile.own][_high_outliers(job, number, cloud, tile, marked)] = HIGH_NOISE
            tile = tile.without(marked)
            counts["outliers"] = marked[tile.own].sum()
            counts["spared"] = (job.outliers.among(tile) & tile.has(Role.USABLE))[tile.own].sum()
        ground = job.ground.among(tile)
        if job.plan.leaves_ground:
            ground = _classify_ground(classes, tile, ground, job.options)
            counts["ground"] = (ground & (classes == GROUND))[tile.own].sum()
        if "outliers" in steps or "ground" in steps:
            changes = _change_classes(cloud, tile.classes[tile.own], classes[tile.own])
        if "height" in steps:
            counts["without height"] = _add_heights(cloud, tile, ground, job.device)
        depends_on_all = _add_shapes(cloud, tile, job, number)
    if job.outliers and job.outliers.far_reaching & job.plan.decided.with_neighbors([number]):
        depends_on_all = True
    return {
        "sha256": stage_tile(survey, number, job.outputs[number], cloud),
        "depends on all": depends_on_all,
        "counts": {name: int(count) for name, count in counts.items()},
        "changes": changes,
    }


def _high_outliers(
    job: _Job, number: int, cloud: PointCloud, tile: Buffered, marked: np.ndarray
) -> np.ndarray:
    """The tile's rows that get class 18, which LAS has from point format 6 on."""
    is_las = suffix_of(job.outputs[number]) in (".las", ".laz")
    rows = np.flatnonzero((marked & tile.has(Role.FINITE))[tile.own])
    if not (len(rows) and is_las and cloud.metadata.get("point_format", 6) >= 6):
        return rows[:0]
    lookup = Lookup(job.plan.near, number, cloud, job.device, usable_only=True)
    return rows[is_high(lookup, tile, rows)]


def _classify_ground(
    classes: np.ndarray, tile: Buffered, found: np.ndarray, options: _Options
) -> np.ndarray:
    """Changes `classes`, and returns the ground that they then name.

    So a roof that keeps class 6 is no ground, even where it was found to be, and water is.
    """
    may_change = tile.may_change(options.reclassify)
    classes[may_change & (classes == GROUND)] = UNCLASSIFIED
    classes[may_change & found] = GROUND
    ground_classes = (GROUND, *(options.ground.classes or GROUND_CLASSES))
    return tile.has(Role.USABLE) & np.isin(classes, ground_classes)


def _change_classes(cloud: PointCloud, old: np.ndarray, new: np.ndarray) -> list[list[int]]:
    """Returns each kind of change as the old class, the new one, and how many points made it."""
    rows = np.flatnonzero(old != new)
    _classes(cloud)[rows] = new[rows]
    kinds, counts = np.unique(old[rows].astype(int) * 256 + new[rows], return_counts=True)
    return np.column_stack([*np.divmod(kinds, 256), counts]).tolist()


def _add_heights(cloud: PointCloud, tile: Buffered, ground: np.ndarray, device: str | None) -> int:
    """Returns how many usable points have none."""
    heights = GroundSurface(tile.cloud(), ground, device).heights(tile.own)
    with np.errstate(over="ignore"):  # of a stray
        _put(cloud, HEIGHT, heights.astype(np.float32))
    return int((np.isnan(heights) & tile.has(Role.USABLE)[tile.own]).sum())


def _add_shapes(cloud: PointCloud, tile: Buffered, job: _Job, number: int) -> bool:
    """Returns whether a neighbourhood reached beyond the buffer."""
    names = ["normals"] if "normals" in job.options.steps else []
    if "features" in job.options.steps:
        names += _RATIOS
    if not names:
        return False
    shapes = shapes_of(cloud, tile.points, tile.own, [*names, "eigenvalues"], job.device)
    eigenvalues, far = shapes.pop("eigenvalues"), np.empty(0, np.intp)
    if job.options.buffer is None:
        far = reaching_beyond(job.plan.near.buffer, cloud, tile.points, eigenvalues, job.device)
    if len(far):
        lookup = Lookup(job.plan.near, number, cloud, job.device, usable_only=False)
        mend_from_all_tiles(shapes, far, lookup)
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
