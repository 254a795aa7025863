"""Downsampling tiles. Dask and PyArrow load only for the jobs that need them."""

from pathlib import Path
from typing import Any

from voxlens.runtime import Call, require
from voxlens.tiles._output import check_output, write_voxels
from voxlens.tiles._reading import open_tiles, tile_paths
from voxlens.voxels.streamed import Recipe, VoxelTable


def downsample_to_file(
    inputs: Any, output: Path, recipe: Recipe, *, device: Any, overwrite: bool, scheduler: Any
) -> list[int]:
    """On this machine, unless there is a `scheduler`. Returns the numbers of points and voxels."""
    paths = tile_paths(inputs)
    check_output(output, paths, overwrite)
    if scheduler:
        shuffle, planned = _on_dask(paths, recipe, device, None)
        return shuffle.to_file(*planned, output, overwrite, scheduler)
    call, (reader, tiles) = Call(device), open_tiles(paths)
    table = VoxelTable(call, reader.schema, recipe)
    with reader.showing_progress(tiles, passes=2 if recipe.keep == "nearest" else 1) as feed:
        table.add_all(call, feed)
    voxels = table.finished(call)
    del table  # writing needs the memory
    write_voxels(output, voxels, recipe, overwrite)
    return voxels.totals()


def downsample_to_frame(inputs: Any, recipe: Recipe, device: Any, partitions: int | None) -> Any:
    shuffle, planned = _on_dask(tile_paths(inputs), recipe, device, partitions)
    return shuffle.to_frame(*planned)


def _on_dask(paths: list[Path], recipe: Recipe, device: Any, partitions: int | None) -> Any:
    for module in ("dask.dataframe", "distributed"):
        require(module, "dask")
    from voxlens.tiles import _shuffle

    # Workers have working directories of their own.
    reader, tiles = open_tiles([path.absolute() for path in paths])
    recipe.lattice(reader.schema.points)
    recipe.reductions(reader.schema)
    return _shuffle, _shuffle.plan(reader, tiles, recipe, device, partitions)
