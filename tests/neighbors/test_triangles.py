import itertools
from fractions import Fraction

import numpy as np
import pytest

import voxlens as vx
from caching import cached_by_value

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def exact(points):
    return [tuple(map(Fraction, point)) for point in np.asarray(points).tolist()]


def area(a, b, c):
    return (a[0] - c[0]) * (b[1] - c[1]) - (a[1] - c[1]) * (b[0] - c[0])


def is_in_circle(a, b, c, p):
    turns = (a, b, c), (b, c, a), (c, a, b)
    return sum(((u[0] - p[0]) ** 2 + (u[1] - p[1]) ** 2) * area(v, w, p) for u, v, w in turns) > 0


def is_surrounded(query, points):
    """By the definition: some triangle with an area holds it."""
    if len(points) < 3 or not any(area(points[0], a, b) for a, b in itertools.pairwise(points)):
        return False
    others = [p for p in points if p != query]
    return query in points or not any(
        all(
            area(query, a, b) > 0 or (area(query, a, b) == 0 and not is_between(query, a, b))
            for b in others
        )
        for a in others
    )


def is_between(query, a, b):
    return sum((a[i] - query[i]) * (b[i] - query[i]) for i in (0, 1)) < 0


def assert_delaunay(points, queries, device, radius=np.inf):
    """In exact arithmetic. Returns which queries have a triangle."""
    weights, indices = vx.triangles(points, queries, radius=radius, device=device)
    assert (weights.dtype, indices.dtype) == (points.dtype, np.int32)
    assert_exactly_delaunay(points, queries, radius, weights, indices)
    return indices[:, 0] >= 0


@cached_by_value
def assert_exactly_delaunay(points, queries, radius, weights, indices):
    known = exact(points)
    for query, at, corners, shares in zip(exact(queries), queries, indices, weights, strict=True):
        is_near = np.sqrt(((points - at) ** 2).sum(axis=1)) <= radius
        near = sorted(set(itertools.compress(known, is_near)))
        if corners[0] < 0:
            assert (corners == -1).all() and np.isnan(shares).all()
            assert not is_surrounded(query, near)
            continue
        a, b, c = (known[corner] for corner in corners)
        areas = [area(b, c, query), area(c, a, query), area(a, b, query)]
        assert is_near[corners].all() and min(areas) >= 0 and sum(areas) > 0 and a < min(b, c)
        assert not any(is_in_circle(a, b, c, p) for p in near)
        assert corners.tolist() == [known.index(p) for p in (a, b, c)]
        expected = [float(part / sum(areas)) for part in areas]
        np.testing.assert_allclose(shares, expected, atol=5e-5 if shares.itemsize == 4 else 1e-10)


def lattice(side, step=1.0):
    return np.indices((side, side)).reshape(2, -1).T * step


def awkward(name, rng):
    """Points, and queries among them, on them and between them."""
    turns = np.arange(24) * np.pi / 12
    points = {
        "scattered": rng.uniform(0, 6, (50, 2)),
        "lattice": lattice(7),
        "decimal lattice on a map": lattice(7, 1.1) + np.array([974_326, 6_581_619]),
        "turned lattice": lattice(7) @ [[0.8, 0.6], [-0.6, 0.8]],
        "copies": rng.integers(0, 4, (200, 2)),
        "circle": np.column_stack([np.cos(turns), np.sin(turns)]),
        "two lines": np.column_stack([np.arange(50) // 2 / 4, np.arange(50) % 2 * 3]),
        "a line and a point": np.vstack([np.arange(40)[:, None] * [1, 2], [30, 3]]),
        "tiny": lattice(5, 2.0**-70),
        "huge": rng.uniform(0, 1e15, (30, 2)),
    }[name].astype(float)
    first, second = rng.permutation(points)[:20], rng.permutation(points)[:20]
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    around = low + extent * rng.uniform(-0.1, 1.1, (20, 2))
    return points, np.vstack([first[:10], (first + second) / 2, around, [low, low + extent / 2]])


AWKWARD = pytest.mark.parametrize(
    "name",
    [
        *("scattered", "lattice", "decimal lattice on a map", "turned lattice", "copies"),
        *("circle", "two lines", "a line and a point", "tiny", "huge"),
    ],
)


@DTYPES
@AWKWARD
def test_the_triangle_holds_the_query_and_its_circle_is_empty(rng, device, dtype, name):
    points, queries = (each.astype(dtype) for each in awkward(name, rng))
    assert assert_delaunay(points, queries, device).mean() > 0.5


@DTYPES
@pytest.mark.parametrize("name", ["scattered", "lattice", "copies"])
def test_only_the_points_within_the_radius_are_triangulated(rng, device, dtype, name):
    points, queries = (each.astype(dtype) for each in awkward(name, rng))
    assert 0.2 < assert_delaunay(points, queries, device, radius=1).mean() < 1


@DTYPES
@AWKWARD
def test_neither_the_order_of_the_rows_nor_the_device_matters(rng, device, dtype, name):
    points, queries = (each.astype(dtype) for each in awkward(name, rng))
    weights, indices = vx.triangles(points, queries, device="host")
    shuffled, order = rng.permutation(points), rng.permutation(len(queries))
    again, corners = vx.triangles(shuffled, queries[order], device=device)
    np.testing.assert_array_equal(again, weights[order])
    found = corners >= 0
    np.testing.assert_array_equal(shuffled[corners[found]], points[indices[order][found]])


def test_the_triangles_of_a_lattice_do_not_overlap(rng, device):
    points, queries = lattice(40), rng.uniform(0, 39, (30_000, 2))
    corners = np.unique(vx.triangles(points, queries, device=device)[1], axis=0)
    squares = np.unique(points[corners].min(axis=1), axis=0, return_counts=True)[1]
    assert (len(squares), squares.max()) == (39**2, 2)


@DTYPES
@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (1, 1), (0.3, -0.7), (0, 0)])
def test_points_on_a_line_or_in_one_place_have_no_triangle(device, dtype, direction):
    points = (np.linspace(0, 900, 50_000)[:, None] * direction + [3, 5]).astype(dtype)
    weights, indices = vx.triangles(points, points, device=device)
    assert np.isnan(weights).all() and (indices == -1).all()


def test_many_copies_of_the_corners_take_no_longer(rng, device):
    points = np.tile([[0.0, 0], [1, 0], [0, 1]], (100_000, 1))
    indices = vx.triangles(points, rng.uniform(0, 0.5, (20_000, 2)), device=device)[1]
    assert (indices == [0, 1, 2]).all()


@pytest.mark.parametrize("stray", [1e9, -1e100, 1e300])
def test_a_stray_point_changes_no_inner_triangle(rng, device, stray):
    for points in (rng.uniform(0, 20, (900, 2)), lattice(21)):
        queries = rng.uniform(5, 15, (500, 2))
        with_stray = vx.triangles([*points, [stray, stray]], queries, device=device)
        np.testing.assert_array_equal(with_stray, vx.triangles(points, queries, device=device))


def test_few_points_and_those_that_are_not_finite(device):
    corners = [[0, 0], [np.nan, 1], [2, 0], [0, 2], [np.inf, np.inf]]
    weights, indices = vx.triangles(corners, [[0.5, 1], [np.nan, 0], [2, 2]], device=device)
    assert indices.tolist() == [[0, 2, 3], [-1] * 3, [-1] * 3]
    assert weights[0].tolist() == [0.25, 0.25, 0.5]
    for count in range(4):
        assert vx.triangles(corners[:count], [[0, 0]], device=device)[1].tolist() == [[-1] * 3]
    assert vx.triangles(corners, np.empty((0, 2)), device=device)[0].shape == (0, 3)


def test_each_cloud_of_a_batch_has_its_own_triangles(rng, device):
    points = np.vstack([rng.random((300, 2)), lattice(9, 0.125), np.zeros((5, 2))])
    queries, splits, query_splits = (
        rng.random((90, 2)),
        [0, 300, 300, 381, 386],
        [0, 30, 35, 80, 90],
    )
    found = vx.triangles(points, queries, splits=splits, query_splits=query_splits, device=device)
    for rows, asked in zip(*map(itertools.pairwise, (splits, query_splits)), strict=True):
        weights, indices = vx.triangles(points[slice(*rows)], queries[slice(*asked)])
        np.testing.assert_array_equal(found[0][slice(*asked)], weights)
        np.testing.assert_array_equal(found[1][slice(*asked)], indices + rows[0] * (indices >= 0))


def test_a_point_is_a_corner_of_its_own_triangle(rng, device):
    points = rng.random((2000, 2))
    weights, indices = vx.triangles(points, points, device=device)
    np.testing.assert_array_equal(indices[weights == 1], np.arange(2000))
    assert weights.sum() == 2000


@cached_by_value
def ground_places_and_scipys_heights(path):
    interpolate = pytest.importorskip("scipy.interpolate")
    cloud = vx.read(path)
    ground, places = cloud.points[cloud["classification"] == 2], cloud.points[::5, :2]
    ground = ground[np.unique(ground[:, :2], axis=0, return_index=True)[1]]
    centre = ground[:, :2].mean(axis=0)  # without which Qhull merges near points
    expected = interpolate.LinearNDInterpolator(ground[:, :2] - centre, ground[:, 2])(
        places - centre
    )
    return ground, places, expected


@pytest.mark.parametrize("name", ["topography.laz", "chablais.laz", "autzen_trim.laz"])
def test_linear_interpolation_is_scipys_on_real_scans(scan_path, device, name):
    ground, places, expected = ground_places_and_scipys_heights(scan_path(name))
    found = vx.interpolate(ground[:, :2], ground[:, 2], places, method="linear", device=device)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    # Where four points share a circle, either diagonal is right.
    assert (abs(found - expected) > 1e-6).mean() < 2e-4


def test_linear_interpolation_is_exact_on_a_plane_for_any_values(rng, device):
    points, queries = lattice(9).astype(np.float32), rng.uniform(-1, 9, (300, 2)).astype(np.float32)
    slopes = np.array([[2, -1], [3, 5]])
    inside = ((queries >= 0) & (queries <= 8)).all(axis=1, keepdims=True)
    expected = np.where(inside, queries @ slopes, np.nan)
    for dtype, result in (("f4", "f4"), ("i2", "f8"), ("c8", "c8")):
        values = (points @ slopes).astype(dtype)
        found = vx.interpolate(points, values, queries, method="linear", device=device)
        assert found.dtype == result
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_bad_arguments_are_named():
    flat, deep = np.zeros((3, 2)), np.zeros((3, 3))
    with pytest.raises(ValueError, match=r"points has shape \(3, 3\).*points\[:, :2\]"):
        vx.triangles(deep, deep)
    with pytest.raises(ValueError, match="queries has shape"):
        vx.triangles(flat, deep)
    with pytest.raises(ValueError, match="radius is -1"):
        vx.triangles(flat, flat, radius=-1)
    with pytest.raises(ValueError, match="method is 'cubic'"):
        vx.interpolate(flat, [1, 2, 3], flat, method="cubic")
    with pytest.raises(ValueError, match="takes neither"):
        vx.interpolate(flat, [1, 2, 3], flat, k=5, method="linear")
