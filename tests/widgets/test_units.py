"""Where z has another unit than x, or x is in degrees, a widget gives what the functions give."""

import re

import numpy as np
import pytest

import voxlens as vx
from widget_user import canvas, click_download, control, downloaded, drawn_places, words

FOOT = 1200 / 3937  # the US survey foot, in metres


@pytest.fixture
def track(scan_path):
    """x and y are in metres, and z is in feet."""
    return vx.read(scan_path("bmx_2010.las"))


def test_voxels_are_cubes_and_distances_are_in_the_unit_of_x(track):
    dashboard, grid = vx.explore(track, 2), vx.voxelize(track, 2)
    np.testing.assert_array_equal(dashboard.grid.keys, grid.keys)
    assert control(dashboard, "Voxel size").description == "Voxel size (m)"
    assert not words(dashboard, "warnings")

    dashboard.neighbors.query, z = 500, track.points[:, 2]
    distances, indices = vx.knn(vx.PointCloud(grid.centroids, crs=track.crs), track[500], 3)
    np.testing.assert_array_equal(dashboard.neighbors.indices, indices[0])
    np.testing.assert_allclose(dashboard.neighbors.distances, distances[0])
    assert dashboard.neighbors.value == pytest.approx(grid.interpolate(grid.pool(z))[500])
    assert f"{distances[0, 0]:.3g} m away. Its own is {z[500]:.3f}" in words(dashboard.neighbors)
    assert re.search(r"RMS error in z \((US )?ft\)", words(dashboard, "tiles"))
    for size, voxels, error in dashboard.sizes.trials:
        grid = vx.voxelize(track, size)
        expected = np.mean((grid.interpolate(grid.pool(z)) - z) ** 2) ** 0.5
        assert (voxels, error) == pytest.approx((len(grid), expected))


def test_the_view_has_the_true_shape(track):
    dashboard = vx.explore(track, 2)
    drawn, true = np.ptp(drawn_places(dashboard), axis=0), np.ptp(track.points, axis=0)
    np.testing.assert_allclose(drawn / drawn[0], true * (1, 1, FOOT) / true[0], 1e-4)
    edges = np.array(canvas(dashboard).marks["lines"][:12])
    np.testing.assert_allclose(
        np.abs(edges[:, 1] - edges[:, 0]).sum(1), 2 * drawn[0] / true[0], 1e-4
    )


def test_every_result_is_the_functions_and_downloads_as_stored(track, tmp_path):
    dashboard, features = vx.explore(track, 2), vx.features(track)
    dashboard.analysis.cluster_radius = 1.2
    del features["eigenvalues"]
    for name, expected in {
        **features,
        "outliers": vx.outliers(track),
        "clusters": vx.cluster(track, 1.2, 5),
        "ground": vx.ground(track),
        "height above ground": vx.height_above_ground(track),
    }.items():
        dashboard.color_by = name
        np.testing.assert_array_equal(dashboard.analysis.values, expected)
    dashboard.color_by, dashboard.neighbors.query = "outliers", 500
    mean = vx.knn(track, track[500], 9)[0][0, 1:].mean()
    shown = re.search(r"8 points is ([\d.]+) m,", words(dashboard.analysis))[1]
    assert float(shown) == pytest.approx(mean, abs=6e-4)
    for what, expected in (("all points", track), ("voxels", vx.voxel_downsample(track, 2))):
        saved = downloaded(dashboard, what, "npz", tmp_path)
        np.testing.assert_array_equal(saved.points, expected.points)
        assert saved.crs == track.crs


@pytest.mark.parametrize(("up", "height", "unit"), [("z", 3 / 0.3048, "ft"), ("y", 3, "m")])
def test_a_height_has_the_unit_that_the_page_names(rng, up, height, unit):
    field = np.vstack([[15, 15, 3], rng.uniform(0, 30, (2000, 3)) * (1, 1, 0)])
    points = field[:, [0, 1, 2] if up == "z" else [0, 2, 1]] / (1, 1, 0.3048)
    dashboard = vx.explore(vx.PointCloud(points, crs="EPSG:32612+8228"), 1)
    dashboard.up, dashboard.color_by, dashboard.neighbors.query = up, "height above ground", 0
    assert dashboard.analysis.values[0] == pytest.approx(height)
    assert f"is {height:.3g} {unit} above the ground" in words(dashboard.analysis)
    assert control(dashboard, "Off level by").description.endswith(f"({unit})")
    foot, axis = canvas(dashboard).marks["lines"][0][1], "xyz".index(up)
    assert foot[axis] == pytest.approx(drawn_places(dashboard)[1, axis], abs=1e-6)


@pytest.mark.parametrize("bare", [None, "points", "queries"])
def test_the_neighbour_inspector_searches_as_knn_does(track, bare):
    given = {"points": track, "queries": track[::7]}
    given = {name: cloud.points if name == bare else cloud for name, cloud in given.items()}
    distances, indices = vx.knn(**given, k=4)
    inspector = vx.widgets.NeighborInspector(**given, compare=indices)
    inspector.query = 30
    assert inspector.mismatches == []
    np.testing.assert_allclose(inspector.distances, distances[30])
    assert " m away" in inspector.summary
    assert "z has another unit than x, and is converted to m" in inspector.summary
    unconverted = vx.knn(track.points, track.points[::7], 4)[1]
    assert vx.widgets.NeighborInspector(**given, compare=unconverted).mismatches


def test_the_neighbour_inspector_refuses_what_knn_does(track):
    degrees = track.to_crs("EPSG:4326")
    for points, queries in ((degrees, degrees.points), (degrees.points, degrees)):
        with pytest.raises(ValueError, match=r"degrees.*to_crs"):
            vx.widgets.NeighborInspector(points, queries)
    with pytest.raises(ValueError, match="into one with to_crs"):
        vx.widgets.NeighborInspector(track, track.to_crs("utm"))


def test_a_cloud_in_degrees_is_projected_and_the_page_says_so(scan_path, cloud, tmp_path):
    degrees = vx.read(scan_path("topography.laz"))[::10].to_crs("EPSG:4326")
    stored, utm = degrees.points.copy(), degrees.to_crs("utm")
    dashboard = vx.explore(degrees, 5)
    np.testing.assert_array_equal(dashboard.grid.keys, vx.voxelize(utm, 5).keys)
    assert control(dashboard, "Voxel size").description == "Voxel size (m)"
    dashboard.color_by, dashboard.voxel_size = "ground", 10
    np.testing.assert_array_equal(dashboard.analysis.values, vx.ground(utm))
    for what, expected in (("all points", utm), ("voxels", vx.voxel_downsample(utm, 10))):
        saved = downloaded(dashboard, what, "laz", tmp_path)
        np.testing.assert_allclose(saved.points, expected.points, rtol=0, atol=1e-3)
        assert "UTM zone" in saved.crs
    assert click_download(dashboard, tmp_path)[0].name == "point cloud-utm-10.laz"
    np.testing.assert_array_equal(degrees.points, stored)

    degrees.points[:, 2] = 0
    dashboard.refresh()
    assert not dashboard.grid.keys[:, 2].any()
    for said in (words(dashboard, "warnings"), dashboard.summary):
        assert re.search(r"in degrees, so it is projected to .*UTM zone.* a download", said)
    dashboard.show(cloud)
    assert not words(dashboard, "warnings")
