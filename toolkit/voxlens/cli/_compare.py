"""`voxlens compare`: the earlier survey's tiles, with the change since."""

import argparse

from voxlens.cli._messages import folder_summary
from voxlens.cli._options import (
    add_columns,
    add_crs,
    add_device,
    add_job_options,
    add_resume_or_overwrite,
    add_scheduler,
    add_tile_folder,
    as_keywords,
)
from voxlens.runtime import counted
from voxlens.tiles import compare_tiles, comparing_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for option, survey in (("--before", "earlier"), ("--after", "later")):
        parser.add_argument(
            option,
            required=True,
            nargs="+",
            action="extend",
            metavar="IN",
            help=f"the {survey} survey's scans, or quoted patterns such as 'tiles/*.laz'",
        )
    add_tile_folder(parser, "earlier tile")
    add_job_options(parser, [comparing_job()])
    add_columns(parser)
    add_crs(parser)
    add_resume_or_overwrite(parser)
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    keywords = as_keywords(args, "output")
    given = {name: value for name, value in keywords.items() if value is not None}
    done = compare_tiles(out=args.output, **given)
    parts = [
        f"{counted(done.written, 'tile')} of {counted(done.points, 'point')}",
        f"{done.measured:,} with a distance",
        f"{done.significant:,} significant",
    ]
    print(folder_summary(args.output, parts, done.kept))
    return 0
