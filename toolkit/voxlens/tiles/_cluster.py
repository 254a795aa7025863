"""Running tasks on a Dask cluster, whatever the job."""

import operator
import os
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import dask
import distributed
import pyarrow as pa
from dask.callbacks import Callback

from voxlens.runtime import users_stacklevel
from voxlens.tiles._progress import progress
from voxlens.tiles._relay import THIS_PROCESS, Warned, collected_warnings, repeat_warnings


class _Finished(NamedTuple):
    number: int
    result: Any
    warned: Warned


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Yields a client, which is Dask's current one meanwhile. The user's own is left open."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            client = stack.enter_context(distributed.Client(scheduler))
        if not client.nthreads():
            message = f"{client.scheduler.address} has no workers yet; waiting for one"
            warnings.warn(message, stacklevel=users_stacklevel())
        with client.as_current():
            yield client


def current_client() -> Any:
    """The client that `dask.compute` would use, or None for a scheduler on this machine."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, distributed.Client) else None


def run_tasks(
    client: Any,
    stage: str,
    task: Callable,
    shared: Any,
    numbers: list[int],
    receive: Callable,
    inputs: list[Any] | None = None,
) -> None:
    """The `Runner` for Dask. Without a client, it uses Dask's current scheduler.

    `inputs` has a delayed value for each task, which then gets that as a third argument.
    """
    work = dask.delayed(partial(_on_worker, task, shared, THIS_PROCESS), traverse=False)
    name = f"{stage.replace(' ', '-')}-{uuid.uuid4().hex}"
    call = dask.delayed(operator.call)
    arguments = zip(numbers, inputs, strict=True) if inputs else zip(numbers)
    tasks = [call(work, *each, dask_key_name=(name, each[0])) for each in arguments]
    pending = set(numbers)

    def take(finished: Any) -> None:
        if isinstance(finished, _Finished) and finished.number in pending:
            pending.remove(finished.number)
            repeat_warnings(finished.warned)
            receive(finished.number, finished.result)
            bar.update()

    with progress(stage, len(tasks), "parts" if inputs else "tiles") as bar:
        if client:
            _compute_on_cluster(client, tasks, take)
        else:
            _compute_locally(tasks, take)


@contextmanager
def progress_of_events(stage: str, total: int) -> Iterator[str]:
    """A bar for tasks inside a graph. Each advances it by `report_event` with the yielded topic."""
    client, topic = distributed.Client.current(), f"voxlens-{uuid.uuid4().hex}"
    with progress(stage, total) as bar:
        client.subscribe_topic(topic, lambda event: bar.update())
        try:
            yield topic
        finally:
            client.unsubscribe_topic(topic)


def report_event(topic: str) -> None:
    distributed.get_worker().log_event(topic, "finished")


def _compute_on_cluster(client: Any, tasks: list[Any], take: Callable) -> None:
    futures = client.compute(tasks)
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            take(future.result())
    finally:
        client.cancel(futures)  # so that no further tile is begun after a failure


def _compute_locally(tasks: list[Any], take: Callable) -> None:
    # Dask's callbacks are tuples of start, start_state, pretask, posttask and finish.
    after_each = None, None, None, lambda key, result, *_: take(result), None
    results = dask.compute(*tasks, callbacks=[*Callback.active, after_each])
    for result in results:  # a scheduler from another package may ignore callbacks
        take(result)


def _on_worker(
    task: Callable, shared: Any, client_process: str, number: int, *inputs: Any
) -> _Finished:
    share_cores(client_process)
    with collected_warnings(client_process) as warned:
        return _Finished(number, task(shared, number, *inputs), warned)


def share_cores(client_process: str) -> None:
    """Limits a worker's threads, since each library would start one for every core.

    The libraries read these variables when they first run. Whatever the user has set stays.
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
