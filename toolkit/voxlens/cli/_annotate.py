"""`voxlens annotate`: tiles to tiles, with classes, heights or shapes added."""

import argparse

from voxlens.cli._messages import folder_summary
from voxlens.cli._options import (
    add_buffer,
    add_columns,
    add_crs,
    add_device,
    add_ground_classes,
    add_inputs,
    add_job_options,
    add_resume_or_overwrite,
    add_scheduler,
    add_tile_folder,
    as_keywords,
    option_type,
    plain_help,
)
from voxlens.jobs import GROUND, OUTLIERS
from voxlens.runtime import counted
from voxlens.tiles import annotate_tiles, checked_steps, tile_jobs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    jobs = tile_jobs()
    described = "; ".join(f"{name} ({job.summary})" for name, job in jobs.items())
    add_inputs(parser)
    add_tile_folder(parser)
    parser.add_argument(
        "--with",
        required=True,
        type=option_type(checked_steps, f"any of {','.join(jobs)}"),
        action="extend",
        dest="steps",
        metavar="LIST",
        help=plain_help(f"any of these, with commas between them: {described}"),
    )
    parser.add_argument(
        "--reclassify",
        action="store_true",
        help="let outliers and ground replace any class (default: only classes 0, 1 and 2)",
    )
    add_ground_classes(parser)
    add_job_options(parser, jobs.values())
    add_buffer(parser)
    add_columns(parser)
    add_crs(parser)
    add_resume_or_overwrite(parser)
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    options = as_keywords(args, "inputs", "output", "steps")
    done = annotate_tiles(args.inputs, args.output, args.steps, **options)
    parts = [f"{counted(done.written, 'tile')} of {counted(done.points, 'point')}"]
    if OUTLIERS.name in args.steps:
        parts.append(counted(done.outliers, "outlier"))
    if GROUND.name in args.steps:
        parts.append(f"{done.ground:,} on the ground")
    print(folder_summary(args.output, parts, done.kept))
    for (old, new), count in done.changes.items():
        print(f"  class {old} to {new}: {count:,}")
    if done.spared:
        print(f"  outliers left in a class above 2, without --reclassify: {done.spared:,}")
    return 0
