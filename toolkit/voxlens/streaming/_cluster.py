"""The tasks that Dask runs: accumulate a tile, and merge a partition.

Between them Dask shuffles a DataFrame of parcels: a row holds all that one tile has for one
partition. Voxels are assigned by blocks, so that a tile sends a few large parcels and not one to
every partition of the survey.
"""

import math
import os
import pickle
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import get_worker

from voxlens.cloud import PointCloud
from voxlens.hashing import hash_keys
from voxlens.runtime import Call
from voxlens.streaming._batch_keys import each_voxel
from voxlens.streaming._parquet import as_table, write_part
from voxlens.streaming._partial import Partial, group_positions
from voxlens.streaming._passes import Downsampled, accumulated, blamed_on
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._schema import concatenated
from voxlens.streaming._tiles import Survey, Tile
from voxlens.streaming._voxel_table import VoxelTable

BLOCK_BITS = 6  # a block is 64 voxels along each axis
POINTS_PER_PARTITION = 8_000_000
_TEXT_BYTES_PER_POINT = 30
_THIS_PROCESS = uuid.uuid4().hex


@dataclass(frozen=True)
class Job:
    """`device` is a name, for each worker to look up on its own machine."""

    survey: Survey
    recipe: Recipe
    device: str | None
    partitions: int
    client_process: str = _THIS_PROCESS


def default_partitions(tiles: list[Tile]) -> int:
    """From the input alone, so that the result does not depend on the cluster."""
    points = sum(tile.points or tile.size // _TEXT_BYTES_PER_POINT for tile in tiles)
    return max(math.ceil(points / POINTS_PER_PARTITION), min(len(tiles), 8))


def shuffled_parcels(job: Job, tiles: list[Tile]) -> Any:
    """A lazy DataFrame, each of whose partitions is ready for `merge_partition`."""
    parcels = dd.from_map(
        accumulate_tile,
        range(len(tiles)),
        tiles,
        args=[job],
        meta=_frame(0, {}),
        label="accumulate-tile",
        enforce_metadata=False,
    )
    # Given divisions, partition i gets exactly the rows that name it, and nothing is sampled.
    return parcels.set_index("partition", divisions=list(range(job.partitions + 1)))


def accumulate_tile(number: int, tile: Tile, job: Job) -> pd.DataFrame:
    call = _start(job)

    def read() -> Iterator[tuple[object, PointCloud]]:
        return ((tile.path, cloud) for cloud in job.survey.chunks(tile))

    if job.recipe.keep != "nearest":
        voxels = accumulated(call, read, job.survey.schema, job.recipe)
        return _frame(number, dict(voxels.split(_partition_of(call, voxels.keys, job))))
    # Any point may be the nearest until every tile has been heard, so the points themselves go.
    pieces = defaultdict(list)
    for source, cloud in read():
        with blamed_on(source):
            bare = PointCloud(cloud.points, cloud.attributes)
            keys, cloud = each_voxel(call, bare, job.recipe)
        partitions = _partition_of(call, call.read(keys.for_rows(call, keys.keys)), job)
        for partition, rows in group_positions(partitions).items():
            pieces[partition].append(cloud[rows])
    return _frame(number, {partition: concatenated(each) for partition, each in pieces.items()})


def merge_partition(parcels: pd.DataFrame, job: Job) -> Downsampled:
    call, schema, recipe = _start(job), job.survey.schema, job.recipe
    # In the tiles' order, whenever they arrived: sums, ties and first points depend on it.
    contents = [pickle.loads(parcel) for parcel in parcels.sort_values("tile")["parcel"]]
    if recipe.keep == "nearest":
        clouds = [("a partition", concatenated(contents))] if contents else []
        return Downsampled.of(accumulated(call, lambda: clouds, schema, recipe), schema, recipe)
    table = VoxelTable(call, schema, recipe)
    if contents:
        table.merge(call, Partial.concatenated(contents))
    return Downsampled.of(table.export(call), schema, recipe)


def merge_to_frame(parcels: pd.DataFrame, job: Job) -> pd.DataFrame:
    return as_table(merge_partition(parcels, job), []).to_pandas()


def merge_to_part(parcels: pd.DataFrame, job: Job, folder: Path, number: int) -> tuple[int, int]:
    """Returns the numbers of points and of voxels."""
    voxels = merge_partition(parcels, job)
    write_part(folder, number, voxels, job.recipe)
    return int(voxels.counts.sum()), len(voxels.counts)


def _frame(tile: int, contents: dict[int, Any]) -> pd.DataFrame:
    parcels = [pickle.dumps(content, pickle.HIGHEST_PROTOCOL) for content in contents.values()]
    columns = {
        "partition": np.array(list(contents), np.int64),
        "tile": np.full(len(parcels), tile, np.int64),
        # Dask would take a column of Python objects for text.
        "parcel": pd.arrays.ArrowExtensionArray(pa.array(parcels, pa.large_binary())),
    }
    return pd.DataFrame(columns)


def _partition_of(call: Call, keys: np.ndarray, job: Job) -> np.ndarray:
    hashes = hash_keys(keys >> BLOCK_BITS, device=call.device)
    return (hashes % np.uint64(job.partitions)).astype(np.min_scalar_type(job.partitions))


def _start(job: Job) -> Call:
    if job.client_process != _THIS_PROCESS:  # the user's own process keeps its settings
        _share_cores()
    return Call(job.device)


def _share_cores() -> None:
    """Each library would start a thread for every core, in every worker of the machine.

    They read these variables when they first run. Whatever the user has set stays.
    """
    try:
        threads = get_worker().state.nthreads
    except ValueError:  # Dask's multiprocessing scheduler, which runs one task in each process
        threads = 1
    # A task waits while SYCL's pool or lazrs's works for it, but works beside the host build's.
    os.environ.setdefault("DPCPP_CPU_NUM_CUS", str(threads))
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
    os.environ.setdefault("VOXLENS_NUM_THREADS", "1")
    pa.set_cpu_count(min(pa.cpu_count(), threads))
