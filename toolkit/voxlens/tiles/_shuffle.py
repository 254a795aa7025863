"""Downsampling on Dask: one task accumulates a tile, and another merges a partition.

Between them Dask shuffles a DataFrame of parcels: a row holds all that one tile has for one
partition. Voxels are assigned by blocks, so that a tile sends a few large parcels and not one to
every partition of the survey.
"""

import math
import pickle
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pyarrow as pa
from dask import delayed

from voxlens.cloud import PointCloud, concatenated, warn_of_withheld
from voxlens.hashing import hash_keys
from voxlens.runtime import Call, choose_device, whole_number
from voxlens.tiles._cluster import connect, gather, share_cores
from voxlens.tiles._output import is_data_set, write_voxels
from voxlens.tiles._parquet import as_table, empty_table, replacing_data_set, write_part
from voxlens.tiles._reading import Tile, TileReader
from voxlens.tiles._relay import THIS_PROCESS, Warned, collected_warnings, repeat_warnings
from voxlens.voxels import voxel_keys
from voxlens.voxels.streamed import Downsampled, Recipe, Unfinished, VoxelTable, group_positions

BLOCK_BITS = 6  # a block is 64 voxels along each axis
POINTS_PER_PARTITION = 8_000_000
_TEXT_BYTES_PER_POINT = 30


@dataclass(frozen=True)
class Job:
    """`device` is a name, for each worker to look up on its own machine."""

    reader: TileReader
    recipe: Recipe
    device: str | None
    partitions: int
    client_process: str = THIS_PROCESS

    def start(self) -> Call:
        share_cores(self.client_process)
        return Call(self.device)


class _Remarks(NamedTuple):
    """What the user is to hear of a tile. It goes to partition 0, which speaks for the job."""

    withheld: int
    warned: Warned


def plan(
    reader: TileReader,
    tiles: list[Tile],
    recipe: Recipe,
    device: Any,
    partitions: int | None = None,
) -> tuple[Job, Any]:
    """The job, and a lazy DataFrame, each of whose partitions is ready for `merge_partition`."""
    if partitions is None:  # from the input alone, so that the result is that of any cluster
        points = sum(tile.points or tile.size // _TEXT_BYTES_PER_POINT for tile in tiles)
        partitions = max(math.ceil(points / POINTS_PER_PARTITION), min(len(tiles), 8))
    if not isinstance(device, str | None):
        device = choose_device(device).name
    job = Job(reader, recipe, device, whole_number(partitions, "npartitions", 1, 1_000_000))
    options = {"meta": _frame(0, {}, None), "label": "accumulate-tile", "enforce_metadata": False}
    parcels = dd.from_map(accumulate_tile, range(len(tiles)), tiles, args=[job], **options)
    # Given divisions, partition i gets exactly the rows that name it, and nothing is sampled.
    return job, parcels.set_index("partition", divisions=list(range(job.partitions + 1)))


def to_frame(job: Job, parcels: Any) -> Any:
    meta = empty_table(job.reader.schema, "the DataFrame").to_pandas()
    return parcels.map_partitions(merge_to_frame, job, meta=meta, clear_divisions=True)


def to_file(
    job: Job,
    parcels: Any,
    path: Path,
    scratch: Path,
    overwrite: bool,
    portable: bool,
    scheduler: str,
) -> list[int]:
    """Returns the numbers of points and of voxels."""
    # Dask picks its shuffle by the client that is current when it builds the tasks.
    with connect(scheduler) as client:
        partitions, shared_job = parcels.to_delayed(), delayed(job, traverse=False)
        if not is_data_set(path):
            parts = _gathered(client, [delayed(merge_partition)(p, shared_job) for p in partitions])
            clouds, counts = zip(*parts, strict=True)
            voxels = Downsampled(concatenated(clouds), np.concatenate(counts))
            write_voxels(path, scratch, voxels, job.recipe, overwrite, portable)
            return voxels.totals()
        empty_table(job.reader.schema, f"{path}: Parquet")
        with replacing_data_set(path, scratch, len(partitions), overwrite=overwrite) as folder:
            write = delayed(merge_to_part)
            tasks = [write(p, shared_job, folder, number) for number, p in enumerate(partitions)]
            return np.sum(_gathered(client, tasks), axis=0).tolist()


def accumulate_tile(number: int, tile: Tile, job: Job) -> pd.DataFrame:
    with collected_warnings(job.client_process) as warned:
        split = _points_by_partition if job.recipe.keep == "nearest" else _voxels_by_partition
        contents, withheld = split(job.start(), tile, job)
    return _frame(number, contents, _Remarks(withheld, warned) if withheld or warned else None)


def merge_partition(parcels: pd.DataFrame, job: Job) -> tuple[Downsampled, Warned]:
    schema, recipe = job.reader.schema, job.recipe
    # In the tiles' order, whenever they arrived: sums, ties and first points depend on it.
    received = [pickle.loads(parcel) for parcel in parcels.sort_values("tile")["parcel"]]
    remarks = [each for each in received if isinstance(each, _Remarks)]
    contents = [each for each in received if not isinstance(each, _Remarks)]
    with collected_warnings(job.client_process) as warned:
        call = job.start()
        warn_of_withheld(sum(each.withheld for each in remarks))
        table = VoxelTable(call, schema, recipe)
        if recipe.keep == "nearest":
            table.add_all(call, lambda add: add(concatenated([schema, *contents])))
        elif contents:
            table.merge(call, Unfinished.concatenated(contents))
        voxels = table.finished(call)
    return voxels, [*(warning for each in remarks for warning in each.warned), *warned]


def merge_to_frame(parcels: pd.DataFrame, job: Job) -> pd.DataFrame:
    voxels, warned = merge_partition(parcels, job)
    repeat_warnings(warned, distributed.warn)  # no call of ours is waiting, but this tells clients
    return as_table(voxels, []).to_pandas()


def merge_to_part(
    parcels: pd.DataFrame, job: Job, folder: Path, number: int
) -> tuple[list[int], Warned]:
    voxels, warned = merge_partition(parcels, job)
    write_part(folder, number, voxels, job.recipe)
    return voxels.totals(), warned


def _gathered(client: Any, tasks: list[Any]) -> list[Any]:
    """Of tasks that return a result and their warnings."""
    outcomes = gather(client, tasks)
    repeat_warnings(warning for _, warned in outcomes for warning in warned)
    return [result for result, _ in outcomes]


def _voxels_by_partition(call: Call, tile: Tile, job: Job) -> tuple[dict[int, Any], int]:
    """Also returns how many points were withheld."""
    table = VoxelTable(call, job.reader.schema, job.recipe)
    withheld = job.reader.feed(tile, partial(table.add, call))
    voxels = table.export(call)
    del table  # the parcels need the memory
    return dict(voxels.split(_partition_of(call, voxels.keys, job))), withheld


def _points_by_partition(call: Call, tile: Tile, job: Job) -> tuple[dict[int, Any], int]:
    """Any point may be the nearest until every tile has been heard, so the points themselves go."""
    pieces = defaultdict(list)
    dims, lattice = job.reader.schema.points.shape[1], job.recipe.lattice(job.reader.schema)
    size, origin = lattice.size[:dims], lattice.origin[:dims]  # as the partition's table has them

    def sort(cloud: PointCloud) -> None:
        bare = PointCloud(cloud.points, cloud.attributes)  # the job has the CRS and metadata
        keys, finite = voxel_keys(bare, size, origin=origin, device=call.device)
        for partition, rows in group_positions(_partition_of(call, keys, job)).items():
            pieces[partition].append(bare[rows[finite[rows]]])

    withheld = job.reader.feed(tile, sort)
    return {partition: concatenated(each) for partition, each in pieces.items()}, withheld


def _frame(tile: int, contents: dict[int, Any], remarks: _Remarks | None) -> pd.DataFrame:
    rows = [*contents.items(), (0, remarks)] if remarks else list(contents.items())
    parcels = [pickle.dumps(content, pickle.HIGHEST_PROTOCOL) for _, content in rows]
    columns = {
        "partition": np.array([partition for partition, _ in rows], np.int64),
        "tile": np.full(len(rows), tile, np.int64),
        # Dask would take a column of Python objects for text.
        "parcel": pd.arrays.ArrowExtensionArray(pa.array(parcels, pa.large_binary())),
    }
    return pd.DataFrame(columns)


def _partition_of(call: Call, keys: np.ndarray, job: Job) -> np.ndarray:
    hashes = hash_keys(keys >> BLOCK_BITS, device=call.device)
    return (hashes % np.uint64(job.partitions)).astype(np.min_scalar_type(job.partitions))
