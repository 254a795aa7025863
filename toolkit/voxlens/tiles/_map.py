"""A function of each tile and its buffer, and the folder of tiles that it makes."""

import math
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, concatenated, is_finite, schema_of
from voxlens.io import WRITTEN_SUFFIXES, as_path, discard_partials, suffix_of, write
from voxlens.runtime import real_number, users_stacklevel
from voxlens.tiles._buffers import Survey, surveyed
from voxlens.tiles._output import check_output
from voxlens.tiles._reading import naming, open_tiles, tile_paths
from voxlens.tiles._workspace import Runner, run_here, workspace

Function = Callable[[PointCloud], PointCloud]


def map_tiles(
    function: Function,
    paths: Any,
    out: Any,
    *,
    buffer: float = 0.0,
    resume: bool = False,
    columns: Any = None,
) -> list[Path]:
    """Call `function(cloud)` on each tile with its neighbours' points, and write what it returns.

    The boolean attribute `borrowed` marks the other tiles' points. The returned cloud's other rows
    are written to `out/`, under the tile's name. A format that cannot be written becomes `.laz`.
    Memory follows one buffered tile.

    Args:
        function: takes and returns a `PointCloud`. Rows come in the order of `paths`, and include
            withheld and non-finite points of the tile itself.
        paths: files, or patterns such as `"tiles/*.laz"`.
        out: a folder, which is made if need be. Files in it are replaced, but never an input.
        buffer: how far beyond a tile's box, in x and y, points are borrowed.
        resume: leave alone each tile whose output exists.
        columns: as in `read`, for every file.

    Returns:
        the `Path` of each tile's output, in a list.

    Raises:
        ValueError: two tiles have one name; a tile is [damaged or unlike the
            first](large-surveys.md#bad-tiles), or already has `borrowed`; an output is an input; or
            `function` returns other points without `borrowed`. Any error names its tile, and
            finished tiles stay.

    >>> vx.write("west.laz", [[0, 0, 5], [9, 0, 1]])
    >>> vx.write("east.laz", [[10, 0, 3], [30, 0, 2]])
    >>> def with_gap(cloud):
    ...     cloud["gap"] = vx.knn(cloud.points[:, :2], cloud.points[:, :2], 2)[0][:, 1]
    ...     return cloud
    >>> west, east = vx.map_tiles(with_gap, ["west.laz", "east.laz"], "gaps", buffer=5)
    >>> vx.read(east)["gap"]
    array([ 1., 20.])
    """
    return map_tiles_with(run_here, function, paths, out, buffer, resume, columns)


def map_tiles_with(
    run: Runner, function: Function, paths: Any, out: Any, buffer: Any, resume: bool, columns: Any
) -> list[Path]:
    if not callable(function):
        raise TypeError(f"function is {function!r}; expected a function of a cloud")
    if not 0 <= (buffer := real_number(buffer, "buffer")) < math.inf:
        raise ValueError(f"buffer is {buffer}; expected a finite number, 0 or more")
    paths, out = [path.absolute() for path in tile_paths(paths)], as_path(out)
    reader, tiles = open_tiles(paths, columns)
    if "borrowed" in reader.schema:
        raise ValueError(
            f"{paths[0]} has an attribute 'borrowed', which map_tiles needs for itself"
        )
    outputs = prepared_outputs(paths, out)
    if pending := [n for n, path in enumerate(outputs) if not (resume and path.exists())]:
        with workspace(out, paths, None, run) as work:
            survey, _ = surveyed(work, reader, tiles, buffer, _whole_chunks)
            work.each("mapping", _map_tile, (survey, function, outputs, Path.cwd()), pending)
    return outputs


def prepared_outputs(paths: list[Path], folder: Path) -> list[Path]:
    """Where each tile goes, once that is known to be safe."""
    sources: dict[str, Path] = {}
    outputs = [folder / _output_name(path) for path in paths]
    for path, output in zip(paths, outputs, strict=True):
        # Some file systems take no notice of case.
        if (other := sources.setdefault(output.name.lower(), path)) != path:
            raise ValueError(f"{other} and {path} would both be written to {output}; rename one")
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; expected a folder")
    folder.mkdir(parents=True, exist_ok=True)
    inputs = {(status.st_dev, status.st_ino) for status in map(Path.stat, paths)}
    for output in outputs:
        if output.exists() and (output.stat().st_dev, output.stat().st_ino) in inputs:
            raise ValueError(f"{output} is one of the inputs; choose another folder")
        check_output(output, [], overwrite=True)
    discard_partials(outputs)
    return outputs


def write_tile(output: Path, cloud: PointCloud, source: Path) -> None:
    if suffix_of(output) != suffix_of(source) and not (finite := is_finite(cloud.points)).all():
        lost = f"{output}: LAZ cannot hold {(~finite).sum():,} points that are not finite"
        warnings.warn(lost, stacklevel=users_stacklevel())
        cloud = cloud[finite]
    write(output, cloud)


def _output_name(path: Path) -> str:
    suffix = ".copc.laz" if path.name.lower().endswith(".copc.laz") else suffix_of(path)
    return path.name if suffix in WRITTEN_SUFFIXES else f"{path.name[: -len(suffix)]}.laz"


def _whole_chunks(chunks: Iterator[PointCloud], _: dict[str, Any]) -> Iterator[PointCloud]:
    return chunks


def _map_tile(shared: tuple[Survey, Function, list[Path], Path], number: int) -> None:
    survey, function, outputs, home = shared
    tile = survey.tiles[number]
    own = survey.reader.read(tile)
    parts = sorted([(number, own), *survey.borrowed(number)], key=lambda part: part[0])
    cloud = concatenated([schema_of(own), *(part for _, part in parts)])
    borrowed = np.repeat([n != number for n, _ in parts], [len(part) for _, part in parts])
    cloud["borrowed"], points = borrowed.copy(), cloud.points
    del own, parts
    with naming(tile.path):
        result = function(cloud)
        if not isinstance(result, PointCloud):
            raise TypeError(f"function returned a {type(result).__name__}; expected a PointCloud")
        if "borrowed" in result:
            borrowed = result["borrowed"].astype(bool)
        elif not borrowed.any():
            borrowed = np.zeros(len(result), bool)
        elif not np.array_equal(result.points, points, equal_nan=True):
            raise ValueError("function returned other points, without the attribute 'borrowed'")
    result = result[~borrowed]
    if "borrowed" in result:
        del result["borrowed"]
    write_tile(home / outputs[number], result, tile.path)
