"""A function of each tile and its buffer."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, concatenated, poses_in, schema_of
from voxlens.runtime import as_path, opaque_to_pytorch, real_number
from voxlens.tiles._buffers import Survey, surveyed
from voxlens.tiles._folder import input_digests, input_paths, stage_tile, tile_folder
from voxlens.tiles._reading import naming, open_tiles
from voxlens.tiles._record import Record
from voxlens.tiles._scratch import claim, scratch
from voxlens.tiles._workspace import Runner, Workspace, run_here

Function = Callable[[PointCloud], PointCloud]
_COMMAND = "map_tiles"


class _Job(NamedTuple):
    """`poses` has each tile's scanner poses, or an empty list."""

    survey: Survey
    function: Function
    outputs: list[Path]
    poses: list[list]


@opaque_to_pytorch
def map_tiles(
    function: Function,
    paths: Any,
    out: Any,
    *,
    buffer: float = 0.0,
    resume: bool = False,
    columns: Any = None,
    crs: Any = None,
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
        resume: keep the tiles that the last call wrote to `out`, whatever its function was, unless
            their inputs [have changed](large-surveys.md#stopping-and-resuming).
        columns: as in `read`, for every file.
        crs: what every tile has, whatever the files say: WKT, a code such as `"EPSG:25832"`, or a
            pyproj CRS. No point is moved.

    Returns:
        the `Path` of each tile's output, in a list.

    Raises:
        ValueError: two tiles have one name; a tile is [damaged or unlike the
            first](large-surveys.md#bad-tiles), or already has `borrowed`; an output is an input; or
            `function` returns other points without `borrowed`. Any error names its tile, and
            finished tiles stay.
        FileExistsError: with `resume`, a file that no run made has a tile's name.
        BlockingIOError: another run is writing to `out`.

    >>> vx.write("west.laz", [[0, 0, 5], [9, 0, 1]])
    >>> vx.write("east.laz", [[10, 0, 3], [30, 0, 2]])
    >>> def with_gap(cloud):
    ...     cloud["gap"] = vx.knn(cloud.points[:, :2], cloud.points[:, :2], 2)[0][:, 1]
    ...     return cloud
    >>> west, east = vx.map_tiles(with_gap, ["west.laz", "east.laz"], "gaps", buffer=5)
    >>> vx.read(east)["gap"]
    array([ 1., 20.])
    """
    return map_tiles_with(run_here, function, paths, out, buffer, resume, columns, crs)


def map_tiles_with(
    run: Runner,
    function: Function,
    paths: Any,
    out: Any,
    buffer: Any,
    resume: bool,
    columns: Any,
    crs: Any,
) -> list[Path]:
    if not callable(function):
        raise TypeError(f"function is {function!r}; expected a function of a cloud")
    if not 0 <= (buffer := real_number(buffer, "buffer")) < math.inf:
        raise ValueError(f"buffer is {buffer}; expected a finite number, 0 or more")
    out = as_path(out)
    if not resume and Record(out).has_tiles_of(_COMMAND):
        # Functions cannot be compared. So this is the last run from here on, even if a bad header
        # ends it before it has written a tile.
        with claim(out, is_folder=True):
            Record(out).retire(_COMMAND)
    paths = input_paths(paths, out)
    reader, tiles = open_tiles(paths, columns, crs=crs)
    if "borrowed" in reader.schema:
        raise ValueError(
            f"{paths[0]} has an attribute 'borrowed', which map_tiles needs for itself"
        )
    options = buffer, None if columns is None else list(columns), reader.crs
    with tile_folder(out, tiles, _COMMAND, options) as folder:
        if resume and (strangers := folder.strangers()):
            raise FileExistsError(
                f"{strangers[0]} exists, but the folder's record has no run that made it; move it "
                "away, or pass resume=False to replace every tile"
            )
        with scratch(folder.hidden) as scratch_folder:
            if not (resume and folder.is_finished()):
                work = Workspace(scratch_folder, run)
                survey, findings = surveyed(work, reader, tiles, buffer, _whole_chunks)
                digests = input_digests(survey, findings, None)
                pending = folder.outdated(digests) if resume else list(range(len(tiles)))
                job = _Job(survey, function, folder.outputs, [found["poses"] for found in findings])
                folder.write(work, "mapping", _map_tile, job, pending, digests)
    return folder.outputs


def _whole_chunks(chunks: Iterator[PointCloud], found: dict[str, Any]) -> Iterator[PointCloud]:
    for chunk in chunks:
        poses = poses_in(chunk.metadata)
        found["poses"] = [] if poses is None else poses.tolist()
        yield chunk


def _map_tile(job: _Job, number: int) -> dict[str, str]:
    survey, function, outputs, _ = job
    tile = survey.tiles[number]
    own = survey.reader.read(tile)
    parts = sorted([(number, own), *survey.borrowed(number)], key=lambda part: part[0])
    poses = _renumber_scans(parts, job.poses, number)
    cloud = concatenated([schema_of(own), *(part for _, part in parts)])
    borrowed = np.repeat([n != number for n, _ in parts], [len(part) for _, part in parts])
    cloud["borrowed"], points = borrowed.copy(), cloud.points
    if poses:
        cloud.metadata["poses"] = poses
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
    if poses and (moved := poses_in(result.metadata)) is not None:
        result.metadata["poses"] = moved[: len(job.poses[number])].tolist()
    return {"sha256": stage_tile(survey, number, outputs[number], result)}


def _renumber_scans(parts: list[tuple[int, PointCloud]], poses: list[list], own: int) -> list:
    """Each file numbers its scans from 0, so borrowed ones get numbers after the tile's own.

    Returns the poses of them all, or an empty list if the tile's own will do.
    """
    others = [(other, part) for other, part in parts if poses[other] != poses[own]]
    if not poses[own] or not others:
        return []
    joined, firsts = list(poses[own]), dict[int, int]()
    for other, part in others:
        if "scan" not in part or part["scan"].dtype.kind not in "iu":
            return []
        if other not in firsts:
            firsts[other] = len(joined)
            joined += poses[other]
        scans = part["scan"].astype(np.int32)
        has_pose = (scans >= 0) & (scans < len(poses[other]))
        part["scan"] = np.where(has_pose, scans + firsts[other], -1)
    return joined
