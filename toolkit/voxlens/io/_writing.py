"""Writes a file so that it appears whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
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
            An iterator of them is written one at a time, except to NPZ.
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
    path: Path, staged: Path, cloud: Any, *, overwrite: bool = True, portable: bool = False
) -> None:
    """As `write`, but into `staged`, which the caller renames. Messages name `path`."""
    suffix = suffix_of(path, writing=True)
    format = FORMATS[suffix]
    if isinstance(cloud, list | tuple) and cloud and _is_cloud(cloud[0]):
        cloud = concatenate(cloud)
    rest = None
    is_array = isinstance(cloud, Sequence) or hasattr(cloud, "shape") or hasattr(cloud, "__array__")
    if isinstance(cloud, Iterable) and not is_array:
        cloud, rest = (concatenate(cloud), None) if suffix == ".npz" else _first_and_rest(cloud)
    # Building it anew checks attributes that were put straight into the dictionary.
    if isinstance(cloud, PointCloud):
        cloud = PointCloud(cloud.points, cloud.attributes, cloud.crs, metadata=cloud.metadata)
    else:
        cloud = PointCloud(cloud)
    if cloud.points.shape[1] != 3 and suffix != ".npz":
        raise ValueError(f"{path}: points has shape {cloud.points.shape}; expected (n, 3)")

    losses: list[str] = []
    writer, is_las = load(str(format.writer)), format.name == "LAS"
    if rest and "colors" in cloud and (cloud["colors"].dtype != np.uint16 if is_las else portable):
        rest = _with_colors_in(_ranges_of(cloud), rest)
    with replacing(staged, overwrite=overwrite) as stream:
        try:
            if portable:
                cloud = made_portable(cloud, suffix, losses)
                rest = rest and (made_portable(each, suffix, losses) for each in rest)
            if is_las:
                losses += writer.write(stream, cloud, rest, suffix == ".laz")
            elif suffix == ".npz":
                losses += writer.write(stream, cloud)
            else:
                losses += _write_rows(stream, writer.encode, cloud, rest, staged.resolve().parent)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        lost = "; ".join(dict.fromkeys(losses))
        notes = [f"{suffix[1:].upper()} cannot hold {lost}"] if losses else []
        notes += portability_advice(cloud, suffix)
        # Before the file appears, so that a filter which makes warnings errors keeps the old one.
        if notes:
            warnings.warn(f"{path}: {'. '.join(notes)}", stacklevel=users_stacklevel())


def _is_cloud(item: Any) -> bool:
    """In contrast to one point of a list of points."""
    return isinstance(item, PointCloud) or len(getattr(item, "shape", ())) == 2


def _first_and_rest(clouds: Iterable[Any]) -> tuple[PointCloud, Iterator[PointCloud]]:
    """The first that has points, since its values decide what the header says."""
    checked = (widened(cloud, schema) for cloud, schema in agreeing(clouds))
    for first in checked:
        if len(first):
            break
    return first, (cloud for cloud in checked if len(cloud))


def _with_colors_in(ranges: set[int | None], clouds: Iterator[PointCloud]) -> Iterator[PointCloud]:
    """Each cloud's colours are rescaled by the range that they suggest, so all must suggest one."""
    for cloud in clouds:
        if len(found := ranges | _ranges_of(cloud)) > 1:
            raise unlike_the_first(f"has colours of another range than the 0 to {ranges.pop()}")
        ranges = found
        yield cloud


def _ranges_of(cloud: PointCloud) -> set[int | None]:
    """Black and missing colours suit any range."""
    colors = cloud["colors"]
    return {color_range(colors)} if (np.abs(colors) > 0).any() else set()


def _write_rows(
    stream: IO[bytes],
    encode: Callable[[PointCloud], Encoded],
    first: PointCloud,
    rest: Iterator[PointCloud] | None,
    folder: Path,
) -> list[str]:
    (header, write_rows, losses, record), count = encode(first), len(first)
    if rest is None:
        stream.write(header(count))
        write_rows(stream)
        return losses
    # Rows wait in a temporary file until the header's count and types are known.
    with tempfile.TemporaryFile(dir=folder) as rows:
        write_rows(rows)
        narrower: list[tuple[np.dtype, int]] = []  # each earlier record type, and its last row
        for cloud in rest:
            attributes = {name: cloud[name] for name in first.attributes}
            later = encode(PointCloud(cloud.points, attributes, first.crs, metadata=first.metadata))
            if record is not None and later.record is not None and later.record != record:
                if not _only_floats_differ(record, later.record):
                    raise unlike_the_first("has values that need other types than those")
                narrower.append((record, count))
            header, record = later.header, later.record
            later.write_rows(rows)
            count += len(cloud)
            losses += later.losses
        stream.write(header(count))
        rows.seek(0)
        copied = 0
        for stored, end in narrower:
            for records in read_records(rows, rows.tell(), stored, end - copied):
                stream.write(records.astype(record).data)
            copied = end
        shutil.copyfileobj(rows, stream)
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
    """Removes what killed processes left of their tries to write these files."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    prefixes = {target.with_name(_partial_prefix(target)) for target in targets}
    for folder in {target.parent for target in targets}:
        for partial in folder.glob(".voxlens-*-*.partial"):
            if partial.with_name(partial.name.rpartition("-")[0]) in prefixes:
                partial.unlink(missing_ok=True)


def _partial_prefix(target: Path) -> str:
    return f".voxlens-{zlib.crc32(os.fsencode(target.name)):08x}"


def _publish_new(partial: Path, target: Path) -> None:
    """Unlike a rename, a link fails if another process made the file meanwhile."""
    try:
        os.link(partial, target)
    except FileExistsError:
        raise
    except OSError:  # FAT and many network shares have no links
        target.touch(exist_ok=False)
        partial.replace(target)


def _os_error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
