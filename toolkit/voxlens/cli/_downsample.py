"""`voxlens downsample`: files to a file, streamed on this machine or spread over a Dask cluster."""

import argparse

from voxlens.cli._messages import printable
from voxlens.cli._options import (
    add_attributes,
    add_columns,
    add_crs,
    add_device,
    add_inputs,
    add_portable,
    add_scheduler,
    as_keywords,
    path_ending_in,
    voxel_sizes,
)
from voxlens.tiles import OUTPUT_SUFFIXES, downsample_tiles
from voxlens.voxels import KEEPS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=path_ending_in(OUTPUT_SUFFIXES),
        metavar="OUT",
        help=f"a name that ends in {', '.join(OUTPUT_SUFFIXES)}; .parquet is a folder of parts",
    )
    parser.add_argument(
        "--voxel-size",
        required=True,
        type=voxel_sizes,
        metavar="S",
        help="a voxel's edge, in the unit of x; or X,Y,Z, each in its own axis's unit",
    )
    parser.add_argument(
        "--keep",
        choices=KEEPS,
        default="centroid",
        help="each voxel's centroid (the default), or one of its real points",
    )
    add_columns(parser)
    add_crs(parser)
    add_attributes(parser)
    add_portable(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    done = downsample_tiles(args.inputs, args.output, **as_keywords(args, "inputs", "output"))
    counts = f"{done.voxels:,} voxels from {done.points:,} finite points"
    print(f"{printable(str(args.output))}: {counts}")
    return 0
