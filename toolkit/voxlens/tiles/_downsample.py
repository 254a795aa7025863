"""Downsampling tiles. Dask and PyArrow load only for the jobs that need them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.cloud import PointCloud, warn_of_withheld
from voxlens.io import discard_partials, suffix_of
from voxlens.runtime import Call, as_path, opaque_to_pytorch, require
from voxlens.tiles._options import device_name
from voxlens.tiles._output import Output, check_output, is_data_set
from voxlens.tiles._reading import Tile, TileReader, open_tiles, tile_paths
from voxlens.tiles._scratch import claim, scratch
from voxlens.tiles._workspace import Runner, runner
from voxlens.voxels.streamed import Recipe, VoxelTable


class DownsampledFile(NamedTuple):
    """What `downsample_tiles` wrote."""

    path: Path
    points: int
    voxels: int


@opaque_to_pytorch
def downsample_tiles(
    paths: Any,
    out: Any,
    voxel_size: Any,
    *,
    origin: Any = 0,
    keep: str = "centroid",
    reduce: Mapping[str, str] | None = None,
    attributes: Sequence[str] | None = None,
    portable: bool = False,
    overwrite: bool = False,
    columns: Sequence[str] | None = None,
    crs: Any = None,
    scheduler: Any = None,
    device: Any = None,
) -> DownsampledFile:
    """Stream tiles into one point for each voxel: `voxlens downsample` in Python.

    The result is that of `voxel_downsample` on all the tiles. Memory grows with the voxels.

    Args:
        paths: files, or patterns such as `"tiles/*.laz"`.
        out: a file of any format that `write` takes, or a name that ends in `.parquet` for
            [a folder of parts](large-surveys.md#parquet-output).
        voxel_size: as in `voxel_downsample`. So are `origin`, `keep` and `reduce`.
        attributes: those to keep, for tiles whose others differ. By default all.
        portable: as in `write`.
        overwrite: replace `out` if it exists.
        columns: as in `annotate_tiles`. So are `crs` and `scheduler`.

    Returns:
        a named tuple of the output's `path`, the number of `points` that took part, and the number
        of `voxels`.

    Raises:
        ValueError: a tile is [damaged or unlike the first](large-surveys.md#bad-tiles), or `out` is
            an input.
        FileExistsError: `out` exists, and `overwrite` is not set.
        BlockingIOError: another run is writing to `out`.

    >>> vx.write("west.laz", [[0.25, 0, 0], [5, 0, 0]])
    >>> vx.write("east.laz", [[0.75, 0, 0]])
    >>> done = vx.downsample_tiles(["west.laz", "east.laz"], "coarse.laz", 1)
    >>> done.points, done.voxels
    (3, 2)
    """
    out, recipe = as_path(out), Recipe.checked(voxel_size, origin, keep, reduce)
    if not is_data_set(out):
        suffix_of(out, writing=True)  # refuses a format that cannot be written
    downsample = _stream if scheduler is None else _shuffle_module().downsample_on_cluster
    inputs, device = tile_paths(paths), device_name(device)
    check_output(out, inputs, overwrite)
    if scheduler is not None:  # workers have working directories of their own
        inputs = [path.absolute() for path in inputs]
    reader, tiles = _opened(inputs, recipe, columns=columns, attributes=attributes, crs=crs)
    with claim(out) as hidden, runner(scheduler, device) as run, scratch(hidden) as folder:
        discard_partials([out])
        output = Output(out, folder, overwrite, portable)
        return DownsampledFile(out, *downsample(run, reader, tiles, recipe, device, output))


def downsample_to_frame(
    paths: Any, recipe: Recipe, device: Any, partitions: int | None, **reading: Any
) -> Any:
    shuffle = _shuffle_module()
    reader, tiles = _opened([path.absolute() for path in tile_paths(paths)], recipe, **reading)
    return shuffle.to_frame(*shuffle.plan(reader, tiles, recipe, device_name(device), partitions))


def _stream(
    run: Runner, reader: TileReader, tiles: list[Tile], recipe: Recipe, device: Any, output: Output
) -> list[int]:
    """Adds all tiles to one table in this process. Returns the numbers of points and of voxels."""
    call = Call(device)
    table = VoxelTable(call, reader.schema, recipe)

    def feed(add: Callable[[PointCloud], object]) -> int:
        withheld: dict[int, int] = {}
        numbers = list(range(len(tiles)))
        run("downsampling", _feed_tile, (reader, tiles, add), numbers, withheld.__setitem__)
        return sum(withheld.values())

    warn_of_withheld(table.add_all(call, feed))
    voxels = table.finished(call)
    del table  # writing needs the memory
    output.write(voxels, recipe)
    return voxels.totals()


def _feed_tile(shared: tuple[TileReader, list[Tile], Callable], number: int) -> int:
    reader, tiles, add = shared
    return reader.feed(tiles[number], add)


def _opened(paths: list[Path], recipe: Recipe, **reading: Any) -> tuple[TileReader, list[Tile]]:
    """Also refuses a recipe that does not suit these tiles."""
    reader, tiles = open_tiles(paths, **reading)
    recipe.lattice(reader.schema)
    recipe.reductions(reader.schema)
    return reader, tiles


def _shuffle_module() -> Any:
    for module in ("dask.dataframe", "distributed"):
        require(module, "dask")
    from voxlens.tiles import _shuffle

    return _shuffle
