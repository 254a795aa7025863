"""Neighbour search beside pykdtree, SciPy and Open3D. Building the index is always counted."""

import itertools

import numpy as np
import open3d as o3d
import pandas as pd
import scipy.spatial
from pykdtree.kdtree import KDTree

import voxlens as vx
from benchmarks.harness import Peer, compare, report
from benchmarks.scans import ragged, same_distances, scan


def measure_knn(
    work: str, points: np.ndarray, queries: np.ndarray, k: int, device: str | None
) -> None:
    def with_scipy() -> tuple:
        tree = scipy.spatial.KDTree(points, balanced_tree=False, compact_nodes=False)
        return tree.query(queries, k, workers=-1)

    peers = {
        "pykdtree": Peer(lambda: KDTree(points).query(queries, k), same_distances),
        "SciPy": Peer(with_scipy, same_distances),
    }
    compare(work, lambda: vx.knn(points, queries, k, device=device), peers, rounds=3)


def measure_three_nn(device: str | None) -> None:
    rng = np.random.default_rng(0)
    queries, points = rng.random((16, 4096, 3), np.float32), rng.random((16, 1024, 3), np.float32)
    peer = Peer(
        lambda: [
            KDTree(p).query(q, 3, sqr_dists=True) for p, q in zip(points, queries, strict=True)
        ],
        lambda ours, theirs: same_distances(ours, [[batch[0] for batch in theirs]]),
    )
    compare(
        "three_nn, 16 x 4096 queries, 1024 points",
        lambda: vx.ops.three_nn(queries, points, device=device),
        {"pykdtree": peer},
        rounds=15,
    )


def measure_batch(device: str | None) -> None:
    points, splits = ragged(64, 512, 2048)
    peer = Peer(
        lambda: [KDTree(cloud).query(cloud, 16) for cloud in np.split(points, splits[1:-1])],
        lambda ours, theirs: same_distances(ours, [np.concatenate([each[0] for each in theirs])]),
    )
    compare(
        "16-NN of 64 clouds of 512 to 2048",
        lambda: vx.knn(points, points, 16, splits=splits, device=device),
        {"pykdtree": peer},
    )


def measure_adjacency(points: np.ndarray, device: str | None) -> None:
    grid = vx.voxelize(points, 0.1, device=device)
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
    words, offsets = (
        keys @ [1 << 42, 1 << 21, 1] for keys in (grid.keys - grid.keys.min(0) + 1, steps)
    )
    peer = Peer(
        lambda: pd.Index(words).get_indexer((words[:, None] + offsets).ravel()).reshape(-1, 26),
        np.array_equal,
    )
    compare(f"26 adjacent voxels of {len(grid):,}", grid.neighbors, {"pandas": peer}, 5)


def measure_radius(points: np.ndarray, radius: float, device: str | None) -> None:
    def with_open3d() -> tuple:
        search = o3d.core.nns.NearestNeighborSearch(o3d.core.Tensor.from_numpy(points))
        search.fixed_radius_index(radius)
        return search.fixed_radius_search(o3d.core.Tensor.from_numpy(points), radius)

    peers = {
        "SciPy": Peer(
            lambda: scipy.spatial.KDTree(points).query_ball_point(points, radius, workers=-1),
            lambda ours, theirs: np.array_equal(np.diff(ours[2]), list(map(len, theirs))),
        ),
        "Open3D": Peer(
            with_open3d, lambda ours, theirs: np.array_equal(ours[2], theirs[2].numpy())
        ),
    }
    compare(
        f"radius {radius} among lone_star's centroids",
        lambda: vx.NeighborIndex(points, device=device).radius(points, radius),
        peers,
        rounds=3,
    )


def measure_sampling(points: np.ndarray, samples: int, device: str | None) -> None:
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))
    peer = Peer(
        lambda: cloud.farthest_point_down_sample(samples),
        lambda ours, theirs: np.array_equal(points[np.sort(ours[0])], theirs.points),
    )
    compare(
        f"furthest-point sampling, {samples} of {len(points)}",
        lambda: vx.ops.furthest_point_sampling(points[None], samples, device=device),
        {"Open3D": peer},
        rounds=3,
    )


def measure_memory(points: np.ndarray, device: str | None) -> None:
    calls = {
        "16-NN": lambda: vx.knn(points, points, 16, device=device),
        "interpolate, k = 16": lambda: [vx.interpolate(points, points, points, 16, device=device)],
    }
    for name, call in calls.items():
        vx.empty_cache(device)
        before = vx.memory_stats(device).in_use
        results = sum(array.nbytes for array in call())
        working = (vx.memory_stats(device).peak - before - results) / len(points)
        report(f"working memory of {name}", f"{working:.0f} bytes a point")


def run(device: str | None) -> None:
    points, sweep = scan(), scan("sweep_source.ply")
    centroids = vx.voxelize(points, 0.1).centroids
    shuffle = np.random.default_rng(0).permutation
    measure_knn("3-NN of lone_star among its centroids", centroids, points, 3, device)
    measure_knn("the same, shuffled", shuffle(centroids), shuffle(points), 3, device)
    measure_knn("16-NN of lone_star among itself", points, points, 16, device)
    measure_knn("3-NN of the sweep, with 5,107 coincident points", sweep, sweep, 3, device)
    measure_batch(device)
    measure_three_nn(device)
    measure_adjacency(points, device)
    measure_radius(centroids, 0.2, device)
    measure_sampling(centroids, 1024, device)
    measure_sampling(shuffle(centroids)[:4096], 1024, device)
    measure_memory(points, device)
