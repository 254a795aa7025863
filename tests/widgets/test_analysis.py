"""What the dashboard computes, what it says of a point, and what it downloads."""

import re

import numpy as np
import pyproj
import pytest
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay, KDTree

import voxlens as vx
from voxlens.jobs import evidence_for
from widget_user import canvas, control, downloaded, enter, pictures, words

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def yard(rng):
    """A slope with a shed on it, one stray above, and a row that is not finite."""
    x, y = rng.uniform(0, 30, (2, 4000))
    shed = (abs(x - 15) < 3) & (abs(y - 15) < 3)
    points = np.c_[x + 500_000, y + 4_900_000, x / 20 + 4 * shed + rng.normal(0, 0.02, 4000)]
    points[0], points[1], points[7] = (500_015, 4_900_015, 4.75), (500_005, 4_900_005, 20), np.nan
    return vx.PointCloud(points)


def ask(dashboard, color_by, point):
    dashboard.color_by, dashboard.neighbors.query = color_by, point
    assert words(dashboard.analysis) == " ".join(dashboard.analysis.summary.split())
    return words(dashboard.analysis)


def neighbors_of(points, point, k):
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    distances, nearest = KDTree(points[rows]).query(points[point], k)
    return distances, rows[nearest]


def test_each_result_is_the_librarys_at_the_parameters_in_the_page(yard):
    dashboard = vx.explore(yard, 1)
    features = vx.features(yard, 9, radius=0.7)
    del features["eigenvalues"]
    ground = vx.ground(yard, width=3)
    cases = {name: ({"Neighbours, k": 9, "Radius": 0.7}, of) for name, of in features.items()} | {
        "outliers": ({"Other points": 5, "Deviations": 0.2}, vx.outliers(yard, 5, 0.2)),
        "clusters": ({"Cluster radius": 0.5, "Points for": 4}, vx.cluster(yard, 0.5, 4)),
        "ground": ({"Widest object": 3}, ground),
        "height above ground": (
            {"Blend of": 4, "Blend's power": 1},
            vx.height_above_ground(yard, ground, k=4, power=1),
        ),
    }
    for name, (typed, expected) in cases.items():
        enter(dashboard, "Colour by", name)
        for label, value in typed.items():
            assert control(dashboard.analysis, label).layout.display is None
            enter(dashboard.analysis, label, value)
        np.testing.assert_array_equal(dashboard.analysis.values, expected, strict=True)
    assert control(dashboard.analysis, "Deviations").layout.display == "none"
    assert "is not finite" in ask(dashboard, "ground", 7)


def test_a_normal_is_explained_by_its_neighbours_and_their_plane(yard):
    dashboard = vx.explore(yard, 1)
    said, near = ask(dashboard, "normals", 50), neighbors_of(yard.points, 50, 16)[1]
    offsets = yard.points[near] - yard.points[near].mean(axis=0)
    normal = np.linalg.svd(offsets)[2][2]
    assert f"{(offsets @ normal).std():.3g} scan units (RMS) from their plane" in said
    marks = canvas(dashboard).marks
    drawn = [dot for dot, _ in marks["dots"][1:]]
    np.testing.assert_array_equal(drawn, yard.points[near])
    np.testing.assert_allclose(np.diff(marks["face"], axis=0) @ normal, 0, atol=1e-6)
    dashboard.analysis.radius = 0.6
    assert "has no normal" in ask(dashboard, "normals", 1)
    dashboard._tabs.selected_index = 0
    assert canvas(dashboard).marks["face"] == []


def test_an_outlier_is_explained_by_its_distance_beside_the_threshold(yard):
    finite = np.delete(yard.points, 7, axis=0)
    means = KDTree(finite).query(finite, 9)[0][:, 1:].mean(axis=1)
    dashboard = vx.explore(yard, 1)
    for point, verdict in ((1, "is an outlier"), (2, "is no outlier")):
        said = ask(dashboard, "outliers", point)
        shown = re.search(r"points is ([\d.]+) .* threshold of ([\d.]+\d)", said).groups()
        expected = means[point], means.mean() + 2 * means.std(ddof=1)
        assert verdict in said
        assert [float(number) for number in shown] == pytest.approx(expected, abs=6e-4)


def test_noise_is_no_part_of_the_evidence_for_an_outlier():
    points = np.array([[x, 0, 0] for x in range(20)] + [[3, 0.1, 0], [900, 0, 0]])
    cloud = vx.PointCloud(points, {"classification": np.array([1] * 20 + [7, 18], np.uint8)})
    dashboard = vx.explore(cloud, 1)
    assert "points is 2.62" in ask(dashboard, "outliers", 3)  # 1, 1, 2, 2, 3, 3, 4 and 5
    assert 20 not in evidence_for(dashboard.analysis.shown, 3).neighbors
    np.testing.assert_array_equal(dashboard.analysis.values, vx.outliers(cloud))
    assert "is an outlier by its class" in ask(dashboard, "outliers", 20)


def test_core_border_and_noise_are_told_apart():
    dashboard = vx.explore([[0, 0], [1, 0], [2, 0], [3, 0], [9, 0]], 1)
    dashboard.analysis.cluster_radius, dashboard.analysis.min_points = 1, 3
    assert re.search("cluster 0, of 4 points. It has 3 .* is a core", ask(dashboard, "clusters", 1))
    assert "joins the nearest core point, 2." in ask(dashboard, "clusters", 3)
    assert re.search("is noise.* Noise: 1 point, 20.0%", ask(dashboard, "clusters", 4))
    with pytest.raises(ValueError, match="color_by is 'normals'"):
        dashboard.color_by = "normals"


def test_a_height_is_explained_by_its_triangle(yard):
    dashboard = vx.explore(yard, 1)
    assert re.search(r"is not ground: it lies 3\.\d+ .* highest bare", ask(dashboard, "ground", 0))
    ground = yard.points[rows := np.flatnonzero(vx.ground(yard))]
    mesh = Delaunay(ground[:, :2] - yard.points[0, :2])  # Qhull errs at map coordinates
    corners = rows[mesh.simplices[mesh.find_simplex([0, 0])]]
    level = LinearNDInterpolator(mesh, ground[:, 2])([0, 0])[0]
    said = ask(dashboard, "height above ground", 0)
    assert re.search(f"is {4.75 - level:.3g} scan units above .* linear over a triangle", said)
    drawn = canvas(dashboard).marks["face"]
    np.testing.assert_array_equal(sorted(drawn), sorted(yard.points[corners].tolist()))
    dashboard.analysis.ground_radius = 1
    assert "has no height" in words(dashboard.analysis)


def test_a_blend_is_explained_by_the_ground_points_below(yard):
    dashboard = vx.explore(yard, 1)
    dashboard.analysis.ground_k = 10
    ground = np.flatnonzero(vx.ground(yard))
    distances, nearest = KDTree(yard.points[ground, :2]).query(yard.points[0, :2], 10)
    level = np.average(yard.points[ground[nearest], 2], weights=distances**-2)
    assert f"is {4.75 - level:.3g} scan units above" in ask(dashboard, "height above ground", 0)
    drawn = [dot for dot, _ in canvas(dashboard).marks["dots"][1:]]
    np.testing.assert_array_equal(drawn, yard.points[ground[nearest]])
    dashboard.analysis.ground_k = None
    assert "triangle" in words(dashboard.analysis)


def test_the_evidence_gives_each_height_with_water_copies_and_an_edge():
    points = [[0, 0, 10], [0, 0, 12], [8, 0, 10], [0, 8, 6], [2, 2, 30], [9, 9, 20]]
    cloud = vx.PointCloud(points, {"classification": np.array([2, 2, 8, 9, 5, 5], np.uint8)})
    dashboard = vx.explore(cloud, 1)
    assert "No triangle" in ask(dashboard, "height above ground", 5)
    tables = [evidence_for(dashboard.analysis.shown, point).columns for point in range(6)]
    levels = [level.values @ weight.values for *_, level, weight in tables]
    np.testing.assert_allclose(cloud.points[:, 2] - levels, vx.height_above_ground(cloud))


def test_the_ground_is_below_whichever_axis_is_up(yard):
    x, y, z = yard.points.T
    dashboard = vx.explore(np.c_[x, -z, y], 1)
    dashboard.color_by = "height above ground"
    dashboard.up = "-y"
    np.testing.assert_array_equal(dashboard.analysis.values, vx.height_above_ground(yard))


@pytest.mark.parametrize("suffix", ["laz", "ply", "npz"])
def test_a_download_has_all_that_was_computed(yard, suffix, tmp_path):
    yard = yard[np.arange(4000) != 7]
    yard["planarity"] = np.ones(len(yard))
    dashboard = vx.explore(yard, 2)
    for name in ("normals", "planarity (computed)", "outliers", "clusters", "height above ground"):
        dashboard.color_by = name
    dashboard.analysis.sigmas, dashboard.analysis.cluster_radius = 0.1, 0.6
    expected = {
        "planarity": yard["planarity"],
        "normals": vx.normals(yard),
        "computed_planarity": vx.features(yard)["planarity"],
        "outlier": vx.outliers(yard, sigmas=0.1),
        "cluster": vx.cluster(yard, 0.6, 5),
        "ground": vx.ground(yard),
        "HeightAboveGround": vx.height_above_ground(yard),
    }
    coarse = vx.voxel_downsample(vx.PointCloud(yard.points, expected), 2)
    for what, wanted in (("all points", expected), ("voxels", coarse.attributes)):
        saved = downloaded(dashboard, what, suffix, tmp_path)
        for name, values in wanted.items():
            np.testing.assert_array_equal(saved[name], values)
    assert list(yard.attributes) == ["planarity"]


def test_a_download_holds_what_the_page_says_after_a_refresh_and_of_an_earlier_one(yard, tmp_path):
    dashboard, names = vx.explore(yard, 2), []
    for prefix in ("", "computed_", "computed_computed_"):
        for name in ("outliers", "clusters", "z"):
            dashboard.color_by = name
        dashboard.refresh()
        new = [f"{prefix}outlier", f"{prefix}cluster"]
        assert words(dashboard.analysis, "note").endswith(f"computed: {', '.join(new)}.")
        saved = downloaded(dashboard, "all points", "npz", tmp_path)
        assert list(saved.attributes) == (names := names + new)
        dashboard.show(saved)


def test_normals_face_the_scanner_as_the_functions_do(yard):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = np.diag([-1, -1, 1]), (500_015, 4_900_015, -30)
    yard["scan"], yard.metadata["poses"] = np.zeros(len(yard), np.uint8), [pose.tolist()]
    dashboard = vx.explore(yard, 1)
    dashboard.color_by = "normals"
    assert np.nanmedian(dashboard.analysis.values[:, 2]) < -0.9
    np.testing.assert_array_equal(dashboard.analysis.values, vx.normals(yard))


def test_what_cannot_be_computed_leaves_the_page_as_it_was(yard, rng):
    dashboard = vx.explore(yard, 1)
    dashboard.color_by = "ground"
    before = dashboard.analysis.values, pictures(dashboard.analysis)
    for typed, said in ((-1, "Cell is -1; expected a positive"), (1e-4, "at most 1000 cells")):
        enter(dashboard.analysis, "Cell", typed)
        assert said in words(dashboard, "message")
        assert dashboard.analysis.cell is None
        assert (dashboard.analysis.values, pictures(dashboard.analysis)) == before
    dashboard.show(vx.PointCloud(rng.random((50, 3)), crs=pyproj.CRS(4978)))
    enter(dashboard, "Colour by", "ground")
    assert "is geocentric: z is not up" in words(dashboard, "message")
    assert dashboard.color_by == control(dashboard, "Colour by").value == "z"


@pytest.mark.parametrize(
    "points", [[[1, 2, 3]], [[1, 2, 3]] * 30, [[0, 0, 0], [1, 1, 1], [2, 2, 2]]]
)
def test_a_degenerate_cloud_has_every_answer(points):
    dashboard = vx.explore(points)
    for name in ("normals", "linearity", "outliers", "clusters", "ground", "height above ground"):
        said = ask(dashboard, name, 0)
        assert said.startswith("Point 0 ")
        assert "nan" not in said
    dashboard._tabs.selected_index, dashboard.sizes.tolerance = 4, 0
    assert dashboard.sizes.advised


def test_another_scan_starts_without_the_last_ones_lengths_and_results(yard, tmp_path):
    dashboard = vx.explore(yard, 1)
    dashboard.color_by, dashboard.analysis.k, dashboard.analysis.radius = "normals", 9, 2
    dashboard.up = "x"
    dashboard.show(yard[8:100])
    analysis = dashboard.analysis
    assert (analysis.k, analysis.radius, analysis.values, dashboard.up) == (9, None, None, "z")
    assert f"has z = {yard.points[8 + dashboard.neighbors.query, 2]:.4g}" in words(analysis)
    assert not downloaded(dashboard, "all points", "npz", tmp_path).attributes
