"""`compare_tiles`: its arguments, the order of its passes, and what it reports."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from voxlens import jobs
from voxlens.cloud import check_comparable, z_scale
from voxlens.jobs import Job
from voxlens.runtime import VERSION, as_path, opaque_to_pytorch
from voxlens.tiles._folder import Inputs, input_digests, input_paths, tile_folder
from voxlens.tiles._options import check_resume_or_overwrite, device_name
from voxlens.tiles._output import leaving_no_empty_folder
from voxlens.tiles._passes import Pass, Settings
from voxlens.tiles._roles import open_survey, read_roles
from voxlens.tiles._scratch import digest
from voxlens.tiles._survey import read_lending_survey
from voxlens.tiles._workspace import Workspace, runner
from voxlens.tiles.compare._advice import warn_if_little_was_measured
from voxlens.tiles.compare._overlap import check_declared_overlap, later_tiles_reached
from voxlens.tiles.compare._tile import Comparison, compare_tile

_ROUNDING = 1 + 1e-5  # so that a point at the very edge of the job's reach is borrowed


class Compared(NamedTuple):
    """What `compare_tiles` did. The counts are of the tiles that it wrote.

    Attributes:
        paths: each earlier tile's output, in the order of the inputs.
        written: how many tiles were written.
        kept: how many were kept from an earlier run.
        points: the points in the tiles that were written.
        measured: the points that have a distance.
        significant: the points whose distance is significant.
    """

    paths: list[Path]
    written: int
    kept: int
    points: int
    measured: int
    significant: int


def comparing_job() -> Job:
    """The job, with its parameters under the function's own names.

    Their other names only keep them apart from those of other jobs, and this one runs alone.
    """
    parameters = (replace(each, name=each.argument) for each in jobs.CHANGE.parameters)
    return replace(jobs.CHANGE, parameters=tuple(parameters))


@opaque_to_pytorch
def compare_tiles(
    before: Any,
    after: Any,
    out: Any,
    radius: float,
    *,
    normal_radius: float | None = None,
    depth: float | None = None,
    registration_error: float = 0.0,
    resume: bool = False,
    overwrite: bool = False,
    columns: Any = None,
    crs: Any = None,
    scheduler: Any = None,
    device: Any = None,
) -> Compared:
    """`m3c2` of two surveys that may be tiled differently: `voxlens compare` in Python.

    Each earlier tile is written with the results of `m3c2` as attributes, and with no seams. Memory
    follows one earlier tile and what it reaches. See [the command](command-line.md#compare).

    Args:
        before: the earlier survey's files, or patterns such as `"2010/*.laz"`.
        after: the later survey's.
        out: a folder, in which each earlier tile is written under its own name.
        radius: as in `m3c2`. So are `normal_radius`, `depth` and `registration_error`.
        resume: keep the tiles in `out` that these options made from these inputs.
        overwrite: replace the tiles in `out`.
        columns: as in `read`, for every file of both surveys.
        crs: what every tile of both surveys has, as in `map_tiles`. No point is moved.
        scheduler: a Dask `Client`, or a scheduler's address. By default all runs in this process.

    Returns:
        a named tuple of the outputs' `paths`; how many tiles were `written` and `kept`; and, in
        those written, the numbers of `points`, of those `measured`, which have a distance, and of
        those whose distance is `significant`.

    Raises:
        ValueError: the surveys have different CRSs or vertical datums, are in degrees, or do not
            overlap; a tile is [damaged or unlike the first](large-surveys.md#bad-tiles) of its
            survey; an output is an input; or `out` holds the later survey. Finished tiles stay.
        FileExistsError: a tile's output exists, and neither `resume` nor `overwrite` allows that.
        BlockingIOError: another run is writing to `out`.

    >>> floor = np.mgrid[:9, :9, :1].reshape(3, -1).T
    >>> vx.write("west.laz", floor[:45])
    >>> vx.write("east.laz", floor[45:])
    >>> vx.write("later.laz", floor + [0, 0, 0.5])
    >>> done = vx.compare_tiles(["west.laz", "east.laz"], "later.laz", "change", 1)
    >>> done.significant, vx.read(done.paths[1])["distance"][:3]
    (81, array([0.5, 0.5, 0.5]))
    """
    check_resume_or_overwrite(resume, overwrite)
    job, out = comparing_job(), as_path(out)
    options = _checked_arguments(
        job,
        radius=radius,
        normal_radius=normal_radius,
        depth=depth,
        registration_error=registration_error,
    )
    reader, tiles = open_survey(input_paths(before, out), columns, crs)
    later_reader, later_tiles = open_survey(input_paths(after, out), columns, crs)
    check_comparable(before=reader.schema, after=later_reader.schema)
    buffer = job.reach_in(reader.schema, options).distance * _ROUNDING
    settings = Settings(options, buffer, device_name(device))
    check_declared_overlap(tiles, later_tiles, buffer)

    # Tiles that another version made are not kept, since its methods may differ.
    recipe = VERSION, options, columns, reader.crs
    with (
        runner(scheduler, settings.device) as run,
        leaving_no_empty_folder(out),
        tile_folder(out, tiles, "compare", recipe, later_tiles) as folder,
    ):
        keeps_tiles = folder.keeps_finished_tiles(overwrite, resume)
        with folder.resumable_scratch() as scratch_folder:
            if keeps_tiles and folder.is_finished():
                return _summary(folder.outputs, [], options)
            work = Workspace(scratch_folder, run)
            earlier = read_roles(work, reader, tiles, buffer, None)[0]
            later = read_lending_survey(work, later_reader, later_tiles, earlier, buffer)
            comparison = Comparison(job, Pass(earlier, settings), later, folder.outputs)
            digests = _digests(comparison, later_tiles_reached(work, comparison))
            pending = folder.outdated(digests) if keeps_tiles else list(range(len(tiles)))
            results = folder.write(work, "comparing", compare_tile, comparison, pending, digests)
    return _summary(folder.outputs, results, options)


def _checked_arguments(job: Job, **given: Any) -> dict[str, Any]:
    """None is checked like any other value, unless it is the function's default."""
    for parameter in job.parameters:
        if given[parameter.name] is not None or job.default_of(parameter) is not None:
            given[parameter.name] = parameter.checked(given[parameter.name])
    return given


def _digests(comparison: Comparison, reached: list[list[int]]) -> Inputs:
    """An output's inputs are the earlier tiles around it, and the later ones that it reaches."""
    later = comparison.later
    # These hold for every tile, even one that reaches no later point.
    rules = later.reader.schema.points.dtype.str, z_scale(later.reader.schema)
    earlier = input_digests(comparison.earlier.survey, comparison.buffer, rules)
    near = [
        digest((around, sorted(later.checksums[number] for number in numbers)))
        for around, numbers in zip(earlier.near, reached, strict=True)
    ]
    return Inputs(near, digest((earlier.everything, later.checksums)))


def _summary(outputs: list[Path], results: list[dict], options: dict[str, Any]) -> Compared:
    counts, kept = Counter[str](), len(outputs) - len(results)
    for result in results:
        counts.update(result["counts"])
    if not kept:  # a few tiles say nothing of the survey
        warn_if_little_was_measured(counts, options)
    return Compared(
        outputs,
        written=len(results),
        kept=kept,
        points=counts["points"],
        measured=counts["measured"],
        significant=counts["significant"],
    )
