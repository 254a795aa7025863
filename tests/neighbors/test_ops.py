import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from clouds import LAYOUTS, SHAPES, make_cloud
from reference import assert_same
from voxlens import ops


def batches(rng, shape, count, n, dtype="f4"):
    return make_cloud(rng, shape, count * n, 3, dtype).reshape(count, n, 3)


def blend_arguments(rng, count=2, channels=5, length=7, n=20, dtype="f4"):
    """Small whole numbers, which add up exactly in any order."""
    return (
        rng.integers(-9, 9, (count, channels, length)).astype(dtype),
        rng.integers(0, max(length, 1), (count, n, 3)),
        rng.integers(-4, 4, (count, n, 3)).astype(dtype),
    )


@pytest.mark.parametrize("shape", ["uniform", "lattice", "crowded", "holed"])
@pytest.mark.parametrize(
    ("count", "n", "m"),
    [(1, 5, 0), (2, 5, 2), (70, 9, 33), (3, 130, 500), (2, 1030, 60), (2, 40, 2100)],
)
def test_three_nn(device, rng, shape, count, n, m):
    queries, points = batches(rng, shape, count, n), batches(rng, shape, count, m)
    assert_same(ops.three_nn(queries, points, device=device), reference.three_nn(queries, points))


def test_batches_do_not_see_each_other(device, rng):
    points = batches(rng, "uniform", 3, 400, "f8") * [[[1e-6]], [[1]], [[1e6]]]
    points[1] = np.nan
    queries = batches(rng, "uniform", 3, 100)
    assert_same(ops.three_nn(queries, points, device=device), reference.three_nn(queries, points))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("count", "n", "samples", "dtype"),
    [(1, 1, 3, "f4"), (3, 33, 40, "f4"), (2, 700, 90, "f8"), (1, 9000, 60, "f4")],
)
def test_furthest_point_sampling(device, rng, shape, count, n, samples, dtype):
    points = batches(rng, shape, count, n, dtype)
    chosen = ops.furthest_point_sampling(points, samples, device=device)
    assert_same(chosen, reference.furthest_point_sampling(points, samples))


def test_sampling_starts_from_a_non_finite_point_but_never_returns_to_one(device):
    points = [[[np.nan, 0, 0], [1, 0, 0], [np.inf, 0, 0], [5, 0, 0]]]
    assert ops.furthest_point_sampling(points, 4, device=device).tolist() == [[0, 1, 3, 1]]


@pytest.mark.parametrize("shape", ["uniform", "lattice", "duplicates", "holed"])
@pytest.mark.parametrize(("n", "nsample"), [(3, 8), (600, 1), (600, 32), (2100, 33), (2100, 300)])
def test_ball_query(device, rng, shape, n, nsample):
    points, centers = np.split(batches(rng, shape, 2, n + 90), [n], axis=1)
    for radius in (0, 0.25, 1, np.inf):  # on the lattice, many points lie on these spheres
        found = ops.ball_query(points, centers, radius, nsample, device=device)
        assert_same(found, reference.ball_query(points, centers, radius, nsample))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("count", "channels", "length", "n"),
    [(1, 1, 1, 1), (2, 3, 50, 9), (3, 8, 7, 300), (2, 9, 1, 2000), (2, 35, 40, 70)],
)
def test_three_interpolate_and_its_gradient(device, rng, dtype, count, channels, length, n):
    features, indices, weights = blend_arguments(rng, count, channels, length, n, dtype)
    blended = ops.three_interpolate(features, indices, weights, device=device)
    assert_same(blended, reference.three_interpolate(features, indices, weights))
    grad = rng.integers(-9, 9, blended.shape).astype(dtype)
    found = ops.three_interpolate_grad(grad, indices, weights, length, device=device)
    assert_same(found, reference.three_interpolate_grad(grad, indices, weights, length))


def test_the_gradient_with_repeated_indices_equals_finite_differences(device, rng):
    features, indices, _ = blend_arguments(rng, 2, 2, 3, 10, "f8")
    weights, grad = rng.random(indices.shape), rng.random((2, 2, 10))

    def loss(features):
        return (ops.three_interpolate(features, indices, weights, device=device) * grad).sum()

    steps = 1e-3 * np.eye(features.size).reshape(-1, *features.shape)
    slopes = [(loss(features + step) - loss(features - step)) / 2e-3 for step in steps]
    found = ops.three_interpolate_grad(grad, indices, weights, 3, device=device)
    assert_allclose(found.ravel(), slopes, rtol=1e-8)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_indices_of_any_integer_dtype(device, rng, dtype):
    features, indices, weights = blend_arguments(rng, n=7)
    for blend, extra in (("three_interpolate", ()), ("three_interpolate_grad", (7,))):
        found = getattr(ops, blend)(features, indices.astype(dtype), weights, *extra, device=device)
        assert_same(found, getattr(reference, blend)(features, indices, weights, *extra))


@pytest.mark.parametrize(("given", "result"), [("f2", "f2"), ("f4", "f4"), ("i4", "f8")])
def test_the_features_decide_the_dtype(device, rng, given, result):
    features, indices, weights = blend_arguments(rng, n=7, dtype="f8")
    for blend, extra in (("three_interpolate", ()), ("three_interpolate_grad", (7,))):
        found = getattr(ops, blend)(features.astype(given), indices, weights, *extra, device=device)
        expected = getattr(reference, blend)(features, indices, weights, *extra)
        assert_same(found, expected.astype(result))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, rng, layout):
    points, blend = batches(rng, "uniform", 2, 40), blend_arguments(rng, n=7)
    for name, arrays, extra in [
        ("three_nn", (points, points + 0.1), ()),
        ("ball_query", (points, points + 0.1), (0.5, 4)),
        ("furthest_point_sampling", (points,), (9,)),
        ("three_interpolate", blend, ()),
        ("three_interpolate_grad", blend, (7,)),
    ]:
        found = getattr(ops, name)(*map(LAYOUTS[layout], arrays), *extra, device=device)
        assert_same(found, getattr(reference, name)(*arrays, *extra))


@pytest.mark.parametrize(("count", "channels", "n"), [(0, 2, 4), (2, 0, 4), (2, 2, 0)])
def test_empty(device, rng, count, channels, n):
    points, queries = batches(rng, "uniform", count, 50), batches(rng, "uniform", count, n)
    distances, indices = ops.three_nn(queries, points, device=device)
    assert distances.shape == indices.shape == (count, n, 3)
    assert ops.ball_query(points, queries, 1, 6, device=device).shape == (count, n, 6)
    assert ops.furthest_point_sampling(points, n, device=device).shape == (count, n)
    features = np.ones((count, channels, 50), np.float32)
    blended = ops.three_interpolate(features, indices, distances, device=device)
    assert blended.shape == (count, channels, n)
    grad = ops.three_interpolate_grad(blended, indices, distances, 50, device=device)
    assert_same(grad, np.zeros_like(features))


@pytest.mark.parametrize("bad", [7, -1, 2**32 + 1])
def test_an_index_out_of_range_is_named(device, rng, bad):
    features, indices, weights = blend_arguments(rng, n=7)
    indices[1, 4, 2] = bad
    with pytest.raises(IndexError, match=rf"indices\[1, 4, 2\] is {bad}.* 7 "):
        ops.three_interpolate(features, indices, weights, device=device)
    with pytest.raises(IndexError, match=rf"indices\[1, 4, 2\] is {bad}.* 7 "):
        ops.three_interpolate_grad(features, indices, weights, 7, device=device)


POINTS, INDICES = np.zeros((2, 5, 3)), np.zeros((2, 5, 3), int)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("three_nn", (POINTS[0], POINTS), ValueError, r"queries.*\(B, n, 3\)"),
        ("three_nn", (POINTS, POINTS[:1]), ValueError, "points has 1 batches.*queries has 2"),
        ("ball_query", (POINTS, POINTS, -1, 4), ValueError, "radius is -1"),
        ("ball_query", (POINTS, POINTS, 1, 0), ValueError, "nsample is 0"),
        ("furthest_point_sampling", (POINTS, -1), ValueError, "sample_size is -1"),
        ("furthest_point_sampling", (POINTS[:, :0], 1), ValueError, "points"),
        ("three_interpolate", (POINTS[0], INDICES, POINTS), ValueError, "features"),
        ("three_interpolate", (POINTS, POINTS, POINTS), TypeError, "indices"),
        ("three_interpolate", (POINTS, INDICES[:1], POINTS[:1]), ValueError, "indices"),
        ("three_interpolate", (POINTS, INDICES, POINTS[:, :4]), ValueError, "weights"),
        ("three_interpolate", (POINTS, INDICES, POINTS + 1j), TypeError, "weights"),
        ("three_interpolate_grad", (POINTS, INDICES, POINTS, 3), ValueError, "indices.*grad"),
        ("three_interpolate_grad", (POINTS, INDICES, POINTS, -1), ValueError, "M is -1"),
    ],
)
def test_bad_arguments(device, name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*arguments, device=device)
