"""`voxlens raster`: tiles to one GeoTIFF."""

import argparse

from voxlens.cli._messages import printable
from voxlens.cli._options import (
    add_buffer,
    add_columns,
    add_crs,
    add_device,
    add_ground_classes,
    add_inputs,
    add_job_options,
    add_scheduler,
    as_keywords,
    path_ending_in,
    positive_number,
)
from voxlens.jobs import GROUND, RASTERS
from voxlens.survey import GEOTIFF_SUFFIXES
from voxlens.tiles import rasterize_tiles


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
        choices=list(RASTERS),
        help="what a cell holds: "
        + "; ".join(f"{job.summary} ({job.name})" for job in RASTERS.values()),
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="a surface or canopy of just the highest points, with its holes and pits",
    )
    add_ground_classes(parser)
    add_job_options(parser, [GROUND])
    add_buffer(parser)
    add_columns(parser)
    add_crs(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace OUT.tif if it exists")
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    done = rasterize_tiles(args.inputs, args.output, **as_keywords(args, "inputs", "output"))
    rows, columns = done.shape
    size = f"{columns:,} x {rows:,} cells of {args.resolution:g}"
    print(f"{printable(str(args.output))}: {args.of}, {size}")
    return 0
