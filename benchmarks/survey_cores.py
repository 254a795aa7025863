"""What the survey jobs gain from more cores on `host`. Each thread count has its own process."""

import functools
import multiprocessing
import os
import zlib
from collections.abc import Callable
from typing import Any

import voxlens as vx
from benchmarks.harness import median_seconds, report
from benchmarks.scans import forest


def survey_jobs(cloud: Any, is_ground: Any, device: str | None) -> dict[str, Callable[[], Any]]:
    return {
        "ground": functools.partial(vx.ground, cloud, device=device),
        "heights": functools.partial(vx.height_above_ground, cloud, is_ground, device=device),
        "rasterize": lambda: vx.rasterize(cloud, 1, device=device).values,
    }


def timed(threads: int) -> tuple[dict[str, float], list[int]]:
    """The seconds of each job, and checksums of their answers."""
    os.environ["VOXLENS_NUM_THREADS"] = str(threads)
    cloud = forest(6)
    jobs = survey_jobs(cloud, cloud["classification"] == 2, "host")
    checksums = [zlib.crc32(job().tobytes()) for job in jobs.values()]
    return median_seconds(jobs, 5), checksums


def run(device: str | None) -> None:
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (one, expected), (many, found) = pool.map(timed, (1, cores), chunksize=1)
    if found != expected:
        raise AssertionError("more cores gave another answer")
    for work, seconds in many.items():
        alone = f"one core {one[work] * 1e3:.4g} ms ({one[work] / seconds:.2f}x)"
        report(f"{work}, on {cores} cores", f"{seconds * 1e3:.4g} ms | {alone}")
