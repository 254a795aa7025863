"""The last pass of `annotate_tiles`, which writes one tile with its new classes and attributes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import GROUND, HIGH_NOISE, LOW_NOISE, UNCLASSIFIED, PointCloud, Role
from voxlens.io import suffix_of
from voxlens.jobs import Job
from voxlens.tiles._folder import add_results, stage_tile
from voxlens.tiles._passes import LoadedTile, Pass
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import CLASSES, has_role
from voxlens.tiles.annotate._noise import Noise, is_high_noise, noise_job


class TileTask(NamedTuple):
    """What all tiles share. `reach` is the sum of the passes' buffers."""

    last_pass: Pass
    jobs: list[Job]
    noise: Noise | None
    counts_ground: bool
    changes_classes: bool
    reach: float
    outputs: list[Path]


def annotate_tile(task: TileTask, number: int) -> dict[str, Any]:
    survey, tile = task.last_pass.survey, LoadedTile(task.last_pass, number)
    old, new = tile.original.cloud[CLASSES], tile.revised.cloud[CLASSES].copy()
    usable = has_role(tile.revised.cloud, Role.USABLE)
    counts = {"points": len(tile.cloud)}
    if task.noise:
        marked = (new == LOW_NOISE) & (old != LOW_NOISE)
        new[_high_noise(task, tile, marked)] = HIGH_NOISE
        counts["outliers"] = int(marked.sum())
        counts["spared"] = int((task.noise.outliers_in(tile.original) & usable).sum())
    if task.counts_ground:
        counts["ground"] = int((usable & (new == GROUND)).sum())

    # All jobs run before the tile changes, so that none sees another's results.
    results = [(job, tile.run(job)) for job in task.jobs]
    missing, changes = {}, []
    with naming(tile.path):
        if task.changes_classes:
            changes = _change_classes(tile.cloud, old, new)
        for job, arrays in results:
            add_results(tile.cloud, job, arrays)
            if job.if_missing:
                missing[job.name] = int((np.isnan(arrays[job.writes[0]]) & usable).sum())

    depends_on_all = tile.looked_beyond_buffer
    if task.noise and task.noise.scores.far_reaching & survey.with_neighbors([number], task.reach):
        depends_on_all = True
    return {
        "sha256": stage_tile(survey, number, task.outputs[number], tile.cloud),
        "depends on all": depends_on_all,
        "counts": counts,
        "missing": missing,
        "changes": changes,
    }


def _high_noise(task: TileTask, tile: LoadedTile, marked: np.ndarray) -> np.ndarray:
    """The rows that get class 18, which LAS has from point format 6 on."""
    is_las = suffix_of(task.outputs[tile.number]) in (".las", ".laz")
    has_class_18 = is_las and tile.cloud.metadata.get("point_format", 6) >= 6
    rows = np.flatnonzero(marked & has_role(tile.original.cloud, Role.FINITE))
    if not (has_class_18 and len(rows)):
        return rows[:0]
    with naming(tile.path):
        return rows[is_high_noise(tile, noise_job(task.last_pass.settings.options), rows)]


def _change_classes(cloud: PointCloud, old: np.ndarray, new: np.ndarray) -> list[list[int]]:
    """Returns each kind of change as the old class, the new one, and how many points made it."""
    rows = np.flatnonzero(old != new)
    kinds, counts = np.unique(old[rows].astype(int) * 256 + new[rows], return_counts=True)
    if "classification" not in cloud:
        cloud["classification"] = np.full(len(cloud), UNCLASSIFIED, np.uint8)
    classes = cloud["classification"]
    if classes.dtype.kind not in "iuf" or classes.ndim != 1:
        raise ValueError(f"its classification is {classes.dtype}; expected a number for each point")
    classes[rows] = new[rows]
    return np.column_stack([*np.divmod(kinds, 256), counts]).tolist()
