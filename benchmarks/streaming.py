"""The accumulator against voxel_downsample in memory, and two Dask workers against one."""

import logging
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import voxlens as vx
from benchmarks.harness import DATA, median_seconds, report

CHUNK, VOXELS, POINTS = 1_000_000, 1_000_000, 100_000_000
TILES = 16
SCANS = {"lone_star.laz": 0.1, "autzen_trim.laz": 5}  # with their voxel sizes


def run(device: str | None) -> None:
    memory(device)
    for order in ("in scan order", "shuffled"):
        rate(device, order)
    if not all((DATA / name).exists() for name in SCANS):
        return report("Dask workers on LAZ tiles", f"skipped: {', '.join(SCANS)} are needed")
    attributes(device)
    workers(device)
    sizes(device)


def chunk(number: int, of: int, order: str) -> vx.PointCloud:
    """Points in 1000 x 1000 unit voxels: at random, or filling one voxel after another."""
    rng = np.random.default_rng(number)
    points = rng.random((CHUNK, 3))
    if order == "shuffled":
        points[:, :2] *= 1000
    else:
        voxel = np.arange(number * CHUNK, (number + 1) * CHUNK) // (of * CHUNK // VOXELS)
        points[:, 0] += voxel // 1000
        points[:, 1] += voxel % 1000
    return vx.PointCloud(points)


def with_attributes(cloud: vx.PointCloud, number: int) -> vx.PointCloud:
    """Adds an intensity, and four classes that all occur in nearly every voxel."""
    rng = np.random.default_rng(number)
    cloud["intensity"] = rng.integers(0, 2**16, len(cloud), np.uint16)
    cloud["classification"] = np.maximum(rng.integers(0, 10, len(cloud), np.uint8), 6)
    return cloud


def streamed(chunks: Any, device: str | None, voxel_size: float = 1) -> vx.PointCloud:
    accumulator = vx.VoxelAccumulator(voxel_size, device=device)
    for cloud in chunks:
        accumulator.add(cloud)
    return accumulator.result()


def rate(device: str | None, order: str) -> None:
    """Streams points without attributes, the case in which streaming compares worst."""
    cloud = vx.PointCloud(np.empty((POINTS, 3)))
    chunks = [cloud[start : start + CHUNK] for start in range(0, POINTS, CHUNK)]
    for number, view in enumerate(chunks):
        view.points[:] = chunk(number, len(chunks), order).points
    results = {}
    calls = {
        "streamed": lambda: results.update(streamed=streamed(chunks, device)),
        "whole": lambda: results.update(whole=vx.voxel_downsample(cloud, 1, device=device)),
    }
    seconds = median_seconds(calls, rounds=3)
    np.testing.assert_allclose(results["streamed"].points, results["whole"].points, 1e-12)
    ours, whole = (POINTS / 1e6 / seconds[name] for name in calls)
    report(
        f"stream 100M points {order} into {len(results['whole']):,} voxels",
        f"{ours:.1f} M points/s | in memory {whole:.1f} M points/s ({ours / whole:.2f}x)",
    )
    vx.empty_cache(device)


def memory(device: str | None) -> None:
    for points in (POINTS // 10, POINTS):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            voxels, peak = fresh.submit(peak_of_streaming, points // CHUNK, device).result()
        report(
            f"stream {points // 10**6}M labelled points into {voxels:,} voxels",
            f"{peak / 1e6:.0f} MB peak for the whole process",
        )


def peak_of_streaming(count: int, device: str | None) -> tuple[int, int]:
    chunks = (with_attributes(chunk(i, count, "shuffled"), i) for i in range(count))
    voxels = len(streamed(chunks, device))
    # Unlike getrusage, this does not start from the peak of the parent process.
    status = Path("/proc/self/status").read_text()
    return voxels, int(status.split("VmHWM:")[1].split()[0]) * 1024


def attributes(device: str | None) -> None:
    """Real scans with all their attributes, whose labels cost more than their coordinates."""
    for name, size in SCANS.items():
        cloud = vx.read(DATA / name)
        chunks = list(vx.read_chunks(DATA / name, 100_000))
        calls = {
            "whole": partial(vx.voxel_downsample, cloud, size, device=device),
            "streamed": partial(streamed, chunks, device, size),
        }
        whole, in_chunks = (call() for call in calls.values())
        for attribute, values in whole.attributes.items():
            np.testing.assert_array_equal(in_chunks[attribute], values)
        seconds = median_seconds(calls, rounds=7)
        report(
            f"downsample {name} at {size}, with {len(cloud.attributes)} attributes",
            f"{seconds['whole'] * 1e3:.0f} ms | streamed {seconds['streamed'] * 1e3:.0f} ms",
        )
    vx.empty_cache(device)


def workers(device: str | None) -> None:
    from distributed import Client, LocalCluster

    options = {
        "silence_logs": logging.ERROR,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=1, **options) as small,
        LocalCluster(n_workers=2, **options) as large,
        Client(small, set_as_default=False) as one,
        Client(large, set_as_default=False) as two,
    ):
        tiles, points = write_tiles(Path(folder))
        answers = []

        def job(client: Client, paths: list[Path]) -> None:
            with client.as_current():
                voxels = vx.dask.voxel_downsample(paths, 0.1, device=device)
                answers.append(client.compute(voxels["count"]).result().to_numpy())

        calls: dict[str, Callable[[], Any]] = {}
        for name, client in (("one", one), ("two", two)):
            job(client, tiles[:4])  # workers import voxlens and start their device
            calls[name] = partial(job, client, tiles)
        answers.clear()
        seconds = median_seconds(calls, rounds=3)
        assert all(np.array_equal(counts, answers[0]) for counts in answers)
        assert answers[0].sum() == points
        slow, fast = (points / 1e6 / seconds[name] for name in calls)
        report(
            f"two one-thread workers, {TILES} LAZ tiles, {points:,} points",
            f"{fast:.2f} M points/s | one worker {slow:.2f} M points/s ({fast / slow:.2f}x)",
        )


def write_tiles(folder: Path) -> tuple[list[Path], int]:
    """Copies of lone_star in a row, each overlapping the next by a tenth."""
    cloud = vx.read(DATA / "lone_star.laz")
    step = round(0.9 * np.ptp(cloud.points[:, 0]))
    tiles = [folder / f"{number}.laz" for number in range(TILES)]
    for tile in tiles:
        vx.write(tile, cloud)
        cloud.points[:, 0] += step
    return tiles, TILES * len(cloud)


def sizes(device: str | None) -> None:
    """Reports how many bytes are read, held, shuffled and written."""
    from voxlens.tiles._reading import open_tiles
    from voxlens.tiles._shuffle import merge_to_part, plan
    from voxlens.voxels.streamed import Recipe

    for name, size in SCANS.items():
        before = vx.memory_stats(device).in_use
        accumulator = vx.VoxelAccumulator(size, device=device)
        for cloud in vx.read_chunks(DATA / name, 50_000):
            accumulator.add(cloud)
        held = vx.memory_stats(device).in_use - before
        voxels, points = len(accumulator), accumulator.counts.sum()
        del accumulator
        recipe = Recipe.checked(size, 0, "centroid", None)
        job, parcels = plan(*open_tiles([DATA / name]), recipe, device, 1)
        parcels = parcels.compute(scheduler="sync")
        with tempfile.TemporaryDirectory() as folder:
            merge_to_part((job, Path(folder)), 0, parcels)
            written = sum(part.stat().st_size for part in Path(folder).iterdir())
        report(
            f"{name}: {points / voxels:.1f} points a voxel, "
            f"{(DATA / name).stat().st_size / points:.1f} bytes a point",
            f"bytes a voxel: {held / voxels:.0f} held, "
            f"{sum(map(len, parcels['parcel'])) / voxels:.0f} shuffled, "
            f"{written / voxels:.0f} in Parquet",
        )
