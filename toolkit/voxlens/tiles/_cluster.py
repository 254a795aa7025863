"""Running tasks on a Dask cluster, whatever the job."""

import os
import sys
import warnings
from contextlib import redirect_stdout
from typing import Any

import distributed
import pyarrow as pa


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


def share_cores() -> None:
    """Each library would start a thread for every core, in every worker of the machine.

    They read these variables when they first run. Whatever the user has set stays.
    """
    try:
        threads = distributed.get_worker().state.nthreads
    except ValueError:  # Dask's multiprocessing scheduler, which runs one task in each process
        threads = 1
    # A task waits while SYCL's pool or lazrs's works for it, but works beside the host build's.
    os.environ.setdefault("DPCPP_CPU_NUM_CUS", str(threads))
    os.environ.setdefault("RAYON_NUM_THREADS", str(threads))
    os.environ.setdefault("VOXLENS_NUM_THREADS", "1")
    pa.set_cpu_count(min(pa.cpu_count(), threads))
