"""Options that several commands take."""

import argparse
import math
import warnings
from collections.abc import Callable
from pathlib import Path

from voxlens.cloud import NOISE
from voxlens.tiles import GroundOptions, declared_crs


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _distance(text: str) -> float:
    if not 0 <= (number := _number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a number, 0 or more")
    return number


def positive_number(text: str) -> float:
    if not 0 < (number := _number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a positive number, such as 0.1")
    return number


def voxel_sizes(text: str) -> float | list[float]:
    """Two are refused, since that is how some write a decimal comma."""
    sizes = [_number(part) for part in text.split(",")]
    if len(sizes) not in (1, 3) or not all(0 < size < math.inf for size in sizes):
        raise argparse.ArgumentTypeError(
            f"got {text!r}; expected a positive number, such as 0.1, or one each for x,y,z"
        )
    return sizes if len(sizes) == 3 else sizes[0]


def path_ending_in(suffixes: tuple[str, ...]) -> Callable[[str], Path]:
    def checked(text: str) -> Path:
        if not Path(text).name.lower().endswith(suffixes):
            expected = f"expected a name that ends in {', '.join(suffixes)}"
            raise argparse.ArgumentTypeError(f"got {text!r}; {expected}")
        return Path(text)

    return checked


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="NAME",
        help="where to compute, such as sycl:cpu, cuda or host (default: VOXLENS_DEVICE, "
        "else the best that voxlens doctor lists)",
    )


def names(text: str) -> list[str]:
    listed = [name.strip() for name in text.split(",")] if text.strip() else []
    if not all(listed):
        raise argparse.ArgumentTypeError(f"got {text!r}; expected names with commas between them")
    return listed


def add_columns(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        type=names,
        metavar="x,y,z,...",
        help="names for the columns of a text, NumPy or .bin file; _ skips one",
    )


def add_crs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--crs",
        type=_crs,
        metavar="CRS",
        help="what the scans have, whatever their files say, such as EPSG:25832 or "
        "EPSG:25832+7837; no point is moved",
    )


def _crs(text: str) -> str | None:
    try:
        return declared_crs(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_scan(parser: argparse.ArgumentParser, *, size_for_each_axis: bool = False) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="a scan (default: the sample scan)"
    )
    add_columns(parser)
    parser.add_argument(
        "--voxel-size",
        type=voxel_sizes if size_for_each_axis else positive_number,
        metavar="S",
        help="a voxel's edge, in the scan's units (default: chosen from the point spacing)",
    )


def add_inputs(parser: argparse.ArgumentParser, metavar: str = "IN") -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar=metavar, help="scans, or quoted patterns such as 'tiles/*.laz'"
    )


def add_buffer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--buffer",
        type=_distance,
        metavar="B",
        help="how far to borrow neighbouring tiles' points, in the scans' units "
        "(default: far enough to leave no seam)",
    )


def add_ground_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the ground", "Lengths are in the scans' units.")
    meanings = {
        "--cell": "the edge of the cells whose lowest points are judged first (default: 1 m)",
        "--width": "of the widest building to remove (default: 40 m)",
        "--slope": "how steep the flanks of a ridge may be, as rise over run (default: 0.15)",
        "--tolerance": "how far from level ground a point may lie (default: 0.5 m)",
    }
    for option, meaning in meanings.items():
        group.add_argument(option, type=positive_number, metavar=option[2].upper(), help=meaning)
    group.add_argument(
        "--ground-classes",
        type=_classes,
        metavar="LIST",
        help="the classes that heights are measured from (default: 2,8,9)",
    )


def ground_options(args: argparse.Namespace, *, are_used: bool) -> GroundOptions:
    options = GroundOptions(args.cell, args.width, args.slope, args.tolerance, args.ground_classes)
    if any(options) and not are_used:
        name = next(iter(options.of_filter), "ground-classes")
        warnings.warn(f"--{name} has no effect, since no ground is needed", stacklevel=2)
    return options


def _classes(text: str) -> tuple[int, ...]:
    listed = [int(name) if name.isdecimal() else -1 for name in names(text)]
    if not listed or not all(0 <= number <= 255 and number not in NOISE for number in listed):
        raise argparse.ArgumentTypeError(
            f"got {text!r}; expected classes from 0 to 255 but for 7 and 18, such as 2,8,9"
        )
    return tuple(sorted(set(listed)))


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        type=_address,
        metavar="ADDRESS",
        help="run on the Dask cluster at this address, such as tcp://head:8786",
    )


def _address(text: str) -> str:
    if not text.strip():  # as an unset shell variable gives
        raise argparse.ArgumentTypeError("got nothing; expected an address such as tcp://head:8786")
    return text
