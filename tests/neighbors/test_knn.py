import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import voxlens as vx
from clouds import LAYOUTS, SHAPES, make_cloud
from reference import assert_same


def check(device, points, queries, k):
    """Both entry points, since only `knn` knows how few queries there will be."""
    expected = reference.knn(points, queries, k)
    assert_same(vx.knn(points, queries, k, device=device), expected)
    assert_same(vx.NeighborIndex(points, device=device).knn(queries, k), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "dims"), [("f4", 3), ("f8", 3), ("f4", 2)])
def test_every_k_on_every_shape(device, rng, shape, dtype, dims):
    cloud = make_cloud(rng, shape, 2200, dims, dtype)
    points, queries = cloud[:2100], cloud[2050:]
    distances, indices = reference.knn(points, queries, 256)
    index = vx.NeighborIndex(points, device=device)
    for k in (1, 2, 3, 4, 8, 9, 16, 17, 32, 33, 256):
        assert_same(index.knn(queries, k), (distances[:, :k], indices[:, :k]))


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(SHAPES),
    n=st.integers(1, 700),
    m=st.integers(1, 300),
    k=st.integers(1, 40),
    dims=st.sampled_from([2, 3]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_any_size(device, seed, shape, n, m, k, dims, dtype):
    cloud = make_cloud(np.random.default_rng(seed), shape, n + m, dims, dtype)
    check(device, cloud[:n], cloud[n:], k)


@pytest.mark.parametrize("n", [1, 15, 16, 17, 32, 33, 256, 257, 2048, 2049, 4097])
def test_around_the_sizes_where_a_scan_becomes_a_tree(device, rng, n):
    points = make_cloud(rng, "lattice", n)
    for m in (1, 16, 17, 32, 33, 49):
        check(device, points, make_cloud(rng, "lattice", m), 4)


@pytest.mark.parametrize("m", [1024, 1025, 3000])
def test_queries_that_are_reordered_come_back_in_their_own_order(device, rng, m):
    points, queries = make_cloud(rng, "holed", 200), make_cloud(rng, "holed", m)
    check(device, points, queries, 3)


@pytest.mark.parametrize("shape", ["uniform", "crowded", "nested", "duplicates"])
def test_few_queries_in_a_deep_tree(device, rng, shape):
    points = make_cloud(rng, shape, 70_000)
    queries = np.concatenate([points[:12], make_cloud(rng, "crowded", 4), points[:4] + 1e4])
    distances, indices = reference.knn(points, queries, 33)
    index = vx.NeighborIndex(points, device=device)
    for k in (3, 16, 33):
        assert_same(index.knn(queries, k), (distances[:, :k], indices[:, :k]))


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f4", s) for s in (1e-42, 1e-21, 1e18, 1e20, 3e38)]
    + [("f8", s) for s in (1e-320, 1e-160, 1e100, 1e155, 1.7e308)],
)
@pytest.mark.parametrize("k", [3, 8, 40])
def test_distances_that_underflow_or_overflow_still_tie_by_index(device, rng, dtype, scale, k):
    cloud = (rng.uniform(-1, 1, (640, 3)) * scale).astype(dtype)
    check(device, cloud[:600], cloud[590:], k)


@pytest.mark.parametrize(
    ("of_points", "of_queries"),
    [("f4", "f8"), ("f8", "f4"), ("f2", "f2"), ("f2", "f4"), ("i4", "f4"), ("u1", "i8")],
)
@pytest.mark.parametrize("dims", [2, 3])
def test_distances_are_in_the_wider_dtype(device, rng, of_points, of_queries, dims):
    points = rng.uniform(0, 100, (500, dims)).astype(of_points)
    check(device, points, rng.uniform(0, 100, (50, dims)).astype(of_queries), 5)


def test_an_index_serves_both_widths_in_turn(device, rng):
    points, queries = make_cloud(rng, "holed", 300), rng.uniform(-1, 1, (40, 3))
    index = vx.NeighborIndex(points, device=device)
    for asked in (queries, queries.astype(np.float32), queries):
        assert_same(index.knn(asked, 3), reference.knn(points, asked, 3))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, rng, layout):
    points, queries = make_cloud(rng, "uniform", 200), make_cloud(rng, "uniform", 50)
    found = vx.knn(LAYOUTS[layout](points), LAYOUTS[layout](queries), 3, device=device)
    assert_same(found, reference.knn(points, queries, 3))


def test_broadcast_and_overlapping_views(device, rng):
    windows = np.lib.stride_tricks.sliding_window_view(rng.random(100), 3)
    check(device, windows, np.broadcast_to([0.5, 0.1, 0.9], (40, 3)), 3)


@pytest.mark.parametrize(("n", "m"), [(0, 0), (0, 5), (5, 0), (3000, 0), (0, 3000)])
def test_no_points_or_no_queries(device, n, m):
    check(device, np.ones((n, 3), np.float32), np.ones((m, 3), np.float32), 3)


def test_too_few_points_are_padded(device):
    distances, indices = vx.knn([[0.0, 0, 0], [3, 4, 0]], [[0.0, 0, 0]], 3, device=device)
    assert (distances.tolist(), indices.tolist()) == ([[0, 5, np.inf]], [[0, 1, -1]])


@pytest.mark.parametrize("n", [4, 3000])
def test_only_non_finite_points(device, n):
    check(device, np.full((n, 3), np.nan), np.zeros((40, 3)), 3)
    check(device, np.zeros((40, 3)), np.full((n, 3), np.inf), 3)


@pytest.mark.parametrize("k", [3, 33])
def test_copies_of_one_point_do_not_make_the_search_quadratic(device, k):
    points = np.full((200_000, 3), 7.5, np.float32)
    distances, indices = vx.knn(points, points if k == 3 else points[:20_000], k, device=device)
    assert not distances.any()
    assert (indices == np.arange(k)).all()


def test_a_coincident_query_far_from_the_origin_is_at_distance_zero(device, rng):
    points = (1000 + rng.random((500, 3))).astype(np.float32)
    distances, indices = vx.knn(points, points, 1, device=device)
    assert not distances.any()
    assert_same(indices[:, 0], np.arange(500, dtype=np.int32))


@pytest.mark.parametrize("n", [10, 3000])
def test_an_index_is_unaffected_by_changes_to_its_points(device, rng, n):
    points, queries = make_cloud(rng, "uniform", n), rng.random((20, 3))
    expected = reference.knn(points, queries, 3)
    index = vx.NeighborIndex(points, device=device)
    points -= 100
    assert_same(index.knn(queries, 3), expected)


def test_lists_and_point_clouds(device, rng):
    points = rng.random((20, 3))
    expected = reference.knn(points, points, 2)
    assert_same(vx.knn(vx.PointCloud(points), points.tolist(), 2, device=device), expected)
    assert_same(vx.NeighborIndex(points, device=device).knn(vx.PointCloud(points), 2), expected)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": 0}, ValueError, "k is 0"),
        ({"k": 257}, ValueError, "k is 257.*256"),
        ({"k": 2.5}, TypeError, "k is 2.5"),
        ({"points": np.zeros((3, 9))}, ValueError, r"points.*\(3, 9\).*\(n, 3\)"),
        ({"points": np.zeros(3)}, ValueError, "points"),
        ({"points": [[1, 2, 3], [1]]}, ValueError, "points"),
        ({"points": None}, TypeError, "points"),
        ({"points": np.zeros((4, 3), complex)}, TypeError, "points.*complex"),
        ({"queries": np.zeros((4, 2))}, ValueError, r"queries.*\(4, 2\).*\(n, 3\)"),
        ({"queries": [["a", "b", "c"]]}, TypeError, "queries"),
        ({"queries": np.broadcast_to(0.0, (2**31, 3))}, ValueError, "queries.*2147483648"),
    ],
)
def test_bad_arguments(device, change, error, message):
    with pytest.raises(error, match=message):
        vx.knn(**{"points": np.eye(3), "queries": np.eye(3), "k": 1, **change}, device=device)
