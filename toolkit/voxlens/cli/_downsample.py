"""`voxlens downsample`: files to a file, streamed on this machine or spread over a Dask cluster."""

import argparse

from voxlens.cli._messages import printable
from voxlens.cli._options import (
    add_columns,
    add_crs,
    add_device,
    add_inputs,
    add_scheduler,
    names,
    path_ending_in,
    voxel_sizes,
)
from voxlens.tiles import OUTPUT_SUFFIXES, downsample_to_file
from voxlens.voxels import KEEPS
from voxlens.voxels.streamed import Recipe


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
    parser.add_argument(
        "--attributes",
        type=names,
        metavar="a,b",
        help="keep only these attributes, as for tiles whose others differ; '' keeps none",
    )
    parser.add_argument(
        "--portable",
        action="store_true",
        help="write PLY and PCD in the types that Open3D and PCL expect",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    add_scheduler(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    recipe = Recipe.checked(args.voxel_size, 0, args.keep, None)
    passed = ("device", "overwrite", "portable", "scheduler", "columns", "crs", "attributes")
    options = {name: getattr(args, name) for name in passed}
    points, voxels = downsample_to_file(args.inputs, args.output, recipe, **options)
    print(f"{printable(str(args.output))}: {voxels:,} voxels from {points:,} finite points")
    return 0
