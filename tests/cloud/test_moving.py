"""`transformed` and `to_crs`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def pyproj():
    return pytest.importorskip("pyproj")


def rigid(rng):
    matrix, turn = np.eye(4), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    matrix[:3, :3], matrix[:3, 3] = turn * np.sign(np.linalg.det(turn)), rng.normal(size=3)
    return matrix


def slope(rng, corner=(0, 0, 0), crs=None):
    """A plane, with its normals."""
    x, y = rng.random((2, 60)) * 20
    normals = np.tile(np.array([-0.5, 0.25, 1]) / np.sqrt(1.3125), (60, 1))
    points = np.c_[x, y, x / 2 - y / 4] + corner
    return vx.PointCloud(points, {"normals": normals, "label": np.arange(60)}, crs)


def assert_across_the_surface(cloud, tolerance=1e-9):
    assert_allclose(np.linalg.norm(cloud["normals"], axis=1), 1)
    assert np.abs(np.cross(cloud["normals"], vx.normals(cloud))).max() < tolerance


def test_transformed_is_a_copy_whose_normals_and_covariances_have_turned(rng):
    cloud, matrix = slope(rng, crs='LOCAL_CS["site"]'), rigid(rng)
    cloud["covariances"], cloud.metadata["lines"] = np.tile(np.diag([1.0, 2, 3]), (60, 1, 1)), [1]
    before, turn = cloud.points.copy(), matrix[:3, :3]
    moved = cloud.transformed(matrix)
    assert_allclose(moved.points, before @ turn.T + matrix[:3, 3])
    assert_allclose(moved["normals"], cloud["normals"] @ turn.T)
    assert_allclose(moved["covariances"][0], turn @ np.diag([1, 2, 3]) @ turn.T)
    assert (moved.crs, moved.metadata) == (cloud.crs, cloud.metadata)
    moved["label"][:] = 0
    moved.metadata["lines"].clear()
    assert cloud["label"].any() and cloud.metadata["lines"]
    assert_array_equal(cloud.points, before)


def test_normals_stay_across_a_stretched_surface_and_on_their_side_of_a_mirrored_one(rng):
    assert_across_the_surface(slope(rng).transformed(rigid(rng) @ np.diag([1, 3, 0.2, 1])))
    cloud = slope(rng)
    assert_allclose(
        cloud.transformed(np.diag([1, 1, -1, 1]))["normals"], cloud["normals"] * [1, 1, -1]
    )


def test_float32_stays_unless_it_would_lose_its_detail(rng):
    cloud, matrix = vx.PointCloud(np.float32([[0.01, 0.02, 9], [np.nan, 0, 0]])), np.eye(4)
    assert cloud.transformed(rigid(rng)).points.dtype == np.float32
    matrix[:3, 3] = 500_000, 4_900_000, 0
    assert_allclose(cloud.transformed(matrix).points[0] - matrix[:3, 3], [0.01, 0.02, 9], 1e-6)


def test_a_scan_that_shrinks_keeps_its_detail_in_las(scan_path, tmp_path):
    scan = vx.read(scan_path("extrabytes.las"))
    vx.write(tmp_path / "small.las", scan.transformed(np.diag([1e-3, 1e-3, 1e-3, 1])))
    assert_allclose(vx.read(tmp_path / "small.las").points * 1000, scan.points, rtol=0, atol=0.006)


def test_a_registration_lays_its_source_on_its_target(rng):
    target = vx.PointCloud(rng.random((500, 3)))
    source = vx.PointCloud(target.points - [0.02, 0.01, 0.03])
    found = vx.register(source, target, max_distance=0.2)
    assert_allclose(source.transformed(found.transform).points, target.points, atol=1e-4)


def test_flat_and_empty_clouds_move_too(rng):
    shift = np.eye(4)
    shift[:2, 3] = 1, 2
    assert vx.PointCloud([[1, 1]]).transformed(shift).points.tolist() == [[2, 3]]
    assert slope(rng)[[]].transformed(rigid(rng))["normals"].shape == (0, 3)


def test_a_matrix_that_cannot_be_meant_is_refused(rng, pyproj):
    matrix = rigid(rng)
    for cloud, given, words in [
        (slope(rng), matrix.T, "last row"),
        (slope(rng), matrix[:3, :3], r"matrix.*\(4, 4\)"),
        (slope(rng), matrix * np.nan, "matrix"),
        (vx.PointCloud([[1, 1]]), matrix, "out of their plane"),
        (slope(rng, crs="EPSG:26910+6360"), matrix, "z in US ft.*to_crs"),
        (slope(rng, crs="EPSG:4326"), matrix, "geographic.*to_crs"),
    ]:
        with pytest.raises(ValueError, match=words):
            cloud.transformed(given)


def test_x_is_the_longitude_whatever_the_systems_own_order(pyproj):
    """Lambert-93 puts 3 degrees east, 46.5 north at (700 km, 6,600 km) by definition."""
    cloud = vx.PointCloud(np.float32([[3, 46.5, 120], [np.nan, 0, 0]]), {"a": [1, 2]}, "EPSG:4171")
    moved = cloud.to_crs(2154)
    assert_allclose(moved.points, [[700_000, 6_600_000, 120], [np.nan] * 3], rtol=0, atol=1e-6)
    assert pyproj.CRS(moved.crs).to_epsg() == 2154 and moved["a"].tolist() == [1, 2]
    assert_allclose(moved.to_crs(cloud.crs).points[0], cloud.points[0])


@pytest.mark.parametrize(
    ("longitudes", "latitude", "code"),
    [([9], 45, 32632), ([-70.6], -33.4, 32719), ([179.99, 179.98, -179.99], -17, 32760)],
)
def test_utm_is_the_zone_of_the_middle(pyproj, longitudes, latitude, code):
    cloud = vx.PointCloud([[each, latitude] for each in longitudes], crs="EPSG:4326").to_crs("UTM")
    assert pyproj.CRS(cloud.crs).to_epsg() == code
    assert cloud.points.shape[1] == 2 and np.ptp(cloud["x"]) < 4000


@pytest.mark.parametrize(
    ("name", "foot"),
    [("autzen_trim.laz", 0.3048), ("bmx_2010.las", 1200 / 3937), ("topography.laz", 1)],
)
def test_a_scan_keeps_its_shape_in_metres(scan_path, name, foot):
    scan = vx.read(scan_path(name))[:500]
    moved = scan.to_crs("utm")
    assert_allclose(moved["z"], scan["z"] * foot)
    in_metres = scan.points * [*[foot if name.startswith("autzen") else 1] * 2, foot]
    apart = (np.linalg.norm(each - each[0], axis=1) for each in (moved.points, in_metres))
    assert_allclose(*apart, rtol=2e-3)


def test_a_depth_becomes_a_height(pyproj):
    cloud = vx.PointCloud([[5e5, 49e5, 30]], crs="EPSG:32610+5715")
    assert cloud.to_crs("EPSG:32610")["z"] == -30
    assert cloud.to_crs("EPSG:32610+5714")["z"] == -30


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4978", "EPSG:3857"])
def test_normals_turn_with_the_axes(rng, pyproj, crs):
    cloud = slope(rng, (8e5, 6e6, 50), "EPSG:32632")
    assert_across_the_surface(cloud.to_crs(crs), 1e-4)
    assert_allclose(cloud.to_crs(crs).to_crs(cloud.crs).points, cloud.points, rtol=0, atol=1e-6)
    assert_across_the_surface(cloud.to_crs("EPSG:4326").to_crs(crs), 1e-4)


@pytest.mark.parametrize(
    ("point", "source", "target", "words"),
    [
        ([0, 0, 0], None, "utm", "has no CRS.*cloud.crs ="),
        ([0, 0, 0], "Local site grid", 4326, "is no CRS"),
        ([0, 0, 0], "EPSG:4326", "Lambert?", "crs is 'Lambert"),
        ([0, 0, 0], "EPSG:4326", "EPSG:5703", "no x and y"),
        ([45, 120, 0], "EPSG:4326", "EPSG:32632", "Is the cloud's crs right"),
        ([515_000, 4_918_000, 2300], "EPSG:4978", "utm", "km under the ground"),
        ([0, 89, 0], "EPSG:4326", "utm", "where UTM ends"),
        ([np.nan, 0, 0], "EPSG:4326", "utm", "no finite point"),
        ([0, 0, 0], "+proj=longlat +ellps=bessel", "EPSG:32631", "knows no way"),
    ],
)
def test_what_cannot_be_reprojected_is_refused(pyproj, point, source, target, words):
    with pytest.raises(ValueError, match=words):
        vx.PointCloud([point], crs=source).to_crs(target)
