"""Running tasks on a Dask cluster, whatever the job."""

import operator
import os
import sys
import uuid
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import dask
import distributed
import pyarrow as pa
from dask.callbacks import Callback
from tqdm import tqdm

from voxlens.tiles._relay import THIS_PROCESS, Warned, collected_warnings, repeat_warnings


class _Finished(NamedTuple):
    number: int
    result: Any
    warned: Warned


def connect(scheduler: str) -> Any:
    client = distributed.Client(scheduler)
    if not client.nthreads():
        warnings.warn(f"{scheduler} has no workers yet; waiting for one", stacklevel=2)
    return client


def current_client() -> Any:
    """The one that `dask.compute` would use, or None for a scheduler on this machine."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, distributed.Client) else None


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
    client: Any, stage: str, task: Callable, shared: Any, numbers: list[int], receive: Callable
) -> None:
    """Without a client, on Dask's current scheduler. What the tasks share is sent once."""
    parcel = dask.delayed(partial(_on_worker, task, shared, THIS_PROCESS), traverse=False)
    name = f"{stage.replace(' ', '-')}-{uuid.uuid4().hex}"
    call = dask.delayed(operator.call)
    tasks = [call(parcel, number, dask_key_name=(name, number)) for number in numbers]
    pending = set(numbers)

    def take(finished: Any) -> None:
        if isinstance(finished, _Finished) and finished.number in pending:
            pending.remove(finished.number)
            repeat_warnings(finished.warned)
            receive(finished.number, finished.result)
            bar.update()

    with tqdm(None, stage, len(tasks), unit=" tiles", leave=False, disable=None) as bar:
        if client:
            _compute_on_cluster(client, tasks, take)
        else:
            _compute_locally(tasks, take)


def _compute_on_cluster(client: Any, tasks: list[Any], take: Callable) -> None:
    futures = client.compute(tasks)
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            take(future.result())
    finally:
        client.cancel(futures)  # so that no further tile is begun after a failure


def _compute_locally(tasks: list[Any], take: Callable) -> None:
    after_each = None, None, None, lambda key, result, *_: take(result), None
    results = dask.compute(*tasks, callbacks=[*Callback.active, after_each])
    for result in results:  # a scheduler from another package may ignore callbacks
        take(result)


def _on_worker(task: Callable, shared: Any, client_process: str, number: int) -> _Finished:
    share_cores(client_process)
    with collected_warnings(client_process) as warned:
        return _Finished(number, task(shared, number), warned)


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
