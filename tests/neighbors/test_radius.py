import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import voxlens as vx
from clouds import SHAPES, make_cloud
from reference import assert_same


def check(device, points, queries, radius, most=None):
    found = vx.NeighborIndex(points, device=device).radius(queries, radius, most)
    assert_same(found, reference.radius(points, queries, radius, most))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("most", [None, 1, 3, 4, 32, 33, 300])
def test_every_shape(device, rng, shape, most):
    cloud = make_cloud(rng, shape, 1050)
    check(device, cloud[:1000], cloud[980:], 0.75, most)


@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(SHAPES),
    n=st.integers(1, 500),
    m=st.integers(1, 200),
    radius=st.sampled_from([0, 1e-7, 0.1, 0.25, 1, 30, np.inf]),
    most=st.none() | st.integers(1, 600),
    dims=st.sampled_from([2, 3]),
    dtypes=st.tuples(*[st.sampled_from(["f4", "f8"])] * 2),
)
def test_any_size(device, seed, shape, n, m, radius, most, dims, dtypes):
    cloud = make_cloud(np.random.default_rng(seed), shape, n + m, dims, float)
    check(device, cloud[:n].astype(dtypes[0]), cloud[n:].astype(dtypes[1]), radius, most)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_point_is_in_at_exactly_its_returned_distance(device, rng, dtype):
    points, query = make_cloud(rng, "uniform", 60, 3, dtype), np.zeros((1, 3), dtype)
    index = vx.NeighborIndex(points, device=device)
    for rank, distance in enumerate(index.knn(query, 60)[0][0]):
        assert index.radius(query, distance)[2][1] == rank + 1
        assert index.radius(query, np.nextafter(distance, 0))[2][1] == rank


def test_the_radius_is_rounded_to_the_dtype(device):
    points = np.array([[0.1, 0, 0]], np.float32)  # a little more than the float64 0.1
    index = vx.NeighborIndex(points, device=device)
    assert len(index.radius(np.zeros((1, 3), np.float32), 0.1)[1]) == 1
    assert len(index.radius(np.zeros((1, 3), np.float64), 0.1)[1]) == 0


@pytest.mark.parametrize("scale", [1e-42, 1e-22, 1e19, 1e30])
def test_extreme_magnitudes(device, rng, scale):
    points = (rng.uniform(-1, 1, (100, 3)) * scale).astype(np.float32)
    for radius in (scale, 1e300):
        check(device, points, points[:20], radius)


def test_many_queries(device, rng):
    check(device, make_cloud(rng, "holed", 100), make_cloud(rng, "holed", 3000), 0.4)


def test_one_query_that_owns_everything_beside_some_that_own_nothing(device, rng):
    points = make_cloud(rng, "lattice", 20_000)
    check(device, points, np.float32([[50, 0, 0], [0, 0, 0], [np.nan, 0, 0]]), 5)


@pytest.mark.parametrize(("n", "m"), [(0, 0), (0, 5), (5, 0), (3000, 0)])
def test_no_points_or_no_queries(device, n, m):
    check(device, np.ones((n, 3), np.float32), np.ones((m, 3), np.float32), 1)


def test_a_radius_that_holds_everything_is_refused_unless_capped(device, rng):
    points = rng.random((1_000_000, 3), np.float32)
    index = vx.NeighborIndex(points, device=device)
    with pytest.raises(MemoryError, match="max_neighbors"):
        index.radius(points, 10)
    distances, indices, _ = index.radius(points[:20_000], 10, max_neighbors=4)
    assert_same((distances.reshape(-1, 4), indices.reshape(-1, 4)), index.knn(points[:20_000], 4))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ValueError, "radius is -1"),
        ((np.nan,), ValueError, "radius is nan"),
        (("1",), TypeError, "radius"),
        ((1, 0), ValueError, "max_neighbors is 0"),
        ((1, 1.5), TypeError, "max_neighbors"),
    ],
)
def test_bad_arguments(device, arguments, error, message):
    with pytest.raises(error, match=message):
        vx.NeighborIndex(np.eye(3), device=device).radius(np.eye(3), *arguments)
