"""The dashboard treats attributes and withheld points as the rest of voxlens does."""

import numpy as np
import pytest

import voxlens as vx
from survey_cases import declaring
from widget_user import control, drawn_colors, drawn_rows, words

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.filterwarnings("ignore:.*withheld points")
def test_every_attribute_is_reduced_as_voxel_downsample_does(scan_path, device, rng):
    cloud = vx.read(scan_path("topography.laz"))[:3000]
    cloud["withheld"] = rng.random(3000) < 0.1
    cloud["tree_id"] = 2**60 + rng.integers(0, 3, 3000)
    cloud["normals"] = np.float32([[0, 0, 1], [0.6, 0, 0.8]])[rng.integers(0, 2, 3000)]
    device = str(device).removesuffix("-as-gpu")
    dashboard = vx.explore(cloud, 2, device=device)
    dashboard._tabs.selected_index = 1
    expected = vx.voxel_downsample(cloud, 2, device=device)
    for name, values in expected.attributes.items():
        dashboard.attribute = name
        np.testing.assert_array_equal(dashboard._state.restoration.values, values, strict=True)
        if name in ("return_number", "gps_time", "tree_id"):
            assert dashboard.neighbors.value == values[dashboard.neighbors.indices[0]]
            assert dashboard.neighbors.weights.tolist() == [1, 0, 0]
            assert ("RMS error" in words(dashboard, "tiles")) == (name == "gps_time")


def test_withheld_points_take_no_part_and_keep_their_numbers():
    points = [[0, 0, 10], [1, 0, -30], [2, 0, 10], [np.nan, 0, 0], [150, 0, 10]]
    cloud = vx.PointCloud(np.add(points, (0, 0, 40)), {"withheld": np.arange(5) == 1})
    with pytest.warns(UserWarning, match="1 withheld point"):
        dashboard = vx.explore(cloud, 100)
    assert dashboard.grid.centroids.tolist() == [[1, 0, 50], [150, 0, 50]]
    assert drawn_rows(dashboard).tolist() == [0, 2, 4]
    assert "5points, 1 not finite, 1 withheld" in words(dashboard, "tiles")
    assert words(dashboard, "warnings").count("1 withheld point") == 1
    dashboard.neighbors.query = 1
    assert "since it is withheld" in words(dashboard.neighbors)
    assert cloud.points[1, 2] == 10
    with pytest.raises(ValueError, match="no finite points that are not withheld"):
        dashboard.show(cloud[1])
    del cloud["withheld"]
    dashboard.refresh()
    assert dashboard.grid.counts.tolist() == [3, 1]
    assert not words(dashboard, "warnings")


@pytest.mark.parametrize("name", ["depth", "label"])
@pytest.mark.parametrize("no_data", [-9999, np.finfo(float).max, np.nan])
def test_no_data_is_in_no_blend_error_or_colour_scale(no_data, name):
    points = np.outer([0.25, 0.5, 0.75, 1.5, 1000], (1, 0, 0))
    cloud = vx.PointCloud(points, {name: np.float64([10, 10, no_data, no_data, 12])})
    declaring(cloud, **{name: no_data})
    dashboard = vx.explore(cloud, 1)
    dashboard.attribute = name
    assert words(dashboard, "legend").replace(" ", "").replace(".0", "") == f"{name}1012novalue"
    dashboard.neighbors.k, dashboard.neighbors.query = 1, 3
    assert (dashboard.neighbors.indices.tolist(), dashboard.neighbors.value) == ([0], 10)
    assert "Its own" not in words(dashboard.neighbors)
    assert (
        words(dashboard, "tiles")
        .removesuffix(" in label")
        .endswith(("0RMS error in depth", "0.00%labels restored wrongly"))
    )
    dashboard.color_by = "interpolation error"
    assert words(dashboard, "legend").endswith("no value")


def test_one_neighbour_restores_unsigned_integers_without_wrapping(scan_path):
    dashboard = vx.explore(scan_path("autzen_trim.laz"))
    dashboard.neighbors.k, dashboard.attribute = 1, "intensity"
    control(dashboard, "Next worst").click()
    assert dashboard.neighbors.query == 53042
    assert "the error is 194." in words(dashboard.neighbors)
    dashboard.attribute = "colors"
    assert dashboard._state.restoration.overall_error(1) == pytest.approx(10.07, abs=0.005)


@pytest.mark.parametrize("columns", [(), (3,)])
@pytest.mark.parametrize("dtype", ["u1", "i1", "u8", "i8", "f2"])
def test_errors_are_right_at_the_ends_of_any_dtype(dtype, columns):
    limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    values = np.array([limits.min, limits.max, limits.max, limits.max], dtype)
    cloud = vx.PointCloud([[0, 0], [1, 0], [2, 0], [3, 0], [np.nan, 0]])
    cloud["intensity"] = np.multiply.outer(np.r_[values, values[:1]], np.ones(columns, dtype))
    dashboard = vx.explore(cloud, 10)
    dashboard.neighbors.k, dashboard.attribute = 1, "intensity"
    dashboard.color_by = "interpolation error"
    span = (float(limits.max) - float(limits.min)) * np.prod(columns) ** 0.5
    expected = span * np.array([0.75, 0.25, 0.25, 0.25, np.nan])
    np.testing.assert_allclose(dashboard._state.restoration.scores(1), expected, rtol=0.01)


def test_an_attribute_that_is_spelled_like_a_coordinate_is_another_field(cloud):
    dashboard = vx.explore(vx.PointCloud(cloud.points, {"Z": cloud.points[:, 2] + 100}), 1)
    assert words(dashboard, "tiles") == words(vx.explore(cloud.points, 1), "tiles")


@pytest.mark.parametrize("k", [1, 3])
def test_a_scan_without_colour_beside_one_with_it(cloud, k):
    east = cloud["note"] == "east"
    cloud["colors"] = np.where(east[:, None], np.nan, np.float32([255, 0, 0]))
    dashboard = vx.explore(cloud, 1)
    drawn = drawn_colors(dashboard)
    expected = np.where(east[:, None], (0xB8, 0xBE, 0xC6), (255, 0, 0))
    np.testing.assert_array_equal(drawn, expected[drawn_rows(dashboard)])
    dashboard.neighbors.k, dashboard.attribute = k, "colors"
    assert dashboard._state.restoration.overall_error(k) == pytest.approx(0, abs=1e-3)
    assert words(dashboard, "legend").endswith("no value")
