"""`voxlens raster`: tiles to one GeoTIFF."""

import argparse

from voxlens import __version__
from voxlens.cli._messages import printable
from voxlens.cli._options import (
    add_buffer,
    add_columns,
    add_crs,
    add_device,
    add_ground_options,
    add_inputs,
    add_scheduler,
    ground_options,
    path_ending_in,
    positive_number,
)
from voxlens.survey import GEOTIFF_SUFFIXES
from voxlens.tiles import RASTERS, raster_to_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=path_ending_in(GEOTIFF_SUFFIXES),
        metavar="OUT.tif",
        help="the GeoTIFF to write",
    )
    parser.add_argument(
        "--resolution",
        required=True,
        type=positive_number,
        metavar="R",
        help="a cell's edge, in the scans' units",
    )
    parser.add_argument(
        "--of",
        required=True,
        choices=RASTERS,
        help="a cell's greatest z, the ground at its centre, its greatest height above ground, "
        "or its points per unit of area",
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="a surface or canopy of just the highest points, with its holes and pits",
    )
    add_ground_options(parser)
    add_buffer(parser)
    add_columns(parser)
    add_crs(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace OUT.tif if it exists")
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    passed = ("raw", "buffer", "overwrite", "scheduler", "device", "columns", "crs")
    options = {name: getattr(args, name) for name in passed}
    options["ground"] = ground_options(args, are_used=args.of in ("terrain", "canopy"))
    cells = raster_to_file(
        args.inputs, args.output, args.resolution, args.of, release=__version__, **options
    )
    size = f"{cells.columns:,} x {cells.rows:,} cells of {cells.resolution:g}"
    print(f"{printable(str(args.output))}: {args.of}, {size}")
    return 0
