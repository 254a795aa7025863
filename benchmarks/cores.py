"""What every job gains from all the cores on `host`, as times as fast as on one.

A process's number of threads is fixed when it starts, so there is one for each, and they take
turns.
"""

import multiprocessing
import os
import statistics
import zlib
from concurrent.futures import ProcessPoolExecutor

from benchmarks.harness import Call, median_seconds, report
from benchmarks.workloads import all_jobs

ROUNDS = 3


class Worker:
    """The state of one of the two processes."""

    jobs = all_jobs()
    job: Call


def use_threads(threads: int) -> None:
    os.environ |= {"VOXLENS_DEVICE": "host", "VOXLENS_NUM_THREADS": str(threads)}
    os.environ["OMP_NUM_THREADS"] = str(threads)  # for PyTorch's part of a job


def next_job() -> tuple[str, int] | None:
    """Moves on to the next job, and returns its name and the checksum of its answer."""
    if (following := next(Worker.jobs, None)) is None:
        return None
    name, Worker.job = following
    return name, zlib.crc32(Worker.job().tobytes())


def time_job() -> float:
    return median_seconds({"job": Worker.job}, rounds=1)["job"]


def run(device: str | None) -> None:
    cores, spawn = len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    report("each line", f"host on {cores} cores, beside one")
    one, many = (ProcessPoolExecutor(1, spawn, use_threads, (count,)) for count in (1, cores))
    with one, many:
        while True:
            started = one.submit(next_job), many.submit(next_job)
            expected, found = (each.result() for each in started)
            if expected is None:
                return
            name = expected[0]
            if found != expected:
                raise AssertionError(f"{name}: more cores gave another answer")
            turns = [[w.submit(time_job).result() for w in (one, many)] for _ in range(ROUNDS)]
            alone, together = (statistics.median(each) for each in zip(*turns, strict=True))
            ratio = f"one core {alone * 1e3:.4g} ms ({alone / together:.2f}x)"
            report(name, f"{together * 1e3:.4g} ms | {ratio}")
