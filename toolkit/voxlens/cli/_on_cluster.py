"""`voxlens downsample --scheduler`."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cli._messages import say
from voxlens.cli._output import is_data_set, warn_of_lost_columns, write_voxels
from voxlens.dask import _plan
from voxlens.runtime import require
from voxlens.streaming._parquet import replacing_data_set
from voxlens.streaming._passes import Downsampled
from voxlens.streaming._recipe import Recipe
from voxlens.streaming._schema import concatenated


def downsample_on_cluster(
    paths: list[Path], recipe: Recipe, args: argparse.Namespace
) -> tuple[int, int]:
    """Returns the numbers of finite points and of voxels."""
    job, parcels = _plan(paths, recipe, args.device, None)
    from dask import delayed

    from voxlens.streaming._cluster import merge_partition, merge_to_part

    # Dask picks its shuffle by the client that is current when it builds the tasks.
    with require("distributed", "dask").Client(args.scheduler) as client:
        if not client.nthreads():
            say(f"{args.scheduler} has no workers yet; waiting for one")
        partitions, shared_job = parcels.to_delayed(), delayed(job, traverse=False)
        if not is_data_set(args.output):
            parts = _gather(client, [delayed(merge_partition)(p, shared_job) for p in partitions])
            counts = np.concatenate([part.counts for part in parts])
            voxels = Downsampled(concatenated([part.cloud for part in parts]), counts)
            write_voxels(args.output, voxels, recipe, args.overwrite)
            return int(counts.sum()), len(counts)
        warn_of_lost_columns(args.output, job.survey.schema)
        with replacing_data_set(args.output, len(partitions), overwrite=args.overwrite) as folder:
            write = delayed(merge_to_part)
            tasks = [write(p, shared_job, folder, number) for number, p in enumerate(partitions)]
            points, rows = np.sum(_gather(client, tasks), axis=0).tolist()
        return points, rows


def _gather(client: Any, tasks: list[Any]) -> list[Any]:
    distributed, futures = require("distributed", "dask"), client.compute(tasks)
    try:
        if sys.stderr.isatty():
            with redirect_stdout(sys.stderr):
                distributed.progress(futures, notebook=False)
            print(file=sys.stderr)
        # Client.gather would wait too, but an interrupt there prints a traceback for each future.
        for future in distributed.as_completed(futures):
            if future.status != "finished":
                future.result()  # raises the task's error
        return client.gather(futures)
    finally:
        client.cancel(futures)  # so that no further part is begun after a failure
