"""Outliers, clusters and thinning against their definitions."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

import reference
import voxlens as vx
from batches.support import clouds, joined_indices, ragged
from caching import cached_by_value
from lidar import about_a_tripod
from reference import assert_same

each_kind = pytest.mark.parametrize(
    ("dtype", "dims", "ties"),
    [(np.float32, 3, False), (np.float64, 3, True), (np.float32, 2, True), (np.float64, 2, False)],
)


def distances_among(points):
    return np.sqrt(reference.squared_distances(points, points))


@cached_by_value
def plain_outliers(points, k, sigmas):
    finite = np.isfinite(points).all(axis=1)
    if finite.sum() < 2:
        return ~finite
    means = np.sort(distances_among(points[finite]), axis=1)[:, 1 : k + 1].mean(axis=1, dtype=float)
    flags = ~finite
    flags[finite] = means > means.mean() + sigmas * means.std(ddof=1)
    return flags


@cached_by_value
def plain_clusters(points, radius, min_points):
    distances = distances_among(points)
    within = distances <= distances.dtype.type(radius)
    cores, labels = np.flatnonzero(within.sum(axis=1) >= min_points), np.full(len(points), -1)
    if len(cores):
        # SciPy numbers components by their first member.
        numbers = connected_components(within[np.ix_(cores, cores)], directed=False)[1]
        squared = np.nan_to_num(reference.squared_distances(points[cores], points), nan=np.inf)
        labels = np.where(within[:, cores].any(axis=1), numbers[squared.argmin(axis=1)], -1)
    return labels


@each_kind
@pytest.mark.parametrize(("k", "sigmas"), [(8, 2.0), (40, 0.5)])
def test_outliers(device, rng, dtype, dims, ties, k, sigmas):
    points, splits = ragged(rng, dtype=dtype, dims=dims, ties=ties)
    expected = np.concatenate([plain_outliers(p, k, sigmas) for p in clouds(points, splits)])
    assert_same(vx.outliers(points, k, sigmas, splits=splits, device=device), expected)


@each_kind
@pytest.mark.parametrize(
    ("radius", "min_points"), [(0, 2), (0.04, 1), (0.09, 4), (1 / 6, 12), (0.5, 250), (9, 9)]
)
def test_clusters(device, rng, dtype, dims, ties, radius, min_points):
    points, splits = ragged(rng, dtype=dtype, dims=dims, ties=ties)
    parts = [plain_clusters(cloud, radius, min_points) for cloud in clouds(points, splits)]
    expected = joined_indices(parts, np.cumsum([0, *(part.max(initial=-1) + 1 for part in parts)]))
    assert_same(vx.cluster(points, radius, min_points, splits=splits, device=device), expected)


def test_a_long_chain_is_one_cluster(device, rng):
    points = rng.permutation(30_000)[:, None] * [1.0, 0, 0]
    assert not vx.cluster(points, 1, device=device).any()


@each_kind
@pytest.mark.parametrize("spacing", [0.05, 0.5, np.inf])
def test_thinning(device, rng, dtype, dims, ties, spacing):
    points, splits = ragged(rng, dtype=dtype, dims=dims, ties=ties)
    parts = [vx.thin(cloud, spacing, device="host") for cloud in clouds(points, splits)]
    assert_same(
        vx.thin(points, spacing, splits=splits, device=device), joined_indices(parts, splits)
    )
    for cloud, kept in zip(clouds(points, splits), parts, strict=True):
        near = distances_among(cloud)[:, kept] < dtype(spacing)
        assert_same(near[kept], np.eye(len(kept), dtype=bool))
        assert_same(near.any(axis=1), np.isfinite(cloud).all(axis=1))
        assert (np.diff(kept) > 0).all()


def test_a_radius_that_holds_the_whole_cloud(device, rng):
    """Pair by pair, this would take hours."""
    count = 1_000_000 if device.backend != "sycl" or not device._gpu_schedule else 100_000
    points = rng.random((count, 3), np.float32)
    assert not vx.cluster(points, 2, count, device=device).any()
    assert (vx.NeighborIndex(points, device=device).count(points, 2) == count).all()
    assert len(vx.thin(points, 2, device=device)) == 1


JOBS = {
    "normals": lambda points, **options: [vx.normals(points, 40, **options)],
    "features": lambda points, **options: vx.features(
        points, None, radius=0.06, **options
    ).values(),
    "outliers": lambda points, **options: [vx.outliers(points, **options)],
    "isolated": lambda points, **options: [vx.isolated(points, radius=0.01, **options)],
    "cluster": lambda points, **options: [vx.cluster(points, 0.3, 5, **options)],
    "thin": lambda points, **options: [vx.thin(points, 0.02, **options)],
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_same_bits_in_100_bytes_a_point(device, rng, job):
    points = rng.random((30_000, 3))
    vx.empty_cache(device)
    before = vx.memory_stats(device).in_use
    results = tuple(job(points, device=device))
    working = vx.memory_stats(device).peak - before - sum(array.nbytes for array in results)
    if job is JOBS["isolated"] and device.backend == "cuda":
        working -= points.nbytes  # the input, which had to be copied to the GPU
    assert working <= 100 * len(points)
    assert_same(tuple(job(points, device=device)), results)


@pytest.mark.parametrize("min_points", [1, 10, 400])
def test_clusters_about_a_tripod(device, rng, min_points):
    points = about_a_tripod(rng, 3000).astype(np.float32)
    expected = plain_clusters(points, 0.5, min_points)
    assert_same(vx.cluster(points, 0.5, min_points, device=device), expected.astype(np.int32))


def test_thinning_about_a_tripod(device, rng):
    points = about_a_tripod(rng, 50_000)
    kept = vx.thin(points, 0.5, device=device)
    tree = KDTree(points[kept])
    assert tree.query(points[kept], 2)[0][:, 1].min() >= 0.5 > tree.query(points)[0].max()
    assert_same(kept, vx.thin(points, 0.5, device="host"))


def test_a_crowd_is_not_taken_pair_by_pair(device, rng):
    """That would take many minutes."""
    count = 2_000_000 if device.backend != "sycl" or not device._gpu_schedule else 100_000
    assert len(vx.thin(np.ones((count, 3), np.float32), 0.5, device=device)) == 1
    # No ball of this radius holds the whole cube, so each has a rim.
    assert not vx.cluster(rng.random((count, 3), np.float32), 0.5, device=device).any()
