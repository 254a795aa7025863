"""Options that several commands take."""

import argparse
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from voxlens import runtime
from voxlens.jobs import Job, Kind, Parameter, parameters_of
from voxlens.tiles import checked_ground_classes, declared_crs


def option_type(parse: Callable[[str], Any], expected: str) -> Callable[[str], Any]:
    """An argparse `type` that reports a `ValueError` of `parse` as wrong usage."""

    def checked(text: str) -> Any:
        try:
            return parse(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"got {text!r}; expected {expected}") from None

    return checked


def as_keywords(args: argparse.Namespace, *positional: str) -> dict[str, Any]:
    """All options but the `positional` ones. Each is named as the Python call's keyword is."""
    return {name: value for name, value in vars(args).items() if name not in positional}


def _positive(text: str) -> float:
    return runtime.positive_number(float(text), "the number")


def _non_negative(text: str) -> float:
    return runtime.non_negative_number(float(text), "the number")


positive_number = option_type(_positive, "a positive number, such as 0.1")


def _voxel_sizes(text: str) -> float | list[float]:
    sizes = [_positive(part) for part in text.split(",")]
    if len(sizes) not in (1, 3):  # two may be one number with a decimal comma
        raise ValueError(text)
    return sizes if len(sizes) == 3 else sizes[0]


voxel_sizes = option_type(_voxel_sizes, "a positive number, such as 0.1, or one each for x,y,z")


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


def add_attributes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--attributes",
        type=names,
        metavar="a,b",
        help="keep only these attributes, as for scans whose others differ; '' keeps none",
    )


def add_portable(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--portable",
        action="store_true",
        help="write PLY and PCD in the types that Open3D and PCL expect",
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


def add_tile_folder(parser: argparse.ArgumentParser, tiles: str = "tile") -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=_folder,
        metavar="FOLDER",
        help=f"where each {tiles} is written, under its own name",
    )


def _folder(text: str) -> Path:
    if not text:  # as an unset shell variable gives
        raise argparse.ArgumentTypeError("got nothing; expected a folder")
    return Path(text)


def add_resume_or_overwrite(parser: argparse.ArgumentParser) -> None:
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--resume",
        action="store_true",
        help="keep the tiles in FOLDER that these options made from these inputs",
    )
    existing.add_argument("--overwrite", action="store_true", help="replace the tiles in FOLDER")


def add_buffer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--buffer",
        type=option_type(_non_negative, "a number, 0 or more"),
        metavar="B",
        help="how far to borrow neighbouring tiles' points, in the scans' units "
        "(default: far enough to leave no seam)",
    )


def add_job_options(parser: argparse.ArgumentParser, jobs: Iterable[Job]) -> None:
    """An option for each parameter, under the names of the jobs that have it."""
    jobs, groups = list(jobs), dict[str, Any]()
    for name, parameter in parameters_of(jobs).items():
        owners = [job for job in jobs if name in parameters_of([job])]
        title = f"options of {' and '.join(job.name for job in owners)}"
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        default = (
            parameter.on_tiles or parameter.default_in_words or owners[0].default_of(parameter)
        )
        is_required = default is inspect.Parameter.empty
        meaning = parameter.meaning if is_required else f"{parameter.meaning} (default: {default})"
        groups[title].add_argument(
            parameter.option,
            required=is_required,
            type=_type_of(parameter),
            metavar=parameter.argument[0].upper(),
            help=plain_help(meaning),
        )
    parser.epilog = "Lengths are in the scans' units."


def plain_help(text: str) -> str:
    """argparse would take a percent sign for a placeholder."""
    return text.replace("%", "%%")


def _type_of(parameter: Parameter) -> Callable[[str], Any]:
    if parameter.kind is Kind.COUNT:
        expected = f"a whole number from 1 to {parameter.most}"
        return option_type(lambda text: parameter.checked(int(text)), expected)
    return option_type(lambda text: parameter.checked(float(text)), parameter.kind.value)


def add_ground_classes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ground-classes",
        type=option_type(_classes, "classes from 0 to 255 but for 7 and 18, such as 2,8,9"),
        metavar="LIST",
        help="the classes that heights are measured from (default: 2,8,9)",
    )


def _classes(text: str) -> tuple[int, ...] | None:
    return checked_ground_classes([int(name) for name in names(text)], are_used=True)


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
