"""The files of a survey: finding them, checking that they belong together, and reading them."""

import glob
import os
import re
import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import (
    PointCloud,
    attribute_differences,
    checked_cloud,
    common_schema,
    crs_name,
    on_scale_of,
    parsed_crs,
    same_crs,
    same_horizontal_crs,
    widened,
    without_withheld,
)
from voxlens.io import declared_count, format_of, read, read_chunks, read_schema
from voxlens.runtime import as_path, users_stacklevel
from voxlens.tiles._progress import progress
from voxlens.tiles._record import RECORD_NAME

CHUNK_SIZE = 1_000_000
_LONG_READ = 2.0  # seconds, after which a tile gets a progress bar of its own
# Formats that may have to be parsed for their schema. They hold no CRS, scales or poses.
_PARSED = ("text", "PLY", "PCD")


@dataclass(frozen=True)
class Tile:
    """`points` is None where only reading the rows would tell."""

    path: Path
    points: int | None
    size: int
    modified_ns: int

    @property
    def most_points(self) -> int:
        """A point takes at least a byte of text."""
        return self.size if self.points is None else self.points

    def check_unchanged(self) -> None:
        """A tile that is read again, in a second pass or by another worker, must be the same."""
        now = self.path.stat()
        # To the second, since machines that share a disk may see its times rounded.
        if (now.st_size, now.st_mtime_ns // 10**9) != (self.size, self.modified_ns // 10**9):
            raise ValueError(f"{self.path}: the file changed during the job")


class TileReader(NamedTuple):
    """Reads tiles as they would be in one cloud.

    Attributes:
        schema: the `first` tile's, with the finest scales and the widest floats of all tiles.
        columns: as in `read`.
        attributes: those that the tiles have to agree in, or None for all.
        crs: what the user has declared, in place of the files' own.
    """

    schema: PointCloud
    first: Path
    columns: Sequence[str] | None
    attributes: Sequence[str] | None
    crs: str | None

    def chunks(self, tile: Tile, bounds: Any = None) -> Iterator[PointCloud]:
        """Yields every row and attribute, and checks each chunk against the schema."""
        with progress(repr(tile.path.name), tile.points, "points", delay=_LONG_READ) as bar:
            for chunk in read_chunks(tile.path, CHUNK_SIZE, columns=self.columns, bounds=bounds):
                self.joined(_chosen(chunk, self.attributes, tile.path), tile.path)
                yield self._conformed(chunk)
                bar.update(len(chunk))
        tile.check_unchanged()

    def read(self, tile: Tile) -> PointCloud:
        """Reads a whole tile, which an earlier pass through `chunks` has checked."""
        cloud = read(tile.path, columns=self.columns)
        tile.check_unchanged()
        return self._conformed(cloud)

    def feed(self, tile: Tile, consume: Callable[[PointCloud], object]) -> int:
        """Passes on each chunk with only `attributes`, less its withheld points. Counts those."""
        withheld = 0
        for chunk in self.chunks(tile):
            cloud = _chosen(without_withheld(chunk), self.attributes, tile.path)
            withheld += len(chunk) - len(cloud)
            with naming(tile.path):
                consume(cloud)
        return withheld

    def joined(self, cloud: PointCloud, path: Path) -> "TileReader":
        """A reader whose schema also holds for a cloud from `path`. Raises if there is none."""
        cloud = declared(cloud, self.crs)
        try:
            return self._replace(
                schema=common_schema(self.schema, cloud, str(path), str(self.first))
            )
        except ValueError as error:
            sentences = [str(error)]
            if not same_crs(self.schema.crs, cloud.crs):
                sentences.append(
                    "If all the tiles are in one system, --crs (in Python, crs=) says which, and "
                    "moves no point. If not, voxlens convert --to-crs brings them into one"
                )
            if differing := attribute_differences(self.schema, cloud):
                shared = ",".join(n for n in self.schema.attributes if n not in differing)
                sentences.append(
                    f"To downsample or convert, --attributes {shlex.quote(shared)} (in Python, "
                    "attributes=) keeps only those that agree"
                )
            raise ValueError(". ".join(sentences)) from None

    def _conformed(self, cloud: PointCloud) -> PointCloud:
        """Gives the cloud the survey's float types, intensity scale and declared CRS."""
        cloud = widened(on_scale_of(self.schema, cloud), self.schema)
        crs = self.crs or cloud.crs
        return PointCloud(cloud.points, cloud.attributes, crs, metadata=cloud.metadata)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the tile's name to any error in the block. The error keeps its type."""
    try:
        yield
    except Exception as error:
        if type(error) is ValueError:
            raise ValueError(f"{path}: {error}") from error
        error.add_note(f"(in {path})")
        raise


def tile_paths(paths: Any, is_output: Callable[[Path], bool] | None = None) -> list[Path]:
    """A name that no file has may be a pattern, which stands for the files that it matches, sorted.

    A file that is named twice, by whatever path or link, is one tile. A pattern passes over the
    job's outputs, unless it matches nothing else.
    """
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    if not isinstance(paths, Iterable):
        raise TypeError(f"paths is a {type(paths).__name__}; expected file names")
    found: list[Path] = []
    for path in map(as_path, paths):
        if path.name == RECORD_NAME:  # as listing a folder of outputs gives
            continue
        if path.is_dir():
            example = str(path / "*.laz")
            raise IsADirectoryError(
                f"{path} is a folder; expected files, or a pattern such as {example!r}"
            )
        matches = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        files = sorted(match for match in map(Path, matches) if not match.is_dir())
        found += [file for file in files if not (is_output and is_output(file))] or files or [path]
    if not found:
        raise ValueError("paths is empty; expected at least one file")
    distinct: dict[tuple[int, int], Path] = {}
    for path in found:
        status = path.stat()
        distinct.setdefault((status.st_dev, status.st_ino), path)
    return list(distinct.values())


def open_tiles(
    paths: list[Path],
    columns: Sequence[str] | None = None,
    attributes: Sequence[str] | None = None,
    crs: Any = None,
) -> tuple[TileReader, list[Tile]]:
    """Reads the headers, so that most bad tiles fail before hours are spent on the good ones."""
    if attributes is not None and not (
        isinstance(attributes, list | tuple) and all(isinstance(name, str) for name in attributes)
    ):
        raise TypeError(f"attributes is {attributes!r}; expected a list of names")

    crs, overruled = declared_crs(crs), dict[str, Path]()

    def schema(path: Path) -> PointCloud:
        found = _chosen(read_schema(path, columns), attributes, path)
        if crs and found.crs and not same_horizontal_crs(found.crs, crs):
            overruled.setdefault(found.crs, path)
        return declared(found, crs)

    reader, tiles = TileReader(schema(paths[0]), paths[0], columns, attributes, crs), []
    for number, path in enumerate(paths):
        status = path.stat()
        tiles.append(Tile(path, declared_count(path, columns), status.st_size, status.st_mtime_ns))
        # One float64 tile decides how the float32 ones before it fall into voxels.
        if number and (format_of(path).name not in _PARSED or _has_float32(reader.schema)):
            reader = reader.joined(schema(path), path)
    for own, path in overruled.items():
        warnings.warn(
            f"{path} says that its CRS is {crs_name(own)!r}. It is taken to be "
            f"{crs_name(crs or '')!r} as declared, and no point is moved",
            stacklevel=users_stacklevel(),
        )
    return reader, tiles


def declared_crs(crs: Any) -> str | None:
    """Returns WKT. A bare name is refused, since PROJ would take any system of a similar name."""
    if crs is None:
        return None
    text = crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs).strip()
    if not (re.search(r"^\d+$|[:=\[]", text) and (parsed := parsed_crs(text))):
        raise ValueError(
            f"crs is {text[:80]!r}; expected WKT, or a code such as EPSG:25832 or EPSG:25832+7837"
        )
    if len(parsed.axis_info) < 2:
        raise ValueError(
            f"crs is {parsed.name!r}, which has no x and y; expected a code such as EPSG:25832+7837"
        )
    return parsed.to_wkt()


def declared(cloud: PointCloud, crs: str | None) -> PointCloud:
    """The same points and attributes, in `crs` if there is one."""
    if not crs:
        return cloud
    return PointCloud(cloud.points, cloud.attributes, crs, metadata=cloud.metadata)


def _has_float32(schema: PointCloud) -> bool:
    return any(array.dtype.char == "f" for array in (schema.points, *schema.attributes.values()))


def _chosen(cloud: PointCloud, names: Sequence[str] | None, path: Path) -> PointCloud:
    if names is None:
        return checked_cloud(cloud)
    if absent := [name for name in names if name not in cloud]:
        raise ValueError(f"{path} has no attribute {absent[0]!r}; it has {list(cloud.attributes)}")
    wanted = {name.lower() for name in names}
    kept = {name: values for name, values in cloud.attributes.items() if name.lower() in wanted}
    return checked_cloud(PointCloud(cloud.points, kept, cloud.crs, metadata=cloud.metadata))
