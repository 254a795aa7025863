import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
import voxlens as vx
from clouds import LAYOUTS, make_cloud
from reference import assert_same


@pytest.mark.parametrize("shape", ["uniform", "lattice", "holed"])
@pytest.mark.parametrize(("k", "power"), [(1, 1), (3, 1), (3, 2), (4, 0), (8, 0.5), (33, 3.5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-12)])
def test_weights(device, rng, shape, k, power, dtype, tolerance):
    cloud, values = make_cloud(rng, shape, 360, 3, dtype), rng.random((300, 2)).astype(dtype)
    blended = vx.interpolate(cloud[:300], values, cloud[290:], k, power, device=device)
    assert blended.dtype == dtype
    expected = reference.interpolate(cloud[:300], values, cloud[290:], k, power)
    assert_allclose(blended, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("element", [(), (0,), (1,), (3,), (17,), (2, 5)])
@pytest.mark.parametrize("k", [1, 3])
def test_values_of_any_rank(device, rng, element, k):
    points, values, queries = rng.random((50, 2)), rng.random((50, *element)), rng.random((9, 2))
    blended = vx.interpolate(points, values, queries, k, device=device)
    assert_allclose(blended, reference.interpolate(points, values, queries, k), strict=True)


@pytest.mark.parametrize("of_points", ["f4", "f8"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8", "c8"])
def test_dtypes(device, rng, of_points, dtype):
    points, queries = rng.random((2, 50, 3)).astype(of_points)
    values = rng.integers(0, 100, 50).astype(dtype)
    blended = vx.interpolate(points, values, queries, device=device)
    assert blended.dtype == (dtype if values.dtype.kind in "fc" else np.float64)
    expected = reference.interpolate(points, values, queries)
    assert_allclose(blended, expected, rtol=1e-3 if dtype == "f2" else 1e-5)
    nearest = reference.knn(points, queries, 1)[1][:, 0]
    assert_same(vx.interpolate(points, values, queries, 1, device=device), values[nearest])


def test_a_large_k_over_many_queries(device, rng):
    points, values, queries = rng.random((40, 3)), rng.random(40), rng.random((9000, 3))
    blended = vx.interpolate(points, values, queries, 20, device=device)
    assert_allclose(blended, reference.interpolate(points, values, queries, 20))


def test_labels_are_not_rounded_through_floats(device):
    labels = np.array([2**62 + 1, -7])
    queries = [[0.1, 0], [0.9, 0], [np.nan, 0]]
    found = vx.interpolate([[0.0, 0], [1, 0]], labels, queries, 1, device=device)
    assert found.tolist() == [2**62 + 1, -7, 0]


def test_two_points_serve_three_neighbours(device):
    blended = vx.interpolate([[0.0, 0, 0], [4, 0, 0]], [10, 50], [[1.0, 0, 0]], device=device)
    assert_allclose(blended, [20])


def test_a_coincident_query_gets_exactly_that_value(device, rng):
    points = (1000 + rng.random((500, 3))).astype(np.float32)
    values = rng.normal(size=500).astype(np.float32)
    values[::2] = np.nan  # a neighbour without weight has no say
    assert_same(vx.interpolate(points, values, points, device=device), values)


def test_coincident_neighbours_share_the_weight(device):
    points = [[0.0, 0], [1e-9, 0], [0, 0]]
    assert vx.interpolate(points, [2, 1000, 4], [[0.0, 0]], device=device).tolist() == [3]


@pytest.mark.parametrize("k", [1, 3])
def test_no_neighbour_gives_nan(device, k):
    nothing = vx.interpolate(np.empty((0, 3)), np.empty((0, 2)), np.eye(3), k, device=device)
    assert_same(nothing, np.full((3, 2), np.nan))
    no_queries = vx.interpolate(np.eye(3), np.eye(3), np.empty((0, 3)), k, device=device)
    assert_same(no_queries, np.empty((0, 3)))


@pytest.mark.parametrize(("scale", "power"), [(1e-12, 1), (1e15, 2), (1e4, 10), (1e6, 8)])
def test_extreme_weights_in_float32(device, rng, scale, power):
    points, queries = (rng.random((2, 30, 3)) * scale).astype(np.float32)
    values = rng.random(30, np.float32)
    blended = vx.interpolate(points, values, queries, 3, power, device=device)
    assert_allclose(blended, reference.interpolate(points, values, queries, 3, power), atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, rng, layout):
    arrays = rng.random((3, 40, 3))
    awkward = [LAYOUTS[layout](array) for array in arrays]
    assert_same(vx.interpolate(*awkward, device=device), vx.interpolate(*arrays, device=device))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"values": [1, 2]}, ValueError, r"values.*\(2,\).*3 rows"),
        ({"values": 1.0}, ValueError, "values"),
        ({"values": ["a", "b", "c"]}, TypeError, "values"),
        ({"k": 0}, ValueError, "k is 0"),
        ({"power": -1}, ValueError, "power is -1"),
        ({"power": np.nan}, ValueError, "power is nan"),
    ],
)
def test_bad_arguments(device, change, error, message):
    arguments = {"points": np.eye(3), "values": [1, 2, 3], "queries": np.eye(3), **change}
    with pytest.raises(error, match=message):
        vx.interpolate(**arguments, device=device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("power", [2, 4, 12])
def test_the_unit_of_length_does_not_matter(device, dtype, power):
    for unit in 1, 1000:
        points, query = np.array([[0, 0], [0.01, 0]], dtype) * unit, np.array([[0.001, 0]], dtype)
        found = vx.interpolate(points, [0.0, 10], query * unit, power=power, device=device)
        np.testing.assert_allclose(found, 10 / (9**power + 1), rtol=1e-3)
