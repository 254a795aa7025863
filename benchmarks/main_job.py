"""Voxelize, pool and interpolate a real scan: speed, memory, scaling and start-up."""

import functools
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import open3d as o3d
import pandas as pd
import small_gicp
from pykdtree.kdtree import KDTree

import voxlens as vx
from benchmarks.harness import DATA, Peer, compare, median_seconds, report
from benchmarks.scans import same_centroids, scan, tiled

SIZE = 0.1

# Prints the bytes a point by which the job raises the process's peak resident memory.
PEAK_MEMORY = """
import re, sys, numpy as np, voxlens as vx
def status(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
def job(points, intensity):
    grid = vx.voxelize(points, 0.1)
    return grid.interpolate(grid.pool(intensity))
points, intensity = np.load(sys.argv[1]).values()
job(points[:5000], intensity[:5000])
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
job(points, intensity)
print((status("VmHWM") - before) / len(points))
"""
START_UP = """
import time
start = time.perf_counter()
import voxlens as vx
vx.voxelize([[0.0, 0, 0], [1, 1, 1]], 0.5)
print(time.perf_counter() - start)
"""


def our_job(points: np.ndarray, intensity: np.ndarray, device: str | None) -> np.ndarray:
    grid = vx.voxelize(points, SIZE, device=device)
    return grid.interpolate(grid.pool(intensity))


def open3d_job(points: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    # The legacy cloud is used because Open3D's tensor cloud averages in float32, which is too
    # coarse for map coordinates.
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    cloud.colors = o3d.utility.Vector3dVector(np.repeat(intensity, 3).reshape(-1, 3).astype(float))
    # Open3D centres a voxel on the cloud's lower corner. One added point aligns its grid with ours.
    cloud.points.append((np.floor(scan_corner() / SIZE) - 1000.5) * SIZE)
    cloud.colors.append(np.zeros(3))
    coarse = cloud.voxel_down_sample(SIZE)
    search = o3d.core.nns.NearestNeighborSearch(o3d.core.Tensor(np.asarray(coarse.points)))
    search.knn_index()
    indices, squared = search.knn_search(o3d.core.Tensor.from_numpy(points), 3)
    weights = 1 / (np.sqrt(squared.numpy()) + 1e-8)
    values = np.asarray(coarse.colors)[:, 0][indices.numpy()]
    return np.einsum("ij,ij->i", weights, values) / weights.sum(axis=1)


def small_gicp_job(points: np.ndarray, intensity: np.ndarray) -> np.ndarray:
    # small_gicp averages only coordinates, and does not say which voxel a point is in. So pandas
    # averages the intensities, and matches them to the centroids by voxel key.
    offset, threads = np.round(scan_corner()), os.cpu_count()
    near = points - offset
    centroids = (
        small_gicp.voxelgrid_sampling(near, SIZE, num_threads=threads).points()[:, :3].copy()
    )
    ours, theirs = (
        np.floor(p / SIZE).astype(np.int64) @ [1 << 42, 1 << 21, 1] for p in (near, centroids)
    )
    voxels, keys = pd.factorize(ours)
    means = (np.bincount(voxels, intensity) / np.bincount(voxels))[
        pd.Index(keys).get_indexer(theirs)
    ]
    distances, indices = KDTree(centroids).query(near, 3)
    weights = 1 / (distances + 1e-8)
    return np.einsum("ij,ij->i", weights, means[indices]) / weights.sum(axis=1)


@functools.cache
def scan_corner() -> np.ndarray:
    return scan().min(axis=0)


def in_new_process(program: str, device: str | None, *arguments: object) -> float:
    environment = os.environ | ({"VOXLENS_DEVICE": device} if device else {})
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return float(subprocess.check_output(command, env=environment))


def run(device: str | None) -> None:
    # Libraries round points on voxel borders differently. A shift by half the scan's resolution
    # moves every point off the borders.
    points, intensity = scan() + 0.000125, vx.read(DATA / "lone_star.laz")["intensity"]
    compare(
        "voxelize, pool, interpolate: lone_star at 0.1",
        lambda: our_job(points, intensity, device),
        {
            "Open3D": Peer(
                lambda: open3d_job(points, intensity),
                # A few values differ, where rounding decides between equally near centroids.
                lambda ours, theirs: np.isclose(ours, theirs, rtol=1e-4).mean() > 0.999,
            ),
            "small_gicp and pykdtree": Peer(
                lambda: small_gicp_job(points, intensity),
                # With threads, small_gicp splits one voxel in 500, which changes the values nearby.
                lambda ours, theirs: np.isclose(ours, theirs, rtol=1e-4).mean() > 0.98,
            ),
        },
        rounds=5,
    )

    stray = (np.floor(scan_corner() / SIZE) - 0.5) * SIZE
    legacy = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.vstack([points, stray])))
    # small_gicp's keys have 21 bits an axis, so it needs the scan near the origin.
    offset = np.round(scan_corner())
    centred = small_gicp.PointCloud(points - offset)
    compare(
        "centroids: lone_star at 0.1",
        lambda: vx.voxelize(points, SIZE, device=device).centroids,
        {
            "small_gicp": Peer(
                lambda: small_gicp.voxelgrid_sampling(centred, SIZE, num_threads=os.cpu_count()),
                # With threads, small_gicp may split a voxel after every 1024 sorted points.
                lambda ours, theirs: same_centroids(
                    ours - offset, theirs.points(), len(points) // 1024
                ),
            ),
            "Open3D": Peer(
                lambda: legacy.voxel_down_sample(SIZE),
                lambda ours, theirs: same_centroids(ours, theirs.points, max_unmatched=1),
            ),
        },
    )

    tenfold = tiled(points, 5, 2), np.tile(intensity, 10)
    seconds = median_seconds(
        {
            "one": lambda: our_job(points, intensity, device),
            "ten": lambda: our_job(*tenfold, device),
        },
        rounds=5,
    )
    report("the job on ten times the points", f"{seconds['ten'] / seconds['one']:.1f}x as long")

    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "scan.npz"), points, intensity)
        peak = in_new_process(PEAK_MEMORY, device, Path(folder, "scan.npz"))
    report("the job's peak resident memory above its input", f"{peak:.0f} bytes a point")
    start_up = np.median([in_new_process(START_UP, device) for _ in range(5)])
    report("import, and a first voxelize", f"{start_up:.2f} s")

    few, rows = points[:100].copy(), np.arange(100)
    table = vx.HashSet(1000, np.int64, 1, device)
    calls = {
        "voxelize": lambda: vx.voxelize(few, SIZE, device=device),
        "knn": lambda: vx.knn(few, few, 3, device=device),
        "interpolate": lambda: vx.interpolate(few, few, few, device=device),
        "index_add": lambda: vx.index_add(few.copy(), rows, few, device=device),
        "index_reduce": lambda: vx.index_reduce(few, rows, reduce="mean", device=device),
        "insert": lambda: table.insert(rows),
        "find": lambda: table.find(rows),
    }
    loops = {name: functools.partial(timeit.timeit, c, number=100) for name, c in calls.items()}
    for name, total in median_seconds(loops).items():
        report(f"{name} on 100 points", f"{total / 100 * 1e6:.0f} µs")
