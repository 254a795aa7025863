"""The last pass of `compare_tiles`, which writes one earlier tile with the change at its points."""

from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import PointCloud
from voxlens.jobs import Job
from voxlens.tiles._folder import add_results, stage_tile
from voxlens.tiles._parts import Part
from voxlens.tiles._passes import LoadedTile, Pass
from voxlens.tiles._reading import naming
from voxlens.tiles._survey import Survey
from voxlens.tiles.compare._advice import count_results


class Comparison(NamedTuple):
    """What all tiles share."""

    job: Job
    earlier: Pass
    later: Survey
    outputs: list[Path]

    @property
    def buffer(self) -> float:
        return self.earlier.buffer_for(self.job)


def compare_tile(comparison: Comparison, number: int) -> dict[str, Any]:
    tile = LoadedTile(comparison.earlier, number)
    with naming(tile.path):
        counts = _add_change(comparison, tile)
    output = comparison.outputs[number]
    sha256 = stage_tile(comparison.earlier.survey, number, output, tile.cloud)
    return {"sha256": sha256, "counts": counts}


def _add_change(comparison: Comparison, tile: LoadedTile) -> dict[str, int]:
    """Returns the summary's counts. What it borrows is freed before the tile is written."""
    job, later, settings = comparison.job, comparison.later, comparison.earlier.settings
    around = tile.surroundings(job, revised=False)
    around.borrow_buffer(comparison.buffer)
    before = around.cloud()
    core = before[around.own]
    reached = Part.joined([later.strays.take(slice(0)), *around.points_of(later)]).in_order()
    after = PointCloud(reached.cloud.points, crs=later.reader.schema.crs)
    results = job.run(before, settings.options, settings.device, after=after, core=core)
    add_results(tile.cloud, job, results)
    return count_results(results, core.points, after.points, settings)
