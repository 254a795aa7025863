"""Running tasks on a Dask cluster, whatever the job."""

import operator
import os
import sys
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import dask
import distributed
import pyarrow as pa

THIS_PROCESS = uuid.uuid4().hex


def connect(scheduler: str) -> Any:
    client = distributed.Client(scheduler)
    if not client.nthreads():
        warnings.warn(f"{scheduler} has no workers yet; waiting for one", stacklevel=2)
    return client


def gather(client: Any, tasks: list[Any]) -> list[Any]:
    futures = client.compute(tasks)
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


def run_tasks(
    client: Any, stage: str, task: Callable, shared: Any, numbers: list[int]
) -> list[Any]:
    """Without a client, on Dask's current scheduler. What the tasks share is sent once."""
    parcel = dask.delayed(partial(_on_worker, task, shared, THIS_PROCESS), traverse=False)
    name = f"{stage.replace(' ', '-')}-{uuid.uuid4().hex}"
    call = dask.delayed(operator.call)
    tasks = [call(parcel, number, dask_key_name=(name, number)) for number in numbers]
    if client and sys.stderr.isatty():
        print(stage, file=sys.stderr)
    return gather(client, tasks) if client else list(dask.compute(*tasks))


def _on_worker(task: Callable, shared: Any, client_process: str, number: int) -> Any:
    share_cores(client_process)
    return task(shared, number)


def share_cores(client_process: str) -> None:
    """Each library would start a thread for every core, in every worker of the machine.

    They read these variables when they first run. Whatever the user has set stays.
    """
    if client_process == THIS_PROCESS:  # the user's own process keeps its settings
        return
    try:
        threads = distributed.get_worker().state.nthreads
    except ValueError:  # Dask's multiprocessing scheduler, which runs one task in each process
        threads = 1
    # A task waits while SYCL's pool or lazrs's works for it, but works beside the host build's.
    os.environ.setdefault("DPCPP_CPU_NUM_CUS", str(threads))
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
    os.environ.setdefault("VOXLENS_NUM_THREADS", "1")
    pa.set_cpu_count(min(pa.cpu_count(), threads))
