"""How long results take to show themselves, and points to be coloured."""

import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np

import voxlens as vx
from benchmarks.harness import median_seconds, report
from benchmarks.scans import scan, tiled

THINGS = "cloud", "noise", "grid", "map"


def make(name: str, device: Any) -> Any:
    """Twenty copies of lone_star at map coordinates, or the hardest case, which is noise.

    That has NaN rows and colours that do not compress, and its CRS has yet to import pyproj.
    """
    if name == "noise":
        rng = np.random.default_rng(0)
        points = rng.random((10_000_000, 3)) * (900, 700, 30)
        points[::7] = np.nan
        colors = rng.integers(0, 65536, points.shape, np.uint16)
        return vx.PointCloud(points, {"colors": colors}, "EPSG:32612+8228")
    cloud = vx.PointCloud(tiled(scan(), 5, 4), crs="EPSG:32612")
    if name == "grid":
        return vx.voxelize(cloud, 0.1, device=device)
    if name == "map":
        world = vx.VoxelMap(0.25, max_points=64, device=device)
        world.add(cloud)
        # A map leaves out points that are close together, so it needs more to reach ten million.
        world.add(cloud.points[:2_900_000] + np.array([200, 0, 0]))
        return world
    return cloud


def time_first_call(name: str, device: Any) -> None:
    """Runs in a process of its own, so that the time includes what the call imports."""
    thing = make(name, device)
    start = time.perf_counter()
    page = thing._repr_html_()
    first = time.perf_counter() - start
    points = thing.points if name == "map" else make("cloud" if name == "grid" else name, device)
    if f">{np.nanmax(np.asarray(points)[:, 1]):.3f}<" not in page or "matplotlib" in sys.modules:
        raise AssertionError(f"{name}: the bounds are wrong, or Matplotlib was imported")
    later = median_seconds({"": thing._repr_html_}, rounds=5)[""]
    figure = f"first {first * 1e3:.0f} ms, later {later * 1e3:.0f} ms, {len(page) / 1e3:.0f} kB"
    report(f"{name}, {len(points) / 1e6:.1f}M points", figure)


def run(device: Any) -> None:
    for name in THINGS:
        code = f"import benchmarks.pictures as p; p.time_first_call({name!r}, {device!r})"
        subprocess.run([sys.executable, "-c", code], check=True)

    rng, count = np.random.default_rng(0), 5_000_000
    values = {
        "floats": rng.random(count),
        "labels": rng.integers(-1, 500, count, np.int32),
        "colours": rng.random((count, 3)),
    }
    calls = {name: partial(vx.plot.color_points, "", each) for name, each in values.items()}
    for name, seconds in median_seconds(calls, rounds=5).items():
        report(f"colouring 5M {name}", f"{seconds * 1e3:.0f} ms")
