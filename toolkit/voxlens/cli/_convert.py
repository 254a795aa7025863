"""`voxlens convert`: scans to one file or to a folder of tiles, reprojected and cropped."""

import argparse
import re
from pathlib import Path

from voxlens.cli._messages import printable
from voxlens.cli._options import (
    add_attributes,
    add_columns,
    add_crs,
    add_inputs,
    add_portable,
    as_keywords,
    option_type,
    positive_number,
)
from voxlens.cloud import Bounds, crs_name
from voxlens.io import WRITTEN_SUFFIXES
from voxlens.runtime import counted
from voxlens.tiles import checked_target_crs, convert_tiles, converted_suffix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Before Python 3.14, argparse takes `-10,-5,3,4` for an unknown option.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf)")
    parser.set_defaults(usage_error=parser.error)
    add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help=f"a name that ends in {', '.join(WRITTEN_SUFFIXES)}; or with --tile-size, a folder",
    )
    parser.add_argument(
        "--to-crs",
        type=option_type(checked_target_crs, "utm, WKT, or a code such as EPSG:25832"),
        metavar="CRS",
        help="reproject to this CRS, such as EPSG:25832; utm picks one zone for all the scans",
    )
    parser.add_argument(
        "--bounds",
        type=option_type(_bounds, "xmin,ymin,xmax,ymax, with no minimum above its maximum"),
        metavar="XMIN,YMIN,XMAX,YMAX",
        help="keep only the points in this box, which is in the output's CRS: that of --to-crs "
        "if it is given",
    )
    parser.add_argument(
        "--tile-size",
        type=positive_number,
        metavar="S",
        help="write a folder of square LAZ tiles on multiples of S, in the output's unit",
    )
    add_columns(parser)
    add_crs(parser)
    add_attributes(parser)
    add_portable(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace OUT, or the tiles in it, if they exist"
    )


def run(args: argparse.Namespace) -> int:
    try:
        converted_suffix(args.output, args.tile_size)
    except ValueError as error:
        args.usage_error(printable(str(error)))
    options = as_keywords(args, "inputs", "output", "usage_error")
    written = convert_tiles(args.inputs, args.output, **options)
    summary = counted(written.points, "point")
    if args.tile_size:
        summary = f"{counted(len(written.paths), 'tile')} of {summary}"
    if args.to_crs and written.crs:
        summary += f", in {crs_name(written.crs)}"
    print(printable(f"{args.output}: {summary}"))
    return 0


def _bounds(text: str) -> Bounds:
    return Bounds.checked([float(number) for number in text.split(",")])
