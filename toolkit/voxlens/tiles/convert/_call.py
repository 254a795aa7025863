"""Streaming scans into one file or a folder of tiles, reprojected and cropped on the way."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import Bounds, PointCloud
from voxlens.io import (
    WRITTEN_SUFFIXES,
    discard_partials,
    header_depends_on_values,
    suffix_of,
    write_staged,
)
from voxlens.runtime import as_path, opaque_to_pytorch, positive_number
from voxlens.tiles._output import check_output
from voxlens.tiles._progress import progress
from voxlens.tiles._reading import tile_paths
from voxlens.tiles._scratch import claim, scratch
from voxlens.tiles.convert._grid import check_tile_folder, replacing_tiles, split_into_tiles
from voxlens.tiles.convert._header import Header, output_header
from voxlens.tiles.convert._inputs import Inputs, open_inputs
from voxlens.tiles.convert._spool import Spool
from voxlens.tiles.convert._stream import Stream


class Conversion(NamedTuple):
    """The files that `convert_tiles` wrote, their number of points, and their CRS as WKT."""

    paths: list[Path]
    points: int
    crs: str | None


@opaque_to_pytorch
def convert_tiles(
    paths: Any,
    out: str | os.PathLike,
    *,
    to_crs: Any = None,
    bounds: Any = None,
    tile_size: float | None = None,
    crs: Any = None,
    columns: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    portable: bool = False,
    overwrite: bool = False,
) -> Conversion:
    """Stream scans into one file, or into a folder of square LAZ tiles.

    This is [`voxlens convert`](command-line.md#convert). Memory follows one chunk of points. The
    output appears whole or not at all, and a warning names whatever it cannot hold.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`.
        out: a file in any format that `write` knows or, with `tile_size`, a folder.
        to_crs: the CRS to reproject to, as in `PointCloud.to_crs`. The inputs may then differ in
            their CRSs. `"utm"` picks one zone, that of the whole survey's middle.
        bounds: `(xmin, ymin, xmax, ymax)` in the output's CRS, to keep only the points within it
            or on its edge.
        tile_size: the edge of a tile, in the output's unit. Tiles start on its multiples, and are
            named `tile_X_Y.laz` after their least corner.
        crs: what every input has, whatever the files say. By itself it moves no point.
        columns: as in `read`, for every file.
        attributes: the names of those to keep. By default all are kept.
        portable: as in `write`.
        overwrite: whether to replace the file, or the tiles in the folder. An input is never
            replaced.

    Returns:
        a named tuple of the `paths` that were written, the number of `points` in them, and their
        `crs` as WKT or None.

    Raises:
        ValueError: an input is [damaged or unlike the first](large-surveys.md#bad-tiles), has no
            CRS for `to_crs`, or would be replaced; or `bounds` holds no point.
        FileExistsError: the output exists, and `overwrite` is false.
        BlockingIOError: another run is writing to `out`.

    >>> vx.write("survey.laz", [[20, 30, 1], [100, 30, 2], [180, 90, 3]])
    >>> [path.name for path in vx.convert_tiles("survey.laz", "tiles", tile_size=100).paths]
    ['tile_0_0.laz', 'tile_100_0.laz']
    >>> vx.convert_tiles("tiles/*.laz", "west.npz", bounds=(0, 0, 150, 50)).points
    2
    """
    out, paths = as_path(out), tile_paths(paths)
    box = None if bounds is None else Bounds.checked(bounds)
    suffix = converted_suffix(out, tile_size)
    if tile_size is None:
        check_output(out, paths, overwrite)
    else:
        tile_size = positive_number(tile_size, "tile_size")
        check_tile_folder(out, paths, overwrite)

    inputs = open_inputs(paths, columns, attributes, crs, to_crs)
    header = output_header(inputs, suffix)
    stream = Stream(inputs, header, box, for_tiles=tile_size is not None)
    if tile_size is None:
        _write_file(out, inputs, header, stream, overwrite, portable)
        written = [out]
    else:
        written = _write_tiles(out, paths, header, stream, tile_size, overwrite)
    return Conversion(written, stream.points, inputs.schema.crs)


def converted_suffix(out: Path, tile_size: float | None) -> str:
    """The extension of what is written. `out` has to be a file's name, unless there are tiles."""
    if tile_size is None:
        try:
            return suffix_of(out, writing=True)
        except ValueError as error:
            if out.suffix:
                raise
            advice = "For a folder of tiles, give --tile-size (in Python, tile_size=)"
            raise ValueError(f"{error}. {advice}") from None
    if out.name.lower().endswith(WRITTEN_SUFFIXES):
        raise ValueError(
            f"{out} is the name of a file, but a tile size makes a folder of LAZ tiles; "
            "leave out the extension"
        )
    return ".laz"


def _write_file(
    out: Path, inputs: Inputs, header: Header, stream: Stream, overwrite: bool, portable: bool
) -> None:
    with claim(out) as hidden, scratch(hidden) as folder:
        discard_partials([out])
        chunks: Iterator[PointCloud] = stream.chunks()
        deciding = None
        depends = header_depends_on_values(inputs.schema, header.suffix, portable)
        if depends and not header.is_known:
            # The header comes first in the file, so the points wait until all have been seen.
            spool = Spool(folder, stream.schema)
            for chunk in chunks:
                spool.add(chunk, ["all"])
            deciding = header.placed(spool.deciding)
            chunks = spool.take("all", deciding.metadata)
        write_staged(out, out, chunks, overwrite=overwrite, portable=portable, deciding=deciding)


def _write_tiles(
    out: Path, inputs: list[Path], header: Header, stream: Stream, size: float, overwrite: bool
) -> list[Path]:
    with replacing_tiles(out, inputs, overwrite) as (folder, staged):
        spool = Spool(folder, stream.schema)
        split_into_tiles(stream.chunks(), size, spool)
        if not spool.points:
            raise ValueError("the inputs have no finite point to make a tile of")
        survey = header.placed(spool.deciding)
        with progress("writing", len(spool)) as bar:
            for name in spool.names:
                # Each tile gets the survey's point format and ranges, but offsets for its own box.
                deciding = header.placed(spool.clipped_to(name, survey))
                staged[name] = folder / f"written {len(staged)}"
                chunks = spool.take(name, deciding.metadata)
                # Messages give one name for all, so that a warning is not repeated for each tile.
                write_staged(out / "tile_*.laz", staged[name], chunks, deciding=deciding)
                bar.update()
    return [out / name for name in sorted(staged)]
