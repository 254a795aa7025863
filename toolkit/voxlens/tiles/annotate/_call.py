"""`annotate_tiles`: its arguments, what it may replace, and what it reports."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from voxlens import jobs
from voxlens.cloud import check_units
from voxlens.jobs import Job
from voxlens.runtime import VERSION, as_path, opaque_to_pytorch
from voxlens.tiles._folder import input_paths, tile_folder
from voxlens.tiles._options import (
    check_resume_or_overwrite,
    checked_buffer,
    checked_ground_classes,
    checked_options,
    device_name,
    warn_of_missing_results,
)
from voxlens.tiles._passes import Pass, Settings
from voxlens.tiles._roles import (
    CLASSES,
    Census,
    check_crs_is_level,
    check_survey_is_not_in_degrees,
    open_survey,
    read_roles,
)
from voxlens.tiles._workspace import Workspace, runner
from voxlens.tiles.annotate._plan import Plan, Steps


class Annotated(NamedTuple):
    """What `annotate_tiles` did. The counts are of the tiles that it wrote.

    Attributes:
        paths: each tile's output, in the order of the inputs.
        written: how many tiles were written.
        kept: how many were kept from an earlier run.
        points: the points in the tiles that were written.
        outliers: the points that got class 7 or 18.
        spared: the outliers that kept a class above 2.
        ground: the points that have class 2 after the step `ground`.
        changes: the number of points for each `(old class, new class)`.
    """

    paths: list[Path]
    written: int
    kept: int
    points: int
    outliers: int
    spared: int
    ground: int
    changes: dict[tuple[int, int], int]


def tile_jobs() -> dict[str, Job]:
    """The jobs that can run on the tiles of one survey, by name."""
    return {name: job for name, job in jobs.JOBS.items() if job.reach and not job.compares}


@opaque_to_pytorch
def annotate_tiles(
    paths: Any,
    out: Any,
    steps: str | Iterable[str],
    *,
    reclassify: bool = False,
    ground_classes: Iterable[int] | None = None,
    buffer: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    columns: Any = None,
    crs: Any = None,
    scheduler: Any = None,
    device: Any = None,
    **options: Any,
) -> Annotated:
    """Add classes, heights or shapes to every tile, with no seams: `voxlens annotate` in Python.

    [The command's manual](command-line.md#annotate) describes the steps and options.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`.
        out: a folder, in which each tile is written under its own name.
        steps: any of `"outliers"`, `"ground"`, `"height"`, `"normals"`, `"features"` and
            `"isolated"`, as a list or as text with commas.
        reclassify: lets `outliers` and `ground` replace classes above 2.
        ground_classes: the classes that heights are measured from. By default 2, 8 and 9.
        buffer: how far a tile borrows its neighbours' points. The default leaves no seam.
        resume: keep the tiles in `out` that these options made from these inputs.
        overwrite: replace the tiles in `out`.
        columns: as in `read`, for every file.
        crs: what every tile has, as in `map_tiles`. No point is moved.
        scheduler: a Dask `Client`, or a scheduler's address. By default all runs in this process.
        options: the steps' parameters, named as the command's are: `sigmas=3`, `ground_k=8`.

    Returns:
        a named tuple of the outputs' `paths`; how many tiles were `written` and `kept`; and, in
        those written, the numbers of `points`, of `outliers` marked, of those `spared` for their
        class, of points on the `ground`, and of `changes` by `(old class, new class)`.

    Raises:
        ValueError: a tile is [damaged or unlike the first](large-surveys.md#bad-tiles), or an
            output is an input. Finished tiles stay.
        FileExistsError: a tile's output exists, and neither `resume` nor `overwrite` allows that.
        BlockingIOError: another run is writing to `out`.

    >>> vx.write("west.laz", [[x, y, 0] for x in range(5) for y in range(5)])
    >>> vx.write("east.laz", [[x, y, 0] for x in range(5, 9) for y in range(5)] + [[6, 2, 3]])
    >>> done = vx.annotate_tiles(["west.laz", "east.laz"], "classified", "ground,height")
    >>> done.ground, vx.read(done.paths[1])["HeightAboveGround"][-2:]
    (45, array([0., 3.], dtype=float32))
    """
    check_resume_or_overwrite(resume, overwrite)
    names, out = checked_steps(steps), as_path(out)
    chosen = Steps.named(names, options)
    options = checked_options(options, tile_jobs().values(), chosen.in_use)
    classes = checked_ground_classes(ground_classes, chosen.needs_ground)
    settings = Settings(options, checked_buffer(buffer), device_name(device))

    attributes = sorted({name for job in chosen.in_use for name in job.reads} - {CLASSES})
    reader, tiles = open_survey(input_paths(paths, out), columns, crs, attributes)
    check_units(reader.schema)
    needs_metres = any(job.needs_metres for job in chosen.in_use)
    if needs_metres:
        check_crs_is_level(reader)
    widest_buffer = max(settings.buffer_for(job, reader.schema) for job in chosen.in_use)

    # Tiles that another version made are not kept, since its methods may differ.
    recipe = VERSION, names, options, reclassify, classes, settings.buffer, columns, reader.crs
    with (
        runner(scheduler, settings.device) as run,
        tile_folder(out, tiles, "annotate", recipe) as folder,
    ):
        keeps_tiles = folder.keeps_finished_tiles(overwrite, resume)
        with folder.resumable_scratch() as scratch_folder:
            if keeps_tiles and folder.is_finished():
                return _summary(folder.outputs, [])
            work = Workspace(scratch_folder, run)
            survey, censuses = read_roles(work, reader, tiles, widest_buffer, classes, attributes)
            if needs_metres:
                check_survey_is_not_in_degrees(reader, Census.joined(censuses))
            plan = Plan(Pass(survey, settings), chosen, censuses, classes, reclassify)
            results = plan.run(work, folder, keeps_tiles)
    for job in chosen.attributes:
        missing = sum(result["missing"].get(job.name, 0) for result in results)
        warn_of_missing_results(job, options, missing)
    return _summary(folder.outputs, results)


def checked_steps(steps: Any) -> list[str]:
    """Their names, in the order in which they run."""
    known = tile_jobs()
    listed = [name.strip() for name in steps.split(",")] if isinstance(steps, str) else steps
    if not isinstance(listed, Iterable):
        raise TypeError(f"steps is {steps!r}; expected any of {','.join(known)}")
    names = set(listed)
    if not names or not names.issubset(known):
        raise ValueError(f"steps is {steps!r}; expected any of {','.join(known)}")
    return [name for name in known if name in names]


def _summary(outputs: list[Path], results: list[dict[str, Any]]) -> Annotated:
    counts, changes = Counter[str](), Counter[tuple[int, int]]()
    for result in results:
        counts.update(result["counts"])
        changes.update({(old, new): count for old, new, count in result["changes"]})
    return Annotated(
        outputs,
        written=len(results),
        kept=len(outputs) - len(results),
        points=counts["points"],
        outliers=counts["outliers"],
        spared=counts["spared"],
        ground=counts["ground"],
        changes=dict(sorted(changes.items())),
    )
