"""The files of a survey: finding them, checking that they belong together, and reading them."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import PointCloud, checked_cloud, common_schema
from voxlens.io import as_path, declared_count, format_of, read_chunks, read_schema
from voxlens.voxels.streamed import Feed

CHUNK_SIZE = 1_000_000


@dataclass(frozen=True)
class Tile:
    """`points` is None where only reading the rows would tell."""

    path: Path
    points: int | None
    size: int
    modified: int


class TileReader(NamedTuple):
    """`schema` is that of the `first` tile, with the finest scales of them all."""

    schema: PointCloud
    first: Path

    def feed(self, tile: Tile, consume: Callable[[PointCloud], object]) -> None:
        """Hands over the tile's chunks, once checked. Every `ValueError` names the tile."""
        for cloud in map(checked_cloud, read_chunks(tile.path, CHUNK_SIZE)):
            common_schema(self.schema, cloud, str(tile.path), str(self.first))
            try:
                consume(cloud)
            except ValueError as error:
                raise ValueError(f"{tile.path}: {error}") from error
        # A tile that is read again, in a second pass or by another worker, must be the same tile.
        now = tile.path.stat()
        if (now.st_size, int(now.st_mtime)) != (tile.size, tile.modified):
            raise ValueError(f"{tile.path}: the file changed during the job")

    @contextmanager
    def showing_progress(self, tiles: list[Tile], passes: int) -> Iterator[Feed]:
        """A feed of all the tiles. Its bar shows only on a terminal."""
        from tqdm import tqdm

        def feed(consume: Callable[[PointCloud], object]) -> None:
            for tile in tiles:
                bar.set_description(repr(tile.path.name), refresh=False)
                self.feed(tile, lambda cloud: (consume(cloud), bar.update(len(cloud))))

        counts = [tile.points for tile in tiles if tile.points is not None]
        total = sum(counts) * passes if len(counts) == len(tiles) else None
        with tqdm(total=total, unit=" points", unit_scale=True, leave=False, disable=None) as bar:
            yield feed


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


def open_tiles(paths: list[Path]) -> tuple[TileReader, list[Tile]]:
    """Reads the headers, so that most bad tiles fail before hours are spent on the good ones."""
    schema, tiles = read_schema(paths[0]), []
    for path in paths:
        status = path.stat()
        tiles.append(Tile(path, declared_count(path), status.st_size, int(status.st_mtime)))
        if format_of(path).name == "LAS":  # other formats may have to be parsed for theirs
            schema = common_schema(schema, read_schema(path), str(path), str(paths[0]))
    return TileReader(schema, paths[0]), tiles
