"""A folder of square tiles: which one each point goes to, and their arrival all at once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.runtime import whole_change
from voxlens.tiles._output import leaving_no_empty_folder
from voxlens.tiles._scratch import claim, scratch
from voxlens.tiles.convert._spool import Spool

_NUMBER = r"-?\d+(\.\d+)?(e[+-]\d+)?"
_TILE_NAME = re.compile(rf"tile_{_NUMBER}_{_NUMBER}\.laz")
# More tiles than this, with fewer points than this in each, show a size in the wrong unit.
_MANY_TILES, _FEW_POINTS = 50_000, 10


def split_into_tiles(chunks: Iterator[PointCloud], size: float, spool: Spool) -> None:
    """Adds each point to the spool, under its tile's name. Points keep their order in a tile."""
    for chunk in chunks:
        if not len(chunk):
            continue
        columns, rows = (_tile_numbers(chunk.points[:, axis], size) for axis in (0, 1))
        order = _sorted_by_tile(columns, rows)
        columns, rows = columns[order], rows[order]
        is_start = np.r_[True, (columns[1:] != columns[:-1]) | (rows[1:] != rows[:-1])]
        starts = np.flatnonzero(is_start)
        tiles = max(len(starts), len(spool))
        if tiles > _MANY_TILES and spool.points + len(chunk) < _FEW_POINTS * tiles:
            raise ValueError(
                f"a tile size of {size:g} would make over {_MANY_TILES:,} tiles of fewer than "
                f"{_FEW_POINTS} points. Give a larger one, in the unit of the output's x and y"
            )
        corners = zip(columns[starts].tolist(), rows[starts].tolist(), strict=True)
        names = [f"tile_{_corner(x, size)}_{_corner(y, size)}.laz" for x, y in corners]
        spool.add(chunk, names, starts, order)


def _tile_numbers(coordinates: np.ndarray, size: float) -> np.ndarray:
    """A point within rounding of an edge is in the tile that starts there.

    The numbers stay floats, since those of a stray point may be beyond any integer type.
    """
    scaled = coordinates / np.float64(size)
    return np.floor(scaled + 4 * np.spacing(np.abs(scaled)))


def _sorted_by_tile(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A stable order. NumPy sorts 16-bit keys by radix, which is several times as fast."""
    keys = [numbers - numbers.min() for numbers in (rows, columns)]
    if all(key.max() < 2**16 for key in keys):
        return np.lexsort([key.astype(np.uint16) for key in keys])
    return np.lexsort([rows, columns])


def _corner(number: float, size: float) -> str:
    """Where a tile starts, as text. Decimal arithmetic makes 3 times 0.1 come out as 0.3."""
    return repr(float(int(number) * Decimal(repr(size)))).removesuffix(".0")


def check_tile_folder(folder: Path, inputs: list[Path], overwrite: bool) -> list[Path]:
    """Returns the tiles that the new ones replace: all, or some points would be there twice."""
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; expected a folder")
    tiles = sorted(path for path in folder.iterdir() if _TILE_NAME.fullmatch(path.name))
    read = {(status.st_dev, status.st_ino) for status in map(Path.stat, inputs)}
    for tile in tiles:
        if tile.is_dir():
            raise IsADirectoryError(f"{tile} is a folder, but has the name of a tile; rename it")
        if tile.exists() and (tile.stat().st_dev, tile.stat().st_ino) in read:
            raise ValueError(
                f"{tile} is one of the inputs; choose another folder, or leave this one's tiles "
                "out of the inputs"
            )
    if tiles and not overwrite:
        raise FileExistsError(f"{tiles[0]} exists; pass --overwrite to replace the folder's tiles")
    return tiles


@contextmanager
def replacing_tiles(
    folder: Path, inputs: list[Path], overwrite: bool
) -> Iterator[tuple[Path, dict[str, Path]]]:
    """Gives a scratch folder, and a dict in which the block lists its finished files by name.

    If the block succeeds, those files take the place of the folder's tiles.
    """
    with leaving_no_empty_folder(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with claim(folder, is_folder=True) as hidden, scratch(hidden) as work:
            staged: dict[str, Path] = {}
            yield work, staged
            old = check_tile_folder(folder, inputs, overwrite)
            moves = [(tile, work / f"old {number}") for number, tile in enumerate(old)]
            _rename_all(moves + [(path, folder / name) for name, path in staged.items()])


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """Renames all the files or, after an error, none. Ctrl-C waits until that is done."""
    done = []
    with whole_change():
        try:
            for source, target in moves:
                source.rename(target)
                done.append((source, target))
        except OSError:
            for source, target in reversed(done):
                target.rename(source)
            raise
