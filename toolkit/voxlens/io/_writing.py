"""Writes a file so that it appears whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from voxlens.cloud import PointCloud, agreeing, concatenate, widened
from voxlens.io._columns import Encoded, color_range, unlike_the_first
from voxlens.io._formats import FORMATS, load, suffix_of
from voxlens.io._portable import made_portable, portability_advice
from voxlens.io._source import read_records
from voxlens.runtime import as_path, opaque_to_pytorch, users_stacklevel


@opaque_to_pytorch
def write(
    path: str | os.PathLike, cloud: Any, *, overwrite: bool = True, portable: bool = False
) -> None:
    """Write a point cloud as LAS, LAZ, PLY, PCD, CSV or NPZ, by the extension.

    The file appears whole or not at all: after a failure, an older one is as it was. Whatever the
    format cannot hold is named in one warning. NPZ holds everything.

    LAS keeps the version, point format and records in `cloud.metadata`, and the scales if they suit
    the unit. Otherwise it takes the finest power of ten that fits, down to 1e-6, or 1e-9 for
    degrees.

    Args:
        path: the file.
        cloud: a `PointCloud`, an (n, 3) array of points, or clouds that `concatenate` would take.
            An iterator of them is written one at a time.
        overwrite: whether to replace a file that exists, or raise `FileExistsError`.
        portable: write PLY and PCD in the types that Open3D and PCL expect: 8-bit colours, and
            in PCD float32 points and normals. Other formats are written as usual.

    Raises:
        ValueError: the extension is none of these, or is `.copc.laz`; the points are 2-D, except
            in NPZ, or not finite, in LAS; or a later cloud does not fit the first one's header.

    >>> cloud = vx.PointCloud([[500000.01, 4900000.06, 0]], {"classification": [2]})
    >>> vx.write("ground.laz", cloud)
    >>> vx.read("ground.laz")["classification"]
    array([2], dtype=uint8)
    """
    path = as_path(path)
    write_staged(path, path, cloud, overwrite=overwrite, portable=portable)


def write_staged(
    path: Path,
    staged: Path,
    cloud: Any,
    *,
    overwrite: bool = True,
    portable: bool = False,
    deciding: PointCloud | None = None,
) -> None:
    """As `write`, but into `staged`, which the caller renames. Messages name `path`.

    If `cloud` is an iterator, `deciding` may give the `deciding_rows` of all its clouds. The header
    then suits them all, and not only the first.
    """
    suffix, folder = suffix_of(path, writing=True), staged.resolve().parent
    if isinstance(cloud, list | tuple) and cloud and _is_cloud(cloud[0]):
        cloud = concatenate(cloud)
    with replacing(staged, overwrite=overwrite) as stream:
        advice: list[str] = []
        try:
            if suffix == ".npz" and _is_stream(cloud):
                losses = _writer_of(suffix).write_joined(stream, cloud, folder)
            else:
                first, rest = _first_and_rest(cloud)
                losses = _write_clouds(stream, suffix, first, rest, portable, deciding, folder)
                if not portable:
                    advice = portability_advice(first, suffix)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        lost = "; ".join(dict.fromkeys(losses))
        notes = [f"{suffix[1:].upper()} cannot hold {lost}", *advice] if losses else advice
        # Before the file appears, so that a filter which makes warnings errors keeps the old one.
        if notes:
            warnings.warn(f"{path}: {'. '.join(notes)}", stacklevel=users_stacklevel())


def write_mesh(path: Path, vertices: PointCloud, faces: np.ndarray) -> None:
    """Write triangles as a binary PLY, whole or not at all."""
    if path.suffix.lower() != ".ply":
        raise ValueError(f"{path}: a mesh is written as PLY, so its name must end in .ply")
    with replacing(path) as stream:
        if losses := _writer_of(".ply").write_mesh(stream, vertices, faces):
            lost = "; ".join(losses)
            warnings.warn(f"{path}: PLY cannot hold {lost}", stacklevel=users_stacklevel())


def _write_clouds(
    stream: IO[bytes],
    suffix: str,
    first: PointCloud,
    rest: Iterator[PointCloud] | None,
    portable: bool,
    deciding: PointCloud | None,
    folder: Path,
) -> list[str]:
    """Returns what the format cannot hold. `folder` may take temporary files."""
    writer, is_las = _writer_of(suffix), FORMATS[suffix].name == "LAS"
    if suffix == ".npz":
        return writer.write(stream, first)
    if first.points.shape[1] != 3:
        raise ValueError(f"points has shape {first.points.shape}; expected (n, 3)")
    if suffix == ".csv":
        return writer.write(stream, first, rest or ())

    if rest and deciding is None and "colors" in first:
        rescales_colors = first["colors"].dtype != np.uint16 if is_las else portable
        if rescales_colors:
            rest = _with_colors_in(_ranges_of(first), rest)
    if is_las:
        return writer.write(stream, first, rest, suffix == ".laz", deciding)

    losses: list[str] = []

    def encode(cloud: PointCloud) -> Encoded:
        cloud = PointCloud(cloud.points, cloud.attributes, first.crs, metadata=first.metadata)
        return writer.encode(made_portable(cloud, suffix, losses, deciding) if portable else cloud)

    encoded: Iterator[Encoded]
    if deciding is None:
        encoded = map(encode, chain([first], rest or ()))
    else:
        decided = encode(deciding)
        encoded = (decided._replace(columns=encode(c).columns) for c in chain([first], rest or ()))
    if rest is None:
        [only] = encoded
        stream.write(only.header(len(first)))
        only.write_rows(stream)
        return losses + only.losses
    of_records = _write_records(stream, encoded, folder)
    return losses + of_records


def _writer_of(suffix: str) -> ModuleType:
    return load(str(FORMATS[suffix].writer))


def _is_cloud(item: Any) -> bool:
    """Tells a cloud in a list of clouds from a point in a list of points."""
    return isinstance(item, PointCloud) or len(getattr(item, "shape", ())) == 2


def _is_stream(cloud: Any) -> bool:
    is_array = isinstance(cloud, Sequence) or hasattr(cloud, "shape") or hasattr(cloud, "__array__")
    return isinstance(cloud, Iterable) and not is_array


def _first_and_rest(given: Any) -> tuple[PointCloud, Iterator[PointCloud] | None]:
    """The first cloud that has points, and an iterator of the others, or None for a single cloud.

    The others have the first one's CRS, and their attributes in its order.
    """
    if isinstance(given, PointCloud):
        # Building it anew checks attributes that were put straight into the dictionary.
        return PointCloud(given.points, given.attributes, given.crs, metadata=given.metadata), None
    if not _is_stream(given):
        return PointCloud(given), None
    checked = (widened(cloud, schema) for cloud, schema in agreeing(given))
    for first in checked:
        if len(first):
            break
    names, crs = list(first.attributes), first.crs
    return first, (
        PointCloud(cloud.points, {n: cloud[n] for n in names}, crs, metadata=cloud.metadata)
        for cloud in checked
        if len(cloud)
    )


def _with_colors_in(ranges: set[int | None], clouds: Iterator[PointCloud]) -> Iterator[PointCloud]:
    """Each cloud's colours are rescaled by the range that they suggest, so all must suggest one."""
    for cloud in clouds:
        if len(found := ranges | _ranges_of(cloud)) > 1:
            raise unlike_the_first(f"has colours of another range than the 0 to {ranges.pop()}")
        ranges = found
        yield cloud


def _ranges_of(cloud: PointCloud) -> set[int | None]:
    """The range that the colours suggest, or nothing if all are black or missing."""
    colors = cloud["colors"]
    return {color_range(colors)} if (np.abs(colors) > 0).any() else set()


def _write_records(stream: IO[bytes], parts: Iterator[Encoded], folder: Path) -> list[str]:
    """Rows wait in a temporary file until the header's count and types are known."""
    with tempfile.TemporaryFile(dir=folder) as waiting:
        runs: list[tuple[np.dtype, int]] = []  # the record type and the rows of each part
        losses: list[str] = []
        for part in parts:
            if runs and not _only_floats_differ(runs[-1][0], part.record):
                raise unlike_the_first("has values that need other types than those")
            part.write_rows(waiting)
            runs.append((part.record, len(part.columns[0].values)))
            losses += part.losses
        # Floats only ever widen, so the last part's types hold every row.
        stream.write(part.header(sum(count for _, count in runs)))
        waiting.seek(0)
        for record, count in runs:
            for records in read_records(waiting, waiting.tell(), record, count):
                stream.write(records.astype(part.record, copy=False).data)
    return losses


def _only_floats_differ(record: np.dtype, other: np.dtype) -> bool:
    pairs = ((record[name].base, other[name].base) for name in record.names or ())
    return all(one == two or one.kind == two.kind == "f" for one, two in pairs)


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """A stream to a hidden file beside `path`, which takes its name if the block succeeds."""
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.exists():
        if target.is_dir():
            raise _os_error(errno.EISDIR, path)
        if not overwrite:
            raise _os_error(errno.EEXIST, path)
        if not target.is_file():
            raise ValueError(f"{path}: not a regular file")
        # Renaming would get round a file's write protection.
        if not os.access(target, os.W_OK):
            raise _os_error(errno.EACCES, path)
    partial = target.with_name(f"{_partial_prefix(target)}-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if overwrite:
            partial.replace(target)
        else:
            _publish_new(partial, target)
    except OSError as error:
        # The block may have failed to open a file of its own.
        if error.errno is None or error.filename not in (None, str(partial), str(target)):
            raise
        raise _os_error(error.errno, path) from error
    finally:
        if partial.exists():
            partial.unlink()


def discard_partials(paths: Iterable[Path]) -> None:
    """Removes the hidden files that killed processes left while writing to these paths."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    prefixes = {target.with_name(_partial_prefix(target)) for target in targets}
    for folder in {target.parent for target in targets}:
        for partial in folder.glob(".voxlens-*-*.partial"):
            if partial.with_name(partial.name.rpartition("-")[0]) in prefixes:
                partial.unlink(missing_ok=True)


def _partial_prefix(target: Path) -> str:
    return f".voxlens-{zlib.crc32(os.fsencode(target.name)):08x}"


def _publish_new(partial: Path, target: Path) -> None:
    """Gives the file its name by a link, which unlike a rename fails if the name has been taken."""
    try:
        os.link(partial, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and many network shares have no links
        target.touch(exist_ok=False)
        partial.replace(target)


def _os_error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
