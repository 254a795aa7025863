"""A batched search gives what a loop over the clouds gives."""

import pickle

import numpy as np
import pytest

import reference
import voxlens as vx
from batches.support import SIZES, clouds, joined_indices, ragged, splits_of
from reference import assert_same
from voxlens.neighbors import first_within
from voxlens.runtime import Call

QUERY_SIZES = [3, 150, 40, 0, 5, 0, 9, 70, 1, 64, 33, 200, 2, 0]


def looped_knn(points, splits, queries, query_splits, k, radius=np.inf):
    pairs = zip(clouds(points, splits), clouds(queries, query_splits), strict=True)
    found = [reference.knn(p, q, k) for p, q in pairs]
    distances = np.concatenate([d for d, _ in found])
    indices = joined_indices([i for _, i in found], splits)
    beyond = distances > distances.dtype.type(radius)
    return np.where(beyond, np.inf, distances), np.where(beyond, -1, indices)


@pytest.mark.parametrize("ties", [False, True], ids=["random", "lattice"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 3, 4, 8, 9, 16, 17, 25, 32, 40])
def test_knn(device, rng, k, dtype, ties):
    points, splits = ragged(rng, dtype=dtype, ties=ties)
    queries, asking = ragged(rng, QUERY_SIZES, dtype, ties=ties)
    index = vx.NeighborIndex(points, splits=splits, device=device)
    for radius in np.inf, 1 / 6:
        expected = looped_knn(points, splits, queries, asking, k, radius)
        assert_same(index.knn(queries, k, splits=asking, radius=radius), expected)
    options = {"splits": splits, "device": device}
    assert_same(vx.knn(points, queries, k, query_splits=asking, radius=1 / 6, **options), expected)
    assert_same(vx.knn(points, points, k, **options), looped_knn(points, splits, points, splits, k))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_differ_only_in_their_last_places(device, rng, dtype):
    """A shell about the query: more leaves matter than a shortlist can note, and all nearly tie."""
    directions = rng.normal(size=(3000, 3))
    points = (directions / np.linalg.norm(directions, axis=1)[:, None]).astype(dtype)
    queries = np.repeat([[0, 0, 0], [1e-6, 0, 0], [1e-3, 0, 0]], 20, axis=0).astype(dtype)
    for scale in 1, 1e-25, 1e25:
        scaled = points * dtype(scale), queries * dtype(scale)
        found = vx.NeighborIndex(scaled[0], device=device).knn(scaled[1], 16)
        assert_same(found[1], reference.knn(*scaled, 16)[1])


@pytest.mark.parametrize("limit", [None, 5])
def test_radius_and_count(device, rng, limit):
    (points, splits), (queries, asking) = ragged(rng, dims=2), ragged(rng, QUERY_SIZES, dims=2)
    index = vx.NeighborIndex(points, splits=splits, device=device)
    distances, indices = looped_knn(points, splits, queries, asking, limit or 700, 0.2)
    counts = (indices >= 0).sum(axis=1, dtype=np.int32)
    expected = distances[indices >= 0], indices[indices >= 0], splits_of(counts)
    assert_same(index.radius(queries, 0.2, limit, splits=asking), expected)
    assert_same(index.count(queries, 0.2, splits=asking, limit=limit), counts)


def test_the_first_within_a_radius(device, rng):
    points, splits = ragged(rng)
    near = looped_knn(points, splits, points, splits, 700, 0.25)[1]
    expected = np.sort(near.astype(np.uint32), axis=1)[:, :6].astype(np.int32)
    assert_same(first_within(points, points, 0.25, 6, splits=splits, device=device), expected)


@pytest.mark.parametrize("k", [1, 3, 100])
def test_interpolate(device, rng, k):
    (points, splits), (queries, asking) = ragged(rng), ragged(rng, [9 * n for n in QUERY_SIZES])
    values, options = rng.random((len(points), 2)), {"radius": 0.3, "device": device}
    parts = zip(
        clouds(points, splits), clouds(values, splits), clouds(queries, asking), strict=True
    )
    expected = np.concatenate([vx.interpolate(*part, k, **options) for part in parts])
    found = vx.interpolate(
        points, values, queries, k, splits=splits, query_splits=asking, **options
    )
    np.testing.assert_allclose(found, expected, rtol=1e-14)
    nearest = looped_knn(points, splits, queries, asking, 1, 0.3)[1]
    assert_same(np.isnan(found[:, :1]), nearest < 0)


@pytest.mark.parametrize("ties", [False, True], ids=["random", "lattice"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_furthest_points(device, rng, dtype, ties):
    sizes = np.array([*SIZES, 5000])
    points, splits = ragged(rng, sizes, dtype, ties=ties)
    points[splits[2]] = points[splits[1] + 350] = np.nan  # a whole cloud, and a start
    counts, starts = np.minimum(sizes, 400), sizes // 2
    parts = zip(clouds(points, splits), counts, starts, strict=True)
    expected = joined_indices([reference.furthest_points(*part) for part in parts], splits)
    found = vx.furthest_points(points, counts, splits=splits, start=starts, device=device)
    assert_same(found, expected)


@pytest.mark.parametrize("kind", ["random", "lattice", "few places", "mostly NaN"])
def test_furthest_points_of_clouds_that_take_many_rounds(device, rng, kind):
    sizes = np.array([45_000, 30, 60_000])
    points, splits = rng.random((sizes.sum(), 3), np.float32), splits_of(sizes)
    if kind in ("lattice", "few places"):
        points = np.round(points * (30 if kind == "lattice" else 5))
    if kind == "mostly NaN":
        points[rng.random(len(points)) < 0.9] = np.nan
    counts = [600, 20, 300]
    parts = zip(clouds(points, splits), counts, strict=True)
    expected = joined_indices([reference.furthest_points(*part) for part in parts], splits)
    assert_same(vx.furthest_points(points, counts, splits=splits, device=device), expected)
    dense = points[:90_000].reshape(2, -1, 3)
    found = vx.ops.furthest_point_sampling(dense, 100, device=device)
    assert_same(found, reference.furthest_point_sampling(dense, 100))


def test_one_count_and_start_serve_every_cloud(device, rng):
    points, splits = ragged(rng, [40, 7, 300])
    parts = [reference.furthest_points(cloud, 7, 2) for cloud in clouds(points, splits)]
    found = vx.furthest_points(points, 7, splits=splits, start=2, device=device)
    assert_same(found, joined_indices(parts, splits))
    assert_same(vx.furthest_points(points[:40], 7, start=2, device=device), parts[0])


def test_subsets_of_a_real_scan(device, rng, scan_points):
    scan = scan_points("sweep_source.ply")
    sizes = [20_000, 300, 9000]
    parts = [scan[rng.choice(len(scan), size, replace=False)] for size in sizes]
    points, splits = np.concatenate(parts), splits_of(sizes)
    expected = joined_indices([reference.furthest_points(part, 250) for part in parts], splits)
    assert_same(vx.furthest_points(points, 250, splits=splits, device=device), expected)
    rows = np.concatenate(
        [start + rng.choice(size, 100) for start, size in zip(splits, sizes, strict=False)]
    )
    found = vx.knn(points, points, 16, splits=splits, device=device)
    expected = looped_knn(points, splits, points[rows], splits_of([100] * 3), 16)
    assert_same((found[0][rows], found[1][rows]), expected)


def test_the_launches_do_not_depend_on_the_number_of_clouds(device, rng, monkeypatch):
    launches, run = [], Call.run
    monkeypatch.setattr(Call, "run", lambda call, *rest: launches.append(1) or run(call, *rest))

    def count(number):
        points, splits = ragged(rng, [3000] * number)
        launches.clear()
        vx.knn(points, points, 3, splits=splits, device=device)
        vx.furthest_points(points, 5, splits=splits, device=device)
        vx.voxelize(points, 0.1, splits=splits, device=device).neighbors(6)
        return len(launches)

    assert count(2) == count(20)


def test_an_index_pickles_and_keeps_its_own_splits(device, rng):
    points, splits = ragged(rng, dims=2)
    given = splits.copy()
    index = vx.NeighborIndex(points, splits=given, device=device)
    given[1:] = len(points)
    stored = pickle.dumps(index)
    assert b"voxlens." not in stored
    for each in index, pickle.loads(stored):
        assert_same(
            each.knn(points, 5, splits=splits), looped_knn(points, splits, points, splits, 5)
        )


def test_a_batch_of_no_clouds(device):
    none = np.empty((0, 3))
    assert vx.knn(none, none, 4, splits=[0], device=device)[1].shape == (0, 4)
    assert vx.furthest_points(none, 4, splits=[0], device=device).shape == (0,)
    assert vx.voxelize(none, 1, splits=[0], device=device).splits.tolist() == [0]


POINTS = np.zeros((10, 3))


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([1, 10], r"splits\[0\] is 1"),
        ([0, 6, 4, 10], r"splits\[2\] is 4"),
        ([0, -1, 10], r"splits\[1\] is -1"),
        (np.array([0, 2**63, 10], np.uint64), r"splits\[2\] is 10"),
        ([0, 4, 9], r"splits\[2\] is 9; expected 10"),
        ([], "splits has shape"),
        ([[0, 10]], "splits has shape"),
    ],
)
def test_bad_splits_are_named(device, splits, message):
    for call in (
        lambda **options: vx.NeighborIndex(POINTS, **options),
        lambda **options: vx.knn(POINTS, POINTS, 1, **options),
        lambda **options: vx.furthest_points(POINTS, 1, **options),
        lambda **options: vx.voxelize(POINTS, 1, **options),
    ):
        with pytest.raises(ValueError, match=message):
            call(splits=splits, device=device)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: vx.NeighborIndex(POINTS, splits=s).knn(POINTS, 1), "splits is needed"),
        (lambda s: vx.NeighborIndex(POINTS).count(POINTS, 1, splits=s), "splits has 2 clouds"),
        (lambda s: vx.voxelize(POINTS, 1, splits=s).locate(POINTS), "splits is needed"),
        (lambda s: vx.knn(POINTS, POINTS[:3], 1, splits=s), "query_splits is needed"),
        (lambda s: vx.knn(POINTS, POINTS, 1, splits=s, query_splits=[0, 10]), "has 1 clouds"),
        (lambda s: vx.furthest_points(POINTS, 5, splits=s), "count is 5, but cloud 0 has 4"),
        (lambda s: vx.furthest_points(POINTS, [1, 7], splits=s), r"count\[1\] is 7"),
        (lambda s: vx.furthest_points(POINTS, [1], splits=s), "count has shape"),
        (lambda s: vx.furthest_points(POINTS, 1, splits=s, start=[4, 0]), r"start\[0\] is 4"),
        (lambda s: vx.knn(POINTS, POINTS, 1, radius=np.nan), "radius is nan"),
    ],
)
def test_what_does_not_match_the_batch_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call([0, 4, 10])
