"""Opens a file, lets its format describe the rows, and gathers them into clouds."""

import operator
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cloud import Bounds, PointCloud, concatenated, schema_of
from voxlens.io._formats import check_label, format_of, load, suffix_of
from voxlens.io._source import Block, Contents, DigitsLost, Source, copy_columns
from voxlens.runtime import as_path, opaque_to_pytorch, users_stacklevel

_CROPPED_CHUNK = 250_000


@opaque_to_pytorch
def read(
    path: str | os.PathLike, *, columns: Sequence[str] | None = None, bounds: Any = None
) -> PointCloud:
    """Read a point cloud, keeping every row in order.

    The extension gives the format: LAS, LAZ, COPC, E57, PLY, PCD, PTS, XYZ, CSV, TXT, NPY, NPZ,
    KITTI `.bin` or nuScenes `.pcd.bin`. Points are float64 from LAS and from text that declares
    no type, else as stored. ASCII that declares float32 is read as float64 if it prints more
    digits than float32 keeps. Attribute names are lower case, standard LAS fields have laspy's
    names, and `colors` and `normals` are (n, 3).

    Args:
        path: the file.
        columns: names for the columns of a text, NumPy or `.bin` file that has no header, or in
            place of a text file's own. `"_"` skips a column. Without a z, the points are (n, 2).
        bounds: `(xmin, ymin, xmax, ymax)`, to keep only the finite points within it or on its
            edge. Memory then follows those, and of COPC only the parts that it meets are read.

    Returns:
        a `PointCloud`.

    Raises:
        ValueError: the extension is unknown; the file is cut off, mislabelled or ambiguous; or
            `columns` is given for a format that names its own. The message says where and how.

    >>> np.savetxt("scan.xyz", [[7, 0.5, 1.5, 2.5]])
    >>> cloud = vx.read("scan.xyz", columns=["intensity", "x", "y", "z"])
    >>> cloud.points, cloud["intensity"]
    (array([[0.5, 1.5, 2.5]]), array([7.]))
    """
    if bounds is not None:
        return concatenated(list(read_chunks(path, _CROPPED_CHUNK, columns=columns, bounds=bounds)))
    path, names = as_path(path), column_names(columns)
    try:
        return _whole(path, names, streaming=False)
    except DigitsLost:
        pass  # read again only once the first attempt's arrays are freed
    return _whole(path, names, streaming=True)


def _whole(path: Path, columns: list[str] | None, streaming: bool) -> PointCloud:
    with opened(path, columns, streaming) as (source, contents):
        [cloud] = clouds_of(contents, max(contents.count, 1))
    warn_of(path, source)
    return cloud


@opaque_to_pytorch
def read_chunks(
    path: str | os.PathLike,
    chunk_size: int = 1_000_000,
    *,
    columns: Sequence[str] | None = None,
    bounds: Any = None,
) -> Iterator[PointCloud]:
    """Read a file of any size, a part at a time.

    Memory follows `chunk_size`, except for compressed PCD and column-major arrays in NPZ, which
    have to be unpacked whole.

    Args:
        path: as in `read`. So are `columns` and `bounds`.
        chunk_size: the points in a chunk. The last may have fewer, and with `bounds` any may.

    Returns:
        an iterator of `PointCloud`s, which joined are what `read` returns. Each has the same
        attributes, dtypes, CRS and metadata. A file without points gives one empty cloud.

    Raises:
        ValueError: as in `read`, but damage shows only once the iterator reaches it.

    >>> vx.write("scan.laz", vx.PointCloud(np.zeros((5, 3))))
    >>> [len(chunk) for chunk in vx.read_chunks("scan.laz", chunk_size=2)]
    [2, 2, 1]
    """
    if isinstance(chunk_size, bool) or not hasattr(chunk_size, "__index__"):
        raise TypeError(f"chunk_size is {chunk_size!r}; expected an integer")
    if chunk_size < 1:
        raise ValueError(f"chunk_size is {chunk_size}; expected at least 1")
    path = as_path(path)
    # A wrong name should fail here, not wherever the iterator is first used.
    path.stat()
    suffix_of(path)
    box = None if bounds is None else Bounds.checked(bounds)
    return _stream(path, operator.index(chunk_size), column_names(columns), box)


def declared_count(path: str | os.PathLike, columns: Sequence[str] | None = None) -> int | None:
    """The number of points that the header gives, or None if it would take reading the rows."""
    if format_of(as_path(path)).name == "text":  # even PTS counts only its first scan there
        return None
    with opened(as_path(path), column_names(columns), streaming=False) as (_, contents):
        return contents.count


def read_schema(path: str | os.PathLike, columns: Sequence[str] | None = None) -> PointCloud:
    """The file's cloud without its rows. Text, in PLY and PCD too, has to be parsed for it."""
    with opened(as_path(path), column_names(columns)) as (_, contents):
        return _cloud(contents, [np.empty((0, *t.shape), t.dtype) for t in contents.targets])


def _stream(
    path: Path, chunk_size: int, columns: list[str] | None, bounds: Bounds | None
) -> Iterator[PointCloud]:
    with opened(path, columns, bounds=bounds) as (source, contents):
        clouds = clouds_of(contents, chunk_size)
        for cloud in _cropped(clouds, bounds) if bounds else clouds:
            warn_of(path, source)
            yield cloud


def _cropped(clouds: Iterator[PointCloud], bounds: Bounds) -> Iterator[PointCloud]:
    found = False
    for cloud in clouds:
        if (inside := bounds.holds(cloud.points)).any():
            found = True
            yield cloud if inside.all() else cloud[inside]
    if not found:
        yield schema_of(cloud)


@contextmanager
def opened(
    path: Path, columns: list[str] | None, streaming: bool = True, bounds: Bounds | None = None
) -> Iterator[tuple[Source, Contents]]:
    # Opening a pipe would wait for a writer, and the readers need to seek.
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path}: not a regular file")
    with path.open("rb") as stream:
        format = format_of(path)
        size = os.fstat(stream.fileno()).st_size
        source = Source(stream, size, suffix_of(path), columns, streaming, bounds)
        try:
            if size == 0:
                raise ValueError("the file is empty")
            check_label(format.name, stream.peek()[:512])
            if columns is not None and not format.takes_columns:
                raise ValueError(f"columns is given, but {format.name} names its own")
            yield source, load(format.reader).read(source)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        except MemoryError as error:
            raise MemoryError(f"{path}: {error}; vx.read_chunks reads a part at a time") from error


def clouds_of(contents: Contents, chunk_size: int) -> Iterator[PointCloud]:
    firsts = range(0, max(contents.count, 1), chunk_size)
    sizes = (min(chunk_size, contents.count - first) for first in firsts)
    for arrays in map(contents.take, sizes) if contents.take else _gather(contents, sizes):
        yield _cloud(contents, arrays)


def _cloud(contents: Contents, arrays: list[np.ndarray]) -> PointCloud:
    attributes = {t.name: a for t, a in zip(contents.targets[1:], arrays[1:], strict=True)}
    return PointCloud(arrays[0], attributes, contents.crs, metadata=contents.metadata)


def _gather(contents: Contents, sizes: Iterator[int]) -> Iterator[list[np.ndarray]]:
    """Copies the reader's blocks, whatever their size, into chunks of the given sizes."""
    blocks = iter(contents.blocks)
    block: Block = []
    left = contents.count
    for size in sizes:
        arrays = [np.empty((size, *target.shape), target.dtype) for target in contents.targets]
        filled = 0
        while filled < size:
            if not block or not len(block[0]):
                block = next(blocks, [])
            if not block:
                raise ValueError(f"the file is cut off: {left:,} points are missing")
            rows = min(size - filled, len(block[0]))
            # Damaged data may hold signalling NaNs, which NumPy reports when it widens them.
            with np.errstate(invalid="ignore"):
                for target, array in zip(contents.targets, arrays, strict=True):
                    copy_columns(
                        [block[i][:rows] for i in target.sources], array[filled : filled + rows]
                    )
            block = [column[rows:] for column in block]
            filled += rows
            left -= rows
        # Running the reader to its end lets it check what follows the last point.
        if left == 0 and any(len(rest[0]) for rest in chain([block], blocks) if rest):
            raise ValueError(f"the file has more than the {contents.count:,} points it declares")
        yield arrays


def column_names(columns: Any) -> list[str] | None:
    if columns is None:
        return None
    listed = np.iterable(columns) and not isinstance(columns, str)
    names: list[Any] = list(columns) if listed else [None]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"columns is {columns!r}; expected a list of names, such as ['x', 'y', 'z']"
        )
    return names


def warn_of(path: Path, source: Source) -> None:
    while source.warnings:
        warnings.warn(f"{path}: {source.warnings.pop(0)}", stacklevel=users_stacklevel())
