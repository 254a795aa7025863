"""`voxlens downsample`: files to a file, streamed on this machine or spread over a Dask cluster."""

import argparse
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from voxlens.cli._messages import printable
from voxlens.cli._options import add_device, positive_number
from voxlens.cli._output import PARQUET, WRITTEN, is_data_set, write_voxels
from voxlens.cloud import PointCloud
from voxlens.runtime import Call
from voxlens.streaming._passes import Downsampled, accumulated, pass_count
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._tiles import open_survey, tile_paths
from voxlens.voxels import KEEPS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="IN", help="scans, or quoted patterns such as 'tiles/*.laz'"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=_output_path,
        metavar="OUT",
        help=f"a name that ends in {', '.join(WRITTEN)}; {PARQUET} is a folder of parts",
    )
    parser.add_argument(
        "--voxel-size",
        required=True,
        type=positive_number,
        metavar="S",
        help="a voxel's edge, in the scans' units",
    )
    parser.add_argument(
        "--keep",
        choices=KEEPS,
        default="centroid",
        help="each voxel's centroid (the default), or one of its real points",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    parser.add_argument(
        "--scheduler",
        type=_address,
        metavar="ADDRESS",
        help="run on the Dask cluster at this address, such as tcp://head:8786",
    )
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    recipe = Recipe.checked(args.voxel_size, 0, args.keep, None)
    paths = tile_paths(args.inputs)
    _check_output(args.output, paths, args.overwrite)
    if args.scheduler:
        from voxlens.cli._on_cluster import downsample_on_cluster

        points, voxels = downsample_on_cluster(paths, recipe, args)
    else:
        result = _streamed(paths, recipe, args.device)
        write_voxels(args.output, result, recipe, args.overwrite)
        points, voxels = int(result.counts.sum()), len(result.counts)
    print(f"{printable(str(args.output))}: {voxels:,} voxels from {points:,} finite points")
    return 0


def _streamed(paths: list[Path], recipe: Recipe, device: str | None) -> Downsampled:
    from tqdm import tqdm

    call = Call(device)
    survey, tiles = open_survey(paths)
    counts = [tile.points for tile in tiles if tile.points is not None]
    total = sum(counts) * pass_count(recipe) if len(counts) == len(tiles) else None
    # With disable=None, the bar shows only on a terminal.
    with tqdm(total=total, unit=" points", unit_scale=True, leave=False, disable=None) as bar:

        def read() -> Iterator[tuple[Path, PointCloud]]:
            for tile in tiles:
                bar.set_description(printable(tile.path.name), refresh=False)
                for cloud in survey.chunks(tile):
                    yield tile.path, cloud
                    bar.update(len(cloud))

        voxels = accumulated(call, read, survey.schema, recipe)
    return Downsampled.of(voxels, survey.schema, recipe)


def _check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    """Before the work, which may take hours. Writing checks again."""
    folder = output.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"{output}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    if not output.exists():
        return
    if any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is one of the inputs; choose another name")
    if not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    if is_data_set(output):
        from voxlens.streaming._parquet import check_replaceable

        check_replaceable(output)
    elif output.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(output))


def _output_path(text: str) -> Path:
    if not Path(text).name.lower().endswith(WRITTEN):
        raise argparse.ArgumentTypeError(
            f"got {text!r}; expected a name that ends in {', '.join(WRITTEN)}"
        )
    return Path(text)


def _address(text: str) -> str:
    if not text.strip():  # as an unset shell variable gives
        raise argparse.ArgumentTypeError("got nothing; expected an address such as tcp://head:8786")
    return text
