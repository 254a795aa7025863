"""The dashboard treats attributes, withheld points and units as the rest of voxlens does."""

import numpy as np
import pyproj
import pytest

import voxlens as vx
from survey_cases import declaring
from widget_user import control, words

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
    assert dashboard._scene.rows.tolist() == [0, 2, 4]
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


def test_each_axis_has_its_own_unit_and_mixing_them_warns(cloud):
    cloud.crs = pyproj.CRS("EPSG:32612+8228")  # heights in feet
    with pytest.warns(UserWarning, match="z in ft"):
        dashboard = vx.explore(cloud, 1)
    assert control(dashboard, "Voxel size").description == "Voxel size (m; z in ft)"
    assert "RMS error in z (ft)" in words(dashboard, "tiles")
    assert "mixed units away" in words(dashboard.neighbors)
    assert "z in ft" in words(dashboard, "warnings")
    dashboard.color_by = "x"
    assert words(dashboard, "legend").startswith("x (m)")
    with pytest.warns(UserWarning, match="z in ft"):
        inspector = vx.widgets.NeighborInspector(cloud, cloud.points[:5])
    assert "z in ft" in words(inspector, "warnings")


def test_a_cloud_in_degrees_warns_in_the_page(rng):
    cloud = vx.PointCloud(rng.random((50, 3)), crs=pyproj.CRS(4326))
    with pytest.warns(UserWarning, match="geographic"):
        dashboard = vx.explore(cloud, 0.5)
        dashboard.voxel_size = 0.2
    assert words(dashboard, "warnings").count("is geographic") == 1
    assert "(°)" not in words(dashboard, "tiles")
