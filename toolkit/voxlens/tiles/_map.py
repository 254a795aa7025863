"""A function of each tile and its buffer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, poses_in
from voxlens.runtime import as_path, non_negative_number, opaque_to_pytorch
from voxlens.tiles._folder import input_digests, input_paths, stage_tile, tile_folder
from voxlens.tiles._parts import Part, among
from voxlens.tiles._reading import naming, open_tiles
from voxlens.tiles._record import Record
from voxlens.tiles._scratch import claim, scratch
from voxlens.tiles._survey import Survey, read_survey
from voxlens.tiles._workspace import Runner, Workspace, run_here

Function = Callable[[PointCloud], PointCloud]
_COMMAND = "map_tiles"


class _Mapping(NamedTuple):
    """`poses` has each tile's scanner poses, or an empty list."""

    survey: Survey
    buffer: float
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
        buffer: how far beyond a tile's box, in x and y, points are borrowed. A few strays far from
            the rest do not stretch the box: each borrows within `buffer` of itself.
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
    buffer, out = non_negative_number(buffer, "buffer"), as_path(out)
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
        if resume:
            folder.refuse_foreign_files("resume=False")
        with scratch(folder.hidden) as scratch_folder:
            if not (resume and folder.is_finished()):
                work = Workspace(scratch_folder, run)
                survey, poses_by_chunk = read_survey(work, reader, tiles, buffer, _select_all)
                digests = input_digests(survey, buffer, None)
                pending = folder.outdated(digests) if resume else list(range(len(tiles)))
                poses = [by_chunk[-1] for by_chunk in poses_by_chunk]
                mapping = _Mapping(survey, buffer, function, folder.outputs, poses)
                folder.write(work, "mapping", _map_tile, mapping, pending, digests)
    return folder.outputs


def _select_all(chunk: PointCloud) -> tuple[PointCloud, list]:
    """Every attribute may be borrowed. Also returns the file's scanner poses."""
    poses = poses_in(chunk.metadata)
    return PointCloud(chunk.points, chunk.attributes), [] if poses is None else poses.tolist()


def _map_tile(mapping: _Mapping, number: int) -> dict[str, str]:
    cloud, poses = _buffered_cloud(mapping, number)
    borrowed, points = cloud["borrowed"].copy(), cloud.points
    with naming(mapping.survey.tiles[number].path):
        result = mapping.function(cloud)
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
        result.metadata["poses"] = moved[: len(mapping.poses[number])].tolist()
    return {"sha256": stage_tile(mapping.survey, number, mapping.outputs[number], result)}


def _buffered_cloud(mapping: _Mapping, number: int) -> tuple[PointCloud, list]:
    """The function's argument. Also returns its poses, if they are more than the tile's own."""
    survey = mapping.survey
    whole = survey.reader.read(survey.tiles[number])
    own = Part.of_tile(number, whole)
    parts = [own.take(slice(0)), *survey.points_around(number, mapping.buffer)]
    joined = among(own, number, Part.joined(parts).in_order())[0]
    cloud = PointCloud(
        joined.cloud.points, joined.cloud.attributes, whole.crs, metadata=whole.metadata
    )
    cloud["borrowed"] = joined.tiles != number
    if poses := _renumber_scans(cloud, joined.tiles, mapping.poses, number):
        cloud.metadata["poses"] = poses
    return cloud, poses


def _renumber_scans(cloud: PointCloud, tiles: np.ndarray, poses: list[list], own: int) -> list:
    """Each file numbers its scans from 0, so borrowed ones get numbers after the tile's own.

    `tiles` has each point's tile. Returns the poses of all scans, or an empty list if the tile's
    own will do.
    """
    if not poses[own] or "scan" not in cloud or cloud["scan"].dtype.kind not in "iu":
        return []
    others = [other for other in np.unique(tiles).tolist() if poses[other] != poses[own]]
    if not others:
        return []
    joined = list(poses[own])
    scans = cloud["scan"].astype(np.promote_types(cloud["scan"].dtype, np.int32))
    for other in others:
        theirs = scans[np.searchsorted(tiles, other) : np.searchsorted(tiles, other + 1)]
        has_pose = (theirs >= 0) & (theirs < len(poses[other]))
        theirs[:] = np.where(has_pose, theirs + len(joined), -1)
        joined += poses[other]
    cloud["scan"] = scans
    return joined
