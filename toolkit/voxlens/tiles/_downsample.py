"""Downsampling tiles. Dask and PyArrow load only for the jobs that need them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from voxlens.cloud import warn_of_withheld
from voxlens.io import discard_partials, suffix_of
from voxlens.runtime import Call, require
from voxlens.tiles._output import check_output, is_data_set, write_voxels
from voxlens.tiles._reading import Tile, TileReader, open_tiles, tile_paths
from voxlens.tiles._scratch import claim, scratch
from voxlens.voxels.streamed import Downsampled, Recipe, VoxelTable


def downsample_to_file(
    inputs: Any,
    output: Path,
    recipe: Recipe,
    *,
    device: Any,
    overwrite: bool,
    scheduler: str | None,
    portable: bool = False,
    **reading: Any,
) -> list[int]:
    """On this machine, unless there is a `scheduler`. Returns the numbers of points and voxels.

    `reading` goes to `open_tiles`.
    """
    if not is_data_set(output):
        suffix_of(output, writing=True)  # which refuses a COPC name
    paths = tile_paths(inputs)
    check_output(output, paths, overwrite)
    with claim(output) as hidden, scratch(hidden) as folder:
        discard_partials([output])
        if scheduler:
            shuffle = _shuffle_module()
            opened = _opened(map(Path.absolute, paths), recipe, reading)
            planned = shuffle.plan(*opened, recipe, device)
            return shuffle.to_file(*planned, output, folder, overwrite, portable, scheduler)
        voxels = _streamed(Call(device), *_opened(paths, recipe, reading), recipe)
        write_voxels(output, folder, voxels, recipe, overwrite, portable)
    return voxels.totals()


def downsample_to_frame(
    inputs: Any, recipe: Recipe, device: Any, partitions: int | None, **reading: Any
) -> Any:
    shuffle = _shuffle_module()
    # Workers have working directories of their own.
    opened = _opened(map(Path.absolute, tile_paths(inputs)), recipe, reading)
    return shuffle.to_frame(*shuffle.plan(*opened, recipe, device, partitions))


def _streamed(call: Call, reader: TileReader, tiles: list[Tile], recipe: Recipe) -> Downsampled:
    table = VoxelTable(call, reader.schema, recipe)
    with reader.showing_progress(tiles, passes=2 if recipe.keep == "nearest" else 1) as feed:
        withheld = table.add_all(call, feed)
    warn_of_withheld(withheld)
    return table.finished(call)


def _opened(paths: Iterable[Path], recipe: Recipe, reading: Any) -> tuple[TileReader, list[Tile]]:
    reader, tiles = open_tiles(list(paths), **reading)
    recipe.lattice(reader.schema)
    recipe.reductions(reader.schema)
    return reader, tiles


def _shuffle_module() -> Any:
    for module in ("dask.dataframe", "distributed"):
        require(module, "dask")
    from voxlens.tiles import _shuffle

    return _shuffle
