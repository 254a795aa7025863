"""Downsampling on Dask: one task accumulates a tile, and another merges a partition.

Between them Dask shuffles a DataFrame of parcels: a row holds all that one tile has for one
partition. Voxels are assigned by blocks, so that a tile sends a few large parcels and not one to
every partition of the survey.
"""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa

from voxlens.cloud import PointCloud, concatenated, warn_of_withheld
from voxlens.hashing import hash_keys
from voxlens.runtime import Call, whole_number
from voxlens.tiles._cluster import progress_of_events, report_event, share_cores
from voxlens.tiles._output import Output, is_data_set
from voxlens.tiles._parquet import as_table, empty_table, write_part
from voxlens.tiles._reading import Tile, TileReader
from voxlens.tiles._relay import THIS_PROCESS, Warned, collected_warnings, repeat_warnings
from voxlens.voxels import voxel_keys
from voxlens.voxels.streamed import Downsampled, Recipe, Unfinished, VoxelTable, group_positions

BLOCK_BITS = 6  # a block is 64 voxels along each axis
POINTS_PER_PARTITION = 8_000_000
_TEXT_BYTES_PER_POINT = 30


@dataclass(frozen=True)
class Shuffle:
    """What all tasks share.

    Attributes:
        device: a name, for each worker to look up on its own machine.
        progress_topic: where each tile's task reports that it has finished, if anywhere.
    """

    reader: TileReader
    recipe: Recipe
    device: str | None
    partitions: int
    progress_topic: str | None
    client_process: str = THIS_PROCESS

    def start(self) -> Call:
        share_cores(self.client_process)
        return Call(self.device)


class _Report(NamedTuple):
    """A tile's warnings. They all go to partition 0, which passes them on to the user once."""

    withheld: int
    warned: Warned


def plan(
    reader: TileReader,
    tiles: list[Tile],
    recipe: Recipe,
    device: str | None,
    partitions: int | None = None,
    progress_topic: str | None = None,
) -> tuple[Shuffle, Any]:
    """Also returns a lazy DataFrame, each of whose partitions is ready for `merge_partition`."""
    if partitions is None:  # from the input alone, so that the result is that of any cluster
        points = sum(tile.points or tile.size // _TEXT_BYTES_PER_POINT for tile in tiles)
        partitions = max(math.ceil(points / POINTS_PER_PARTITION), min(len(tiles), 8))
    partitions = whole_number(partitions, "npartitions", 1, 1_000_000)
    shuffle = Shuffle(reader, recipe, device, partitions, progress_topic)
    options = {"meta": _frame(0, {}, None), "label": "accumulate-tile", "enforce_metadata": False}
    parcels = dd.from_map(accumulate_tile, range(len(tiles)), tiles, args=[shuffle], **options)
    # Given divisions, partition i gets exactly the rows that name it, and nothing is sampled.
    return shuffle, parcels.set_index("partition", divisions=list(range(shuffle.partitions + 1)))


def to_frame(shuffle: Shuffle, parcels: Any) -> Any:
    meta = empty_table(shuffle.reader.schema, "the DataFrame").to_pandas()
    return parcels.map_partitions(merge_to_frame, shuffle, meta=meta, clear_divisions=True)


def downsample_on_cluster(
    run: Callable,
    reader: TileReader,
    tiles: list[Tile],
    recipe: Recipe,
    device: Any,
    output: Output,
) -> list[int]:
    """Returns the numbers of points and of voxels. `run` is the runner of the current client."""
    with progress_of_events("downsampling", len(tiles)) as topic:
        shuffle, parcels = plan(reader, tiles, recipe, device, progress_topic=topic)
        partitions, results = parcels.to_delayed(), dict[int, Any]()
        numbers = list(range(len(partitions)))
        if is_data_set(output.path):
            with output.data_set(reader.schema, len(partitions)) as folder:
                shared = shuffle, folder
                run("merging", merge_to_part, shared, numbers, results.__setitem__, partitions)
            return np.sum(list(results.values()), axis=0).tolist()
        run("merging", merge_to_cloud, shuffle, numbers, results.__setitem__, partitions)
    clouds, counts = zip(*(results.pop(number) for number in numbers), strict=True)
    voxels = Downsampled(concatenated(clouds), np.concatenate(counts))
    output.write(voxels, recipe)
    return voxels.totals()


def accumulate_tile(number: int, tile: Tile, shuffle: Shuffle) -> pd.DataFrame:
    with collected_warnings(shuffle.client_process) as warned:
        split = _points_by_partition if shuffle.recipe.keep == "nearest" else _voxels_by_partition
        contents, withheld = split(shuffle.start(), tile, shuffle)
    if shuffle.progress_topic:
        report_event(shuffle.progress_topic)
    return _frame(number, contents, _Report(withheld, warned) if withheld or warned else None)


def merge_partition(parcels: pd.DataFrame, shuffle: Shuffle) -> Downsampled:
    schema, recipe, call = shuffle.reader.schema, shuffle.recipe, shuffle.start()
    # In the tiles' order, whenever they arrived: sums, ties and first points depend on it.
    received = [pickle.loads(parcel) for parcel in parcels.sort_values("tile")["parcel"]]
    reports = [each for each in received if isinstance(each, _Report)]
    contents = [each for each in received if not isinstance(each, _Report)]
    repeat_warnings(warning for report in reports for warning in report.warned)
    warn_of_withheld(sum(report.withheld for report in reports))
    table = VoxelTable(call, schema, recipe)
    if recipe.keep == "nearest":
        table.add_all(call, lambda add: add(concatenated([schema, *contents])))
    elif contents:
        table.merge(call, Unfinished.concatenated(contents))
    return table.finished(call)


def merge_to_frame(parcels: pd.DataFrame, shuffle: Shuffle) -> pd.DataFrame:
    with collected_warnings(shuffle.client_process) as warned:
        voxels = merge_partition(parcels, shuffle)
    repeat_warnings(warned, distributed.warn)  # no call of ours is waiting, but this tells clients
    return as_table(voxels, []).to_pandas()


def merge_to_cloud(shuffle: Shuffle, number: int, parcels: pd.DataFrame) -> Downsampled:
    return merge_partition(parcels, shuffle)


def merge_to_part(shared: tuple[Shuffle, Path], number: int, parcels: pd.DataFrame) -> list[int]:
    shuffle, folder = shared
    voxels = merge_partition(parcels, shuffle)
    write_part(folder, number, voxels, shuffle.recipe)
    return voxels.totals()


def _voxels_by_partition(call: Call, tile: Tile, shuffle: Shuffle) -> tuple[dict[int, Any], int]:
    """Also returns how many points were withheld."""
    table = VoxelTable(call, shuffle.reader.schema, shuffle.recipe)
    withheld = shuffle.reader.feed(tile, partial(table.add, call))
    voxels = table.export(call)
    del table  # the parcels need the memory
    return dict(voxels.split(_partition_of(call, voxels.keys, shuffle))), withheld


def _points_by_partition(call: Call, tile: Tile, shuffle: Shuffle) -> tuple[dict[int, Any], int]:
    """Sends the points themselves, since any may be the nearest until all tiles are in."""
    pieces = defaultdict(list)
    schema = shuffle.reader.schema
    dims, lattice = schema.points.shape[1], shuffle.recipe.lattice(schema)
    size, origin = lattice.size[:dims], lattice.origin[:dims]  # as the partition's table has them

    def sort(cloud: PointCloud) -> None:
        bare = PointCloud(cloud.points, cloud.attributes)  # the job has the CRS and metadata
        keys, finite = voxel_keys(bare, size, origin=origin, device=call.device)
        for partition, rows in group_positions(_partition_of(call, keys, shuffle)).items():
            pieces[partition].append(bare[rows[finite[rows]]])

    withheld = shuffle.reader.feed(tile, sort)
    return {partition: concatenated(each) for partition, each in pieces.items()}, withheld


def _frame(tile: int, contents: dict[int, Any], reports: _Report | None) -> pd.DataFrame:
    rows = [*contents.items(), (0, reports)] if reports else list(contents.items())
    parcels = [pickle.dumps(content, pickle.HIGHEST_PROTOCOL) for _, content in rows]
    columns = {
        "partition": np.array([partition for partition, _ in rows], np.int64),
        "tile": np.full(len(rows), tile, np.int64),
        # Dask would take a column of Python objects for text.
        "parcel": pd.arrays.ArrowExtensionArray(pa.array(parcels, pa.large_binary())),
    }
    return pd.DataFrame(columns)


def _partition_of(call: Call, keys: np.ndarray, shuffle: Shuffle) -> np.ndarray:
    hashes = hash_keys(keys >> BLOCK_BITS, device=call.device)
    return (hashes % np.uint64(shuffle.partitions)).astype(np.min_scalar_type(shuffle.partitions))
