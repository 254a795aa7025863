"""`voxlens annotate`: tiles to tiles, with classes, heights or shapes added."""

import argparse
from pathlib import Path

from voxlens import __version__
from voxlens.cli._messages import counted, printable
from voxlens.cli._options import (
    add_buffer,
    add_columns,
    add_crs,
    add_device,
    add_ground_options,
    add_inputs,
    add_scheduler,
    ground_options,
    names,
    positive_number,
)
from voxlens.tiles import ANNOTATIONS, annotate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=_folder,
        metavar="FOLDER",
        help="where each tile is written, under its own name",
    )
    parser.add_argument(
        "--with",
        required=True,
        type=_steps,
        dest="steps",
        metavar="LIST",
        help="any of outliers (class 7 or 18), ground (class 2), height (HeightAboveGround), "
        "normals and features, with commas between them",
    )
    parser.add_argument(
        "--sigmas",
        type=positive_number,
        metavar="S",
        help="mark as outliers the points whose distance to their neighbours is S standard "
        "deviations above the survey's mean (default: mark only isolated points)",
    )
    parser.add_argument(
        "--reclassify",
        action="store_true",
        help="let outliers and ground replace any class (default: only classes 0, 1 and 2)",
    )
    add_ground_options(parser)
    add_buffer(parser)
    add_columns(parser)
    add_crs(parser)
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--resume",
        action="store_true",
        help="keep the tiles in FOLDER that these options made from these inputs",
    )
    existing.add_argument("--overwrite", action="store_true", help="replace the tiles in FOLDER")
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    passed = "sigmas reclassify buffer overwrite resume scheduler device columns crs"
    options = {name: getattr(args, name) for name in passed.split()}
    ground = ground_options(args, are_used=bool(args.steps & {"ground", "height"}))
    totals, changes = annotate(
        args.inputs, args.output, args.steps, ground=ground, release=__version__, **options
    )
    parts = [f"{counted(totals['written'], 'tile')} of {counted(totals['points'], 'point')}"]
    if "outliers" in args.steps:
        parts.append(counted(totals["outliers"], "outlier"))
    if "ground" in args.steps:
        parts.append(f"{totals['ground']:,} on the ground")
    kept = f"; {counted(totals['kept'], 'finished tile')} kept" if totals["kept"] else ""
    print(f"{printable(str(args.output))}: {', '.join(parts)}{kept}")
    for (old, new), count in sorted(changes.items()):
        print(f"  class {old} to {new}: {count:,}")
    if totals["spared"]:
        print(f"  outliers left in a class above 2, without --reclassify: {totals['spared']:,}")
    return 0


def _folder(text: str) -> Path:
    if not text:  # as an unset shell variable gives
        raise argparse.ArgumentTypeError("got nothing; expected a folder")
    return Path(text)


def _steps(text: str) -> set[str]:
    if not (steps := set(names(text))) or not steps.issubset(ANNOTATIONS):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected any of {','.join(ANNOTATIONS)}")
    return steps
