"""`voxlens convert`: scans to one file or to a folder of tiles, reprojected and cropped."""

import argparse
import re
from pathlib import Path

from voxlens.cli._messages import printable
from voxlens.cli._options import add_columns, add_crs, add_inputs, names, positive_number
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
        type=_target_crs,
        metavar="CRS",
        help="reproject to this CRS, such as EPSG:25832; utm picks one zone for all the scans",
    )
    parser.add_argument(
        "--bounds",
        type=_bounds,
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
    parser.add_argument(
        "--attributes",
        type=names,
        metavar="a,b",
        help="keep only these attributes, as for scans whose others differ; '' keeps none",
    )
    parser.add_argument(
        "--portable",
        action="store_true",
        help="write PLY and PCD in the types that Open3D and PCL expect",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace OUT, or the tiles in it, if they exist"
    )


def run(args: argparse.Namespace) -> int:
    try:
        converted_suffix(args.output, args.tile_size)
    except ValueError as error:
        args.usage_error(printable(str(error)))
    written = convert_tiles(
        args.inputs,
        args.output,
        to_crs=args.to_crs,
        bounds=args.bounds,
        tile_size=args.tile_size,
        crs=args.crs,
        columns=args.columns,
        attributes=args.attributes,
        portable=args.portable,
        overwrite=args.overwrite,
    )
    summary = counted(written.points, "point")
    if args.tile_size:
        summary = f"{counted(len(written.paths), 'tile')} of {summary}"
    if args.to_crs and written.crs:
        summary += f", in {crs_name(written.crs)}"
    print(printable(f"{args.output}: {summary}"))
    return 0


def _target_crs(text: str) -> str | None:
    try:
        return checked_target_crs(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _bounds(text: str) -> Bounds:
    try:
        return Bounds.checked([float(number) for number in text.split(",")])
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"got {text!r}; expected xmin,ymin,xmax,ymax, with no minimum above its maximum"
        ) from None
