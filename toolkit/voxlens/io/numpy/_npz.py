"""NPZ: one array for each attribute. It is the one format that holds any cloud whole.

Our own files have an entry `voxlens` of UTF-8 JSON, as uint8, with the layout's version, the CRS,
the metadata, and each attribute's name and entry. Every later release has to read version 1.
"""

import base64
import json
import math
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, agreeing
from voxlens.io._names import TRIPLES, Target, normalise, plan, unclashed
from voxlens.io._source import Block, Contents, Source, cut_off, fields, fill, row_slices
from voxlens.io.numpy._npy import HEADER_ERRORS, columns_of
from voxlens.runtime import check_format_version

VERSION = 1
MANIFEST = "voxlens"
POINTS = ("points", "xyz", "positions", "coords", "coord", "vertices")
DEFLATE_MAX_RATIO = 1032


class _Entry:
    """One array of the archive, read a few rows at a time. `np.load` could only read it whole."""

    def __init__(self, archive: zipfile.ZipFile, info: zipfile.ZipInfo, file_size: int) -> None:
        what = f"entry {info.filename!r}"
        ratio = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: DEFLATE_MAX_RATIO}
        most = min(info.compress_size, file_size) * ratio.get(info.compress_type, 0)
        if info.file_size > most or info.header_offset < 0:
            raise ValueError(f"{what} is damaged, or packed by a method other than deflate")
        self.stream = archive.open(info)
        self.shape, column_major, self.dtype = _read_header(self.stream, what)
        self.column_major = column_major and len(self.shape) > 1
        self.unread: np.ndarray | None = None
        end = self.stream.tell() + math.prod(self.shape) * self.dtype.itemsize
        if end > info.file_size:
            raise cut_off(f"{what}, of shape {self.shape},", end, info.file_size)
        if surplus := info.file_size - end:
            raise ValueError(f"{what} claims shape {self.shape}, but {surplus:,} more bytes follow")

    def take(self, rows: int) -> np.ndarray:
        if not self.column_major:
            return self._read((rows, *self.shape[1:]))
        if self.unread is None:
            self.unread = self.whole()
        taken, self.unread = self.unread[:rows], self.unread[rows:]
        return taken

    def is_table(self, columns: list[str] | None) -> bool:
        if self.dtype.names:
            return len(self.shape) == 1 and {"x", "y"} <= set(map(normalise, self.dtype.names))
        return len(self.shape) == 2 and self.shape[1] >= min(len(columns or "xyz"), 3)

    def take_columns(self, rows: int) -> Block:
        return fields(self.take(rows)) if self.dtype.names else list(self.take(rows).T)

    def whole(self) -> np.ndarray:
        return self._read(self.shape[::-1]).T if self.column_major else self._read(self.shape)

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        array = np.empty(shape, self.dtype)
        # zipfile makes a copy of whatever is asked for.
        raw = array.reshape(-1).view(np.uint8)
        with _unzipping():
            for part in row_slices(len(raw), 1):
                fill(self.stream, raw[part])
        return array


def _read_header(stream: IO[bytes], what: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The array's shape, whether it is column-major, and its dtype."""
    readers = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}
    try:
        version = np.lib.format.read_magic(stream)
        if version[0] not in readers:
            raise ValueError(f"version {version} is not read; give the fields ASCII names")
        shape, column_major, dtype = readers[version[0]](stream)
    except HEADER_ERRORS as error:
        raise ValueError(f"{what} has no whole NPY header: {error}") from error
    if dtype.hasobject:
        raise ValueError(f"{what} holds pickled objects, which are never loaded")
    if dtype.itemsize == 0 or min(shape, default=0) < 0:
        raise ValueError(f"no array has shape {shape} and dtype {dtype}")
    return shape, column_major, dtype


def read(source: Source) -> Contents:
    entries, others = _open(source.stream, source.size)
    if MANIFEST in entries:
        return _read_own(source, entries)
    if others:
        source.warnings.append(f"entries that are not arrays are not read: {others}")
    return _read_foreign(source, entries)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """As `np.load`, but sizes are checked before allocating, and damage is a ValueError."""
    with path.open("rb") as stream:
        entries, _ = _open(stream, path.stat().st_size)
        return {name: entry.whole() for name, entry in entries.items()}


def _open(stream: IO[bytes], size: int) -> tuple[dict[str, _Entry], list[str]]:
    """The arrays, and the names of what else the archive holds."""
    with _unzipping():
        archive = zipfile.ZipFile(stream)
        arrays = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        entries = {i.filename.removesuffix(".npy"): _Entry(archive, i, size) for i in arrays}
    return entries, [name for name in archive.namelist() if not name.endswith(".npy")]


def write(stream: IO[bytes], cloud: PointCloud) -> list[str]:
    """Returns what NPZ cannot hold."""

    def write_array(member: IO[bytes], number: int) -> None:
        values = _arrays_of(cloud)[number]
        if values.dtype.kind == "T":  # NumPy would pickle strings of variable width
            values = values.astype(f"U{np.strings.str_len(values).max(initial=1)}")
        np.lib.format.write_array(member, np.ascontiguousarray(values), allow_pickle=False)

    return _write_archive(stream, cloud, write_array)


def write_joined(stream: IO[bytes], clouds: Iterable[Any], folder: Path) -> list[str]:
    """As `write` of the concatenated clouds, but holds one at a time.

    An archive has one array after another, so the parts wait in a temporary file in `folder`.
    """
    with tempfile.TemporaryFile(dir=folder) as waiting:
        parts: dict[int, list[_Part]] = defaultdict(list)
        for cloud, schema in agreeing(clouds):
            arrays = [cloud.points, *(cloud[name] for name in schema.attributes)]
            for number, values in enumerate(arrays):
                parts[number].append(_Part(waiting.tell(), values.shape, values.dtype))
                waiting.write(_bytes_of(values))

        def write_array(member: IO[bytes], number: int) -> None:
            empty = _arrays_of(schema)[number]
            dtype = np.result_type(empty.dtype, *{part.dtype for part in parts[number]})
            shape = (sum(part.shape[0] for part in parts[number]), *empty.shape[1:])
            descr = np.lib.format.dtype_to_descr(dtype)
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            for part in parts[number]:
                waiting.seek(part.offset)
                values = fill(waiting, np.empty(part.shape, part.dtype))
                member.write(_bytes_of(values.astype(dtype, copy=False)))

        return _write_archive(stream, schema, write_array)


class _Part(NamedTuple):
    """Where one cloud's share of an array lies in the temporary file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _arrays_of(cloud: PointCloud) -> list[np.ndarray]:
    return [cloud.points, *cloud.attributes.values()]


def _bytes_of(values: np.ndarray) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _write_archive(
    stream: IO[bytes], cloud: PointCloud, write_array: Callable[[IO[bytes], int], None]
) -> list[str]:
    """`write_array` writes one of the cloud's arrays as NPY, given its position in `_arrays_of`."""
    taken = {"points", MANIFEST}
    entry_of = {
        name: unclashed(name.replace("\0", "_").replace("\\", "_"), taken)
        for name in cloud.attributes
    }
    metadata, losses = {}, []
    for key, value in cloud.metadata.items():
        try:
            json.dumps({key: value}, default=_encode)
            metadata[key] = value
        except (TypeError, ValueError):
            losses.append(f"metadata {key!r} (a {type(value).__name__})")
    manifest = {"version": VERSION, "attributes": entry_of, "crs": cloud.crs, "metadata": metadata}
    text = json.dumps(manifest, default=_encode).encode()
    with zipfile.ZipFile(stream, "w") as archive:
        # First in the directory, so that damage which hides other entries cannot hide this one.
        with archive.open(f"{MANIFEST}.npy", "w", force_zip64=True) as member:
            np.save(member, np.frombuffer(text, np.uint8))
        for number, entry in enumerate(["points", *entry_of.values()]):
            with archive.open(f"{entry}.npy", "w", force_zip64=True) as member:
                write_array(member, number)
    return losses


def _read_own(source: Source, entries: dict[str, _Entry]) -> Contents:
    if source.columns is not None:
        raise ValueError("columns is given, but this file names its own")
    try:
        text = entries[MANIFEST].whole().tobytes()
        manifest = json.loads(text, object_hook=_decode)
        check_format_version(manifest["version"], VERSION, "the archive")
        taken: set[str] = set()
        stored = [("points", entries["points"])] + [
            (unclashed(normalise(name) or name, taken), entries[entry])
            for name, entry in manifest["attributes"].items()
        ]
        crs, metadata = manifest["crs"], dict(manifest["metadata"])
        rows = entries["points"].shape[0]
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"the archive is damaged: its manifest fails at {error!r}") from error
    if any(entry.shape[:1] != (rows,) for _, entry in stored):
        raise ValueError("the archive is damaged: its arrays differ in length")
    targets = [Target(name, (i,), e.dtype, e.shape[1:]) for i, (name, e) in enumerate(stored)]
    return Contents(rows, targets, (), crs, metadata, lambda n: [e.take(n) for _, e in stored])


def _read_foreign(source: Source, entries: dict[str, _Entry]) -> Contents:
    tables = [name for name, entry in entries.items() if entry.is_table(source.columns)]
    named = [name for wanted in POINTS for name in tables if normalise(name) == wanted]
    axis = next((name for name in entries if normalise(name) == "x"), None)
    unnamed = [name for name in tables if normalise(name) not in TRIPLES]
    if named or (axis is None and len(unnamed) == 1):
        table = entries.pop((named or unnamed)[0])
        rows = table.shape[0]
        names, dtypes = columns_of(table.shape, table.dtype, source.columns)
    elif axis is not None and entries[axis].shape and source.columns is None:
        table, rows, names, dtypes = None, entries[axis].shape[0], [], []
    else:
        raise ValueError(f"the entries are {list(entries)[:20]}; expected points, or x, y and z")

    attributes = {name: entry for name, entry in entries.items() if entry.shape[:1] == (rows,)}
    if others := [name for name in entries if name not in attributes]:
        source.warnings.append(f"entries without a row for each point are not read: {others}")
    for name, entry in attributes.items():
        triple = {"rgb": "colors", "color": "colors", "normal": "normals"}.get(normalise(name))
        names.append(triple if triple and entry.shape[1:] == (3,) else name)
        dtypes.append(np.dtype((entry.dtype, entry.shape[1:])))

    def blocks() -> Iterator[Block]:
        for part in row_slices(rows, sum(dtype.itemsize for dtype in dtypes)):
            n = part.stop - part.start
            leading = [] if table is None else table.take_columns(n)
            yield leading + [entry.take(n) for entry in attributes.values()]

    return Contents(rows, plan(names, dtypes, source.needs_z), blocks())


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError) as error:
        raise ValueError(f"not a whole NPZ archive; it is cut off or damaged: {error}") from error


def _encode(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(type(value).__name__)


def _decode(value: dict[str, Any]) -> Any:
    return base64.b64decode(value["$bytes"]) if value.keys() == {"$bytes"} else value
