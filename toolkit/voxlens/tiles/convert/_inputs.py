"""The inputs of a conversion, which may be in several CRSs, and the one CRS of its output."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    PointCloud,
    crs_name,
    horizontal_crs,
    is_finite,
    parsed_crs,
    utm_zone_of,
    vertical_crs,
)
from voxlens.io import format_of, read_schema
from voxlens.runtime import users_stacklevel
from voxlens.tiles._progress import progress
from voxlens.tiles._reading import Tile, TileReader, declared, declared_crs, naming, open_tiles

# The UTM zone is chosen from at most about this many points, taken evenly from all inputs.
_POINTS_FOR_THE_ZONE = 1_000_000


class Input(NamedTuple):
    """One file. `crs` is that of its points, and `metadata` is what its header says."""

    tile: Tile
    reader: TileReader
    crs: str | None
    metadata: dict[str, Any]


class Inputs(NamedTuple):
    """`schema` has the attributes that are kept, and the output's CRS."""

    files: list[Input]
    schema: PointCloud
    reprojects: bool


def open_inputs(
    paths: list[Path],
    columns: Sequence[str] | None,
    attributes: Sequence[str] | None,
    crs: Any,
    to_crs: Any,
) -> Inputs:
    """Checks that the files belong together. With `to_crs`, their CRSs may differ."""
    target, crs = checked_target_crs(to_crs), declared_crs(crs)
    headers = {path: declared(_header_of(path, columns), crs) for path in paths}
    groups: dict[str | None, list[Path]] = defaultdict(list)
    for path, header in headers.items():
        if target and not parsed_crs(header.crs):
            raise ValueError(
                f"{path} has no CRS to reproject from. Say what the inputs have with --crs (in "
                "Python, crs=), such as EPSG:4326"
            )
        groups[header.crs if target else None].append(path)

    opened = [open_tiles(group, columns, attributes, crs) for group in groups.values()]
    joined = opened[0][0]
    for other, _ in opened[1:]:
        joined = joined.joined(declared(other.schema, joined.schema.crs), other.first)
    files = {}
    for own, tiles in opened:
        reader = joined._replace(schema=declared(joined.schema, own.schema.crs))
        for tile in tiles:
            header = headers[tile.path]
            files[tile.path] = Input(tile, reader, header.crs, header.metadata)
    ordered = [files[path] for path in paths]

    if target == "utm":
        target = _utm_zone(ordered)
    if target:
        _check_heights(ordered, target)
    return Inputs(ordered, declared(joined.schema, target), reprojects=bool(target))


def checked_target_crs(to_crs: Any) -> str | None:
    """Returns `"utm"`, WKT or None."""
    if isinstance(to_crs, str) and to_crs.strip().lower() == "utm":
        return "utm"
    try:
        return declared_crs(to_crs)
    except ValueError as error:
        raise ValueError(f"to_{error}".replace("expected ", "expected utm, ")) from None


def _header_of(path: Path, columns: Sequence[str] | None) -> PointCloud:
    """Text and PLY have no CRS or metadata, and might have to be parsed to show that."""
    if format_of(path).name in ("text", "PLY"):
        return PointCloud([])
    return read_schema(path, columns)


def _utm_zone(files: list[Input]) -> str:
    """The middle point's zone. Headers will not do, since a stray moves the middle of a box."""
    step = 1 + sum(file.tile.most_points for file in files) // _POINTS_FOR_THE_ZONE
    common, samples = horizontal_crs(files[0].crs), []
    with progress("choosing the UTM zone", len(files), "files") as bar:
        for file in files:
            for chunk in file.reader.chunks(file.tile):
                sample = PointCloud(chunk.points[is_finite(chunk.points)][::step], crs=file.crs)
                with naming(file.tile.path):
                    samples.append(sample.to_crs(common).points)
            bar.update()
    points = np.concatenate(samples)
    return utm_zone_of(common, np.pad(points, [(0, 0), (0, 3 - points.shape[1])]))


def _check_heights(files: list[Input], target: str) -> None:
    """Refuses or warns of heights whose datum would be mixed, dropped or merely assumed.

    z changes its datum only between two CRSs that both have a vertical axis.
    """
    by_crs = {file.crs: file.tile.path for file in reversed(files) if file.crs}
    if len(parsed_crs(target).axis_info) > 2:
        for crs, path in by_crs.items():
            if vertical_crs(target) and len(parsed_crs(crs).axis_info) < 3:
                warnings.warn(
                    f"{path} names no height system, so its z is taken to be in that of "
                    f"{crs_name(target)!r} already",
                    stacklevel=users_stacklevel(),
                )
        return

    datums = {datum: path for crs, path in by_crs.items() if (datum := _height_datum(crs))}
    remedy = "name a CRS with a vertical part, such as EPSG:25832+7837"
    if len(datums) > 1:
        (one, first), (other, second), *_ = datums.items()
        raise ValueError(
            f"{first} has heights above {one!r}, but {second} above {other!r}. To bring them "
            f"into one system, {remedy}"
        )
    for datum in datums:
        warnings.warn(
            f"z is still the height above {datum!r}, which the CRS {crs_name(target)!r} does not "
            f"record. To keep that fact, {remedy}",
            stacklevel=users_stacklevel(),
        )


def _height_datum(wkt: str) -> str | None:
    vertical = parsed_crs(vertical_crs(wkt))
    if vertical is None:
        return None
    name = (vertical.source_crs if vertical.is_bound else vertical).datum.name
    return None if name.lower() == "unknown" else name
