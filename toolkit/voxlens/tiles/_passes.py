"""Running jobs on the tiles of a survey, in passes that build on each other.

Noise and the ground each have a pass in which every tile decides for its own points. Later passes
borrow those decisions with the points, so two tiles never disagree about a point.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, Role, parsed_crs
from voxlens.jobs import Job, Results
from voxlens.tiles._parts import Part
from voxlens.tiles._reading import naming
from voxlens.tiles._roles import CLASSES
from voxlens.tiles._scratch import save_arrays
from voxlens.tiles._surroundings import BufferedTile
from voxlens.tiles._survey import Survey
from voxlens.tiles._workspace import Workspace

_BUFFER_FOR_NEIGHBORS = 50.0  # metres; the few neighbours beyond it are read from their tiles

# Returns a part with the roles and classes that an earlier pass has given its points.
Revision = Callable[[Part], Part]


class Settings(NamedTuple):
    """What the user chose. `options` has the jobs' parameters, and `buffer` may be None."""

    options: Mapping[str, Any]
    buffer: float | None
    device: str | None

    def buffer_for(self, job: Job, schema: PointCloud) -> float:
        """Also refuses options that do not fit together, even if the buffer is the user's."""
        reach = job.reach_in(schema, self.options)
        if self.buffer is not None:
            return self.buffer
        if not reach.neighbors:
            return reach.distance
        crs = parsed_crs(schema.crs)  # which may be geocentric, and then has no level unit
        metres = crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else 1
        return max(reach.distance, _BUFFER_FOR_NEIGHBORS / metres)


@dataclass(frozen=True)
class Pass:
    """What every task of a pass shares."""

    survey: Survey
    settings: Settings
    revisions: tuple[Revision, ...] = ()

    def after(self, revision: Revision) -> "Pass":
        return Pass(self.survey, self.settings, (*self.revisions, revision))

    def revise(self, part: Part) -> Part:
        for revision in self.revisions:
            part = revision(part)
        return part

    def buffer_for(self, job: Job) -> float:
        return self.settings.buffer_for(job, self.survey.reader.schema)


class LoadedTile:
    """One tile in memory, during one task.

    Attributes:
        cloud: as it was read.
        census: of the whole tile, as the file has it.
        original: its roles and classes, as the file has them.
        revised: the same, after the earlier passes.
    """

    def __init__(self, current: Pass, number: int) -> None:
        survey = current.survey
        self._pass, self.number, self.path = current, number, survey.tiles[number].path
        self.cloud = survey.reader.read(survey.tiles[number])
        with naming(self.path):
            selected, self.census = survey.select(self.cloud)
            self.original = Part.of_tile(number, selected)
        self.revised = current.revise(self.original)
        self.looked_beyond_buffer = False

    def run(self, job: Job) -> Results:
        settings = self._pass.settings
        tile = self.surroundings(job, revised=depends_on_classes(job))
        with naming(self.path):
            results = job.run_on_tile(tile, settings.options, settings.device)
        self.looked_beyond_buffer |= tile.looked_beyond_buffer
        return results

    def surroundings(self, job: Job, *, revised: bool) -> BufferedTile:
        current = self._pass
        return BufferedTile(
            current.survey,
            self.number,
            self.cloud,
            self.revised if revised else self.original,
            job,
            buffer=current.buffer_for(job),
            is_buffer_fixed=current.settings.buffer is not None,
            revise=current.revise if revised else lambda part: part,
            device=current.settings.device,
        )


def depends_on_classes(job: Job) -> bool:
    return job.takes is not Role.FINITE or job.needs_ground or CLASSES in job.reads


class SavedValues(NamedTuple):
    """One job's result for each point of some tiles, in a scratch file for each tile.

    The strays' values are in memory too, since a tile may borrow a stray from every other tile.

    Attributes:
        summaries: by tile, what `summarize` made of its values.
        far_reaching: the tiles whose values depend on points beyond their buffer.
    """

    folder: Path
    job: str
    stray_ids: np.ndarray
    stray_values: np.ndarray
    summaries: dict[int, Any]
    far_reaching: frozenset[int]

    def of(self, part: Part) -> np.ndarray:
        """As floats. A flag is 0 or 1."""
        values = np.empty(len(part.ids), np.float64)
        is_stray = np.isin(part.ids, self.stray_ids)
        values[is_stray] = self.stray_values[np.searchsorted(self.stray_ids, part.ids[is_stray])]
        others = np.flatnonzero(~is_stray)
        tiles, rows = part.tiles[others], part.rows[others]
        edges = [0, *np.flatnonzero(np.diff(tiles)) + 1, len(others)] if len(others) else []
        for start, stop in itertools.pairwise(edges):
            saved = np.load(_values_file(self.folder, self.job, tiles[start]), mmap_mode="r")
            values[others[start:stop]] = saved[rows[start:stop]]
        return values


def save_values(
    work: Workspace,
    stage: str,
    current: Pass,
    job: Job,
    numbers: Iterable[int],
    summarize: Callable[[np.ndarray], Any] = len,
) -> SavedValues:
    """Runs a job that has one number or flag for each point, on these tiles."""
    numbers, strays = sorted(numbers), current.survey.strays
    results = work.each(stage, _save_tile_values, (current, job, summarize), numbers)
    by_tile = dict(zip(numbers, results, strict=True))
    return SavedValues(
        work.folder,
        job.name,
        strays.ids[np.isin(strays.tiles, numbers)],
        np.array([value for result in results for value in result["strays"]], np.float64),
        {number: result["summary"] for number, result in by_tile.items()},
        frozenset(number for number, result in by_tile.items() if result["far reaching"]),
    )


def _save_tile_values(shared: tuple[Pass, Job, Callable], number: int) -> dict[str, Any]:
    current, job, summarize = shared
    tile = LoadedTile(current, number)
    [values] = tile.run(job).values()
    save_arrays(_values_file(current.survey.folder, job.name, number), values)
    return {
        "strays": values[current.survey.strays_of(number).rows].tolist(),
        "summary": summarize(values),
        "far reaching": tile.looked_beyond_buffer,
    }


def _values_file(folder: Path, job: str, number: int) -> Path:
    return folder / f"{job} {number}.npy"
