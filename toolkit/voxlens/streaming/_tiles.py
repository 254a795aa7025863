"""The files of a survey: finding them, checking that they belong together, and reading them."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import PointCloud
from voxlens.io import as_path, declared_count, format_of, read_chunks, read_schema
from voxlens.streaming._accumulator import checked_cloud
from voxlens.streaming._schema import joined

CHUNK_SIZE = 1_000_000


@dataclass(frozen=True)
class Tile:
    """`points` is None where only reading the rows would tell."""

    path: Path
    points: int | None
    size: int
    modified: int


class Survey(NamedTuple):
    """`schema` is that of the `first` tile, with the finest scales of them all."""

    schema: PointCloud
    first: Path

    def chunks(self, tile: Tile) -> Iterator[PointCloud]:
        for cloud in read_chunks(tile.path, CHUNK_SIZE):
            cloud = checked_cloud(cloud)
            joined(self.schema, cloud, str(tile.path), str(self.first))
            yield cloud
        # A tile that is read again, in a second pass or by another worker, must be the same tile.
        now = tile.path.stat()
        if (now.st_size, int(now.st_mtime)) != (tile.size, tile.modified):
            raise ValueError(f"{tile.path}: the file changed during the job")


def tile_paths(paths: Any) -> list[Path]:
    """A name that no file has may be a pattern, which stands for its matches in sorted order."""
    if isinstance(paths, str | bytes | os.PathLike):
        paths = [paths]
    if not isinstance(paths, Iterable):
        raise TypeError(f"paths is a {type(paths).__name__}; expected file names")
    found: list[Path] = []
    for path in map(as_path, paths):
        matches = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        found += sorted(map(Path, matches)) or [path]
    if not found:
        raise ValueError("paths is empty; expected at least one file")
    return found


def open_survey(paths: list[Path]) -> tuple[Survey, list[Tile]]:
    """Reads the headers, so that most bad tiles fail before hours are spent on the good ones."""
    schema, tiles = _declared_schema(paths[0]), []
    for path in paths:
        status = path.stat()
        tiles.append(Tile(path, declared_count(path), status.st_size, int(status.st_mtime)))
        if format_of(path).name == "LAS":  # other formats may have to be parsed for theirs
            schema = joined(schema, _declared_schema(path), str(path), str(paths[0]))
    return Survey(schema, paths[0]), tiles


def _declared_schema(path: Path) -> PointCloud:
    return checked_cloud(read_schema(path))
