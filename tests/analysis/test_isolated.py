"""Isolated points against their definition and on real scans, and which points take part."""

import numpy as np
import pytest

import reference
import voxlens as vx
from caching import cached_by_value
from landscapes import village, with_birds_and_echoes, wkt
from reference import assert_same
from voxlens.cloud import is_usable


@cached_by_value
def plain_isolated(points, radius, count):
    finite = np.isfinite(points).all(axis=1)
    points, flags = points[finite], ~finite
    across = np.sqrt(reference.squared_distances(points[:, :2], points[:, :2]))
    neighbor = np.argsort(across, axis=1, stable=True)[:, count]
    spacing = across[np.arange(len(points)), neighbor]
    grown = radius + 3 * np.minimum(spacing, 10 * spacing[neighbor])
    near = reference.squared_distances(points, points) <= grown[:, None] ** 2
    np.fill_diagonal(near, False)
    z = points[:, 2]
    low, high = near & (z <= z[:, None] + radius), near & (z >= z[:, None] - 2.5 * radius)
    level = np.minimum(low.sum(axis=1), high.sum(axis=1))
    flags[finite] = (near.sum(axis=1) < count) | (level < min(count, 2))
    return flags


def lattice(side, spacing, west=0.0):
    x, y = np.mgrid[0:side:spacing, 0:side:spacing].reshape(2, -1)
    return np.column_stack([x + west, y, np.zeros(len(x))])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("radius", "count"), [(1, 5), (0.25, 1), (2, 40)])
def test_against_the_definition(device, rng, dtype, radius, count):
    points = np.column_stack([rng.random((1200, 2)) ** 2 * 60, rng.standard_cauchy(1200) / 2])
    points[:3, 0], points[3, 2], points[4, 0] = (900, 901, -1e4), np.nan, np.inf
    points = points.astype(dtype)
    expected = plain_isolated(points, radius, count)
    assert 10 < expected.sum() < 600 and expected[:5].all()
    assert_same(vx.isolated(points, radius=radius, count=count, device=device), expected)


@pytest.mark.parametrize(
    ("name", "birds_found", "echoes_found"),
    [
        ("topography.laz", 0.9, 1),  # a bird may be level with a tree a little further off
        ("chablais.laz", 1, 1),
        ("autzen_trim.laz", 1, 1),
        ("nebraska_1_4.las", 1, 1),
        ("bmx_2010.las", 1, 1),
        ("mvk_thin.las", 0.5, 0.8),  # with points 15 m apart, a bird is much like a tree
    ],
)
def test_a_real_scan_is_kept_and_what_is_planted_is_found(
    scan_path, rng, name, birds_found, echoes_found
):
    cloud = vx.read(scan_path(name))
    cloud = cloud[is_usable(cloud)]
    planted, birds = with_birds_and_echoes(cloud, rng, 20)
    real, found = np.split(vx.isolated(planted), [len(cloud)])
    assert real.mean() < 0.0005
    assert found[birds].mean() >= birds_found and found[~birds].mean() >= echoes_found


def test_a_sparse_tile_beside_a_dense_one_and_a_wire_are_kept(device):
    wire = np.linspace((0, 10, 25), (40, 10, 25), 41)
    points = np.vstack([lattice(20, 0.25), lattice(20, 1, west=20), lattice(80, 8, west=40), wire])
    assert not vx.isolated(points, device=device).any()


def test_strays_beside_the_scan_are_found(device, rng):
    strays = [[0, 0, 0], [0, 1, 0], [1, 1, 0], [500_020, 4_900_200, 205], [1e300, 0, 0]]
    found = vx.isolated(np.vstack([village(rng, 40).points, strays]), device=device)
    assert found[-5:].all() and not found[:-5].any()


@pytest.mark.parametrize("job", [vx.isolated, vx.outliers])
def test_withheld_points_and_noise_are_marked_and_change_nothing(device, rng, job):
    cloud = village(rng, 40)
    cloud.points[:10, 2] += 30
    cloud["classification"], cloud["withheld"] = np.zeros((2, len(cloud)), np.uint8)
    others = cloud[[*range(10)] * 6 + [*range(10, 500)]]  # company for the birds, and copies
    others.points[-1, 2] += 900
    others["classification"][:20], others["classification"][20:40] = 7, 18
    others["withheld"][40:] = 1
    alone, among_others = (
        job(each, device=device) for each in (cloud, vx.concatenate([cloud, others]))
    )
    assert alone[:10].all() and among_others[len(cloud) :].all()
    assert_same(among_others[: len(cloud)], alone)


def test_the_default_radius_is_in_metres_and_depths_point_down(device):
    pytest.importorskip("pyproj")
    points = np.vstack([lattice(200, 10), [[55, 55, 8], [145, 145, -8]]])

    def found(points, crs):
        mask = vx.isolated(vx.PointCloud(points, crs=crs and wkt(crs)), device=device)
        return np.flatnonzero(mask).tolist()

    assert found(points, None) == found(points / 0.3048, 2992) == [401]
    assert found(points, 2992) == []
    assert found(points, "EPSG:25832+5715") == [400]


def test_few_points_and_two_dimensions(device):
    assert vx.isolated(np.empty((0, 3)), device=device).shape == (0,)
    assert vx.isolated(np.eye(3), device=device).all()
    assert not vx.isolated(np.eye(3), count=2, device=device).any()
    places = np.vstack([lattice(9, 1)[:, :2], [[500, 0]]])
    assert np.flatnonzero(vx.isolated(places, device=device)).tolist() == [81]


def test_bad_arguments(rng):
    pytest.importorskip("pyproj")
    degrees = rng.random((99, 3)) * (0.01, 0.01, 50) + (8, 47, 400)
    for cloud, options, message in [
        (degrees, {}, "seem to be degrees"),
        (vx.PointCloud(degrees, crs=wkt(4326)), {"radius": 1}, "is geographic"),
        (np.eye(3), {"radius": 0}, "radius is 0"),
        (np.eye(3), {"count": 0}, "count is 0"),
        (np.eye(3), {"count": 256}, "count is 256"),
    ]:
        with pytest.raises(ValueError, match=message):
            vx.isolated(cloud, **options)
