"""Normals, features, outliers, clusters and spacing, each beside its specialist."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import dbscan
import numpy as np
import open3d as o3d
import pgeof
import small_gicp
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import voxlens as vx
from benchmarks.harness import Peer, compare, median_seconds, report
from benchmarks.scans import scan, tiled
from tests.lidar import about_a_tripod


def same_normals(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """99% must agree. The rest may differ, since libraries break ties in their own ways."""
    return (np.abs((ours * np.asarray(theirs)[:, :3]).sum(axis=1)) > 0.999).mean() > 0.99


def same_clusters(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Nearly all labels must agree.

    The peer rounds distances of exactly 0.15 differently, and may give a border point to another
    of the clusters that reach it.
    """
    return ours.max() == theirs.max() and adjusted_rand_score(ours, theirs) > 0.999


def is_spaced(points: np.ndarray, kept: np.ndarray, spacing: float) -> bool:
    tree = KDTree(kept)
    apart = tree.query(kept, 2)[0][:, 1].min() > spacing - 1e-6
    return apart and tree.query(points)[0].max() < spacing + 1e-6


def measure_thinning(points: np.ndarray, device: str | None) -> None:
    """PDAL's time is that of a pipeline with the filter, minus that of one without it."""
    if not shutil.which("pdal"):
        return report("spacing of 0.1", "not measured: pdal is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        source, out = str(Path(folder, "in.ply")), str(Path(folder, "out.las"))
        vx.write(source, vx.PointCloud(points))

        def pdal(*stages: dict) -> None:
            pipeline = json.dumps([source, *stages])
            subprocess.run(["pdal", "pipeline", "--stdin"], input=pipeline, text=True, check=True)

        sample, discard = {"type": "filters.sample", "radius": 0.1}, {"type": "writers.null"}
        pdal(sample, {"filename": out} | {f"scale_{axis}": 1e-7 for axis in "xyz"})
        for kept in vx.read(out).points, points[vx.thin(points, 0.1, device=device)]:
            if not is_spaced(points, kept, 0.1):
                raise AssertionError("a thinned cloud is crowded, or has a hole")
        calls = {
            "ours": lambda: vx.thin(points, 0.1, device=device),
            "with": lambda: pdal(sample, discard),
            "without": lambda: pdal(discard),
        }
        seconds = median_seconds(calls, 5)
    own, theirs = seconds["ours"], seconds["with"] - seconds["without"]
    report(
        "spacing of 0.1", f"{own * 1e3:.4g} ms | PDAL {theirs * 1e3:.4g} ms ({theirs / own:.2f}x)"
    )


def measure_crowds(device: str | None) -> None:
    """Where many points lie within one radius, the time must still follow their number."""
    rng = np.random.default_rng(0)
    few, many = (about_a_tripod(rng, count) for count in (10**5, 10**6))
    for job in vx.thin, vx.cluster:
        calls = {
            "few": functools.partial(job, few, 0.5, device=device),
            "many": functools.partial(job, many, 0.5, device=device),
        }
        seconds = median_seconds(calls, 5)
        growth = seconds["many"] / seconds["few"]
        report(f"{job.__name__} about a tripod, ten times the points", f"{growth:.1f}x as long")
    copies, distinct = np.ones((10**5, 3)), rng.random((10**5, 3)) * 20
    seconds = median_seconds(
        {
            "copies": lambda: vx.thin(copies, 0.5, device=device),
            "distinct": lambda: vx.thin(distinct, 0.5, device=device),
        }
    )
    for name, each in seconds.items():
        report(f"thin of 100,000 points: {name}", f"{each * 1e3:.4g} ms")


def run(device: str | None) -> None:
    # Some peers sum raw coordinates, and would lose precision far from the origin.
    points = scan() - np.round(scan().mean(axis=0))
    legacy = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    jobs = {
        "normals": functools.partial(vx.normals, k=16, device=device),
        "features": functools.partial(vx.features, k=None, radius=0.2, device=device),
        "outliers": functools.partial(vx.outliers, k=16, device=device),
        "clusters": functools.partial(vx.cluster, radius=0.15, min_points=10, device=device),
        "spacing": functools.partial(vx.thin, spacing=0.1, device=device),
    }

    def with_small_gicp() -> np.ndarray:
        cloud = small_gicp.PointCloud(points)
        tree = small_gicp.KdTree(cloud, num_threads=os.cpu_count())
        small_gicp.estimate_normals(cloud, tree, 16, os.cpu_count())
        return cloud

    peer = Peer(with_small_gicp, lambda ours, theirs: same_normals(ours, theirs.normals()))
    compare("normals, k = 16", lambda: jobs["normals"](points), {"small_gicp": peer}, 5)

    # pgeof defines its ratios on the eigenvalues' square roots, so only the normals are compared.
    ids = pgeof.EFeatureID
    wanted = [ids.Normal_x, ids.Normal_y, ids.Normal_z, ids.Linearity, ids.Planarity]
    wanted += [ids.Scattering, ids.Curvature, ids.Verticality]
    peer = Peer(
        lambda: pgeof.compute_features_selected(points, 0.2, 1000, wanted),
        lambda ours, theirs: same_normals(
            *(n[ours["count"] > 3] for n in (ours["normals"], theirs))
        ),
    )
    compare("features within 0.2", lambda: jobs["features"](points), {"pgeof": peer}, 3)

    # Open3D counts a point among its own neighbours.
    peer = Peer(
        lambda: legacy.remove_statistical_outlier(17, 2.0),
        lambda ours, theirs: np.array_equal(np.flatnonzero(~ours), theirs[1]),
    )
    compare("outliers, k = 16", lambda: jobs["outliers"](points), {"Open3D": peer}, 5)

    peer = Peer(
        lambda: dbscan.DBSCAN(points, eps=0.15, min_samples=10),
        lambda ours, theirs: same_clusters(ours, theirs[0]),
    )
    compare(
        "clusters, radius 0.15, 10 points", lambda: jobs["clusters"](points), {"dbscan": peer}, 5
    )
    measure_thinning(points, device)

    measure_crowds(device)

    tenfold = tiled(points, 5, 2)
    for name, job in jobs.items():
        calls = {"one": functools.partial(job, points), "ten": functools.partial(job, tenfold)}
        seconds = median_seconds(calls, 3)
        report(f"{name} of ten times the points", f"{seconds['ten'] / seconds['one']:.1f}x as long")
