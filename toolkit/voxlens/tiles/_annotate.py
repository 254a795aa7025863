"""Adding classes, heights and shapes to every tile of a survey."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.analysis import FEATURES, features
from voxlens.cloud import PointCloud, check_units, is_finite
from voxlens.survey import GROUND, LOW_NOISE, NOISE, UNCLASSIFIED, GroundSurface, in_classes
from voxlens.tiles._buffers import Survey, surveyed
from voxlens.tiles._map import prepared_outputs, write_tile
from voxlens.tiles._outliers import Outliers, find_outliers
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import (
    Buffered,
    buffered,
    default_buffer,
    has_given_ground,
    lend_roles,
    open_survey,
    warn_of_no_ground,
)
from voxlens.tiles._workspace import runner, workspace

ANNOTATIONS = ("outliers", "ground", "height", "normals", "features")
HEIGHT = "HeightAboveGround"
_RATIOS = [name for name in FEATURES if name not in ("eigenvalues", "normals", "count")]
_STAGE = "annotating"


class _Job(NamedTuple):
    survey: Survey
    outputs: list[Path]
    steps: Collection[str]
    outliers: Outliers | None
    ground_is_given: bool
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
) -> Counter[str]:
    """Returns how many tiles were written and kept, and the points, outliers and ground written."""
    reader, tiles = open_survey(inputs, columns)
    paths, heights = [tile.path for tile in tiles], "height" in steps
    reach = buffer
    if reach is None:
        reach = default_buffer(reader, finding=heights or "ground" in steps, heights=heights)
    if {"outliers", "normals", "features"}.intersection(steps):
        check_units(reader.schema)
    outputs, everything = prepared_outputs(paths, folder.absolute()), range(len(tiles))
    absent = [number for number in everything if not outputs[number].exists()]

    def to_write() -> list[int]:
        if not (overwrite or resume) and (there := [path for path in outputs if path.exists()]):
            advice = "pass --resume to keep such tiles, or --overwrite to replace them"
            raise FileExistsError(f"{folder / there[0].name} exists; {advice}")
        return list(everything) if overwrite else absent

    identity = "annotate", tiles, sorted(steps), sigmas, buffer, columns
    with runner(scheduler, device) as run, workspace(folder, paths, identity, run) as work:
        pending = sorted({*work.once("to write", to_write), *(everything if overwrite else absent)})
        if not pending:
            return Counter(kept=len(tiles))
        survey, findings = surveyed(work, reader, tiles, reach, lend_roles)
        is_given = False
        if heights or "ground" in steps:
            is_given = has_given_ground(findings, wanted="ground" not in steps)
        near = survey
        if buffer is None:
            near = replace(survey, buffer=default_buffer(reader, finding=False, heights=True))
        outliers = find_outliers(work, near, sigmas, device) if "outliers" in steps else None
        for number in absent:
            work.forget(_STAGE, number)
        job = _Job(near if is_given else survey, outputs, steps, outliers, is_given, device)
        counts = work.each(_STAGE, _annotate_tile, job, pending)
    totals = sum(
        map(Counter, counts), Counter(written=len(pending), kept=len(tiles) - len(pending))
    )
    warn_of_no_ground(totals["without height"])
    return totals


def _annotate_tile(job: _Job, number: int) -> dict[str, int]:
    source = job.survey.tiles[number]
    cloud = job.survey.reader.read(source)
    with naming(source.path):
        counts = _add_to(cloud, buffered(job.survey, number, cloud, job.device), job)
    write_tile(job.outputs[number], cloud, source.path)
    return {name: int(count) for name, count in counts.items()}


def _add_to(cloud: PointCloud, tile: Buffered, job: _Job) -> dict[str, Any]:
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
    if names := ["normals"] * ("normals" in job.steps) + _RATIOS * ("features" in job.steps):
        for name, values in features(tile.points, names=names, device=job.device).items():
            _put(cloud, name, values[tile.own])
    return counts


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
