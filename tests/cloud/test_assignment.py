"""What `cloud[name] = values` changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import voxlens as vx
from survey_cases import declaring


@pytest.mark.parametrize(("name", "axis"), [("x", 0), ("Y", 1), ("z", 2), ("Z", 2)])
def test_a_coordinate_is_set_in_an_array_of_the_clouds_own(name, axis):
    given = np.zeros((2, 3), np.float32)
    cloud = vx.PointCloud(given)
    cloud[name] = [1.5, np.nan]
    expected = given.copy()
    expected[:, axis] = 1.5, np.nan
    assert_array_equal(cloud.points, expected, strict=True)
    assert not cloud.attributes and not given.any()


def test_float32_points_widen_for_values_that_need_it_and_flat_ones_gain_z():
    cloud = vx.PointCloud(np.float32([[1, 2]]))
    cloud["z"] = 3
    cloud["y"] = [4_900_000.21]
    assert cloud.points.tolist() == [[1, 4_900_000.21, 3]]


@pytest.mark.parametrize(
    ("values", "error"), [([1, 2, 3], ValueError), (np.ones((2, 3)), ValueError), ("ab", TypeError)]
)
def test_bad_coordinates_change_nothing(values, error):
    cloud = vx.PointCloud(np.zeros((2, 3)))
    with pytest.raises(error, match="z has"):
        cloud["z"] = values
    assert not cloud.points.any() and not cloud.attributes


@pytest.mark.parametrize("name", ["ReturnNumber", "Return Number", "RETURN_NUMBER"])
def test_another_spelling_sets_the_same_attribute(name):
    cloud = vx.PointCloud([[0, 0, 0]], {"return_number": [1], "scale_1_5": [1]})
    cloud[name], cloud["scale_15"] = [2], [3]
    assert {name: values[0] for name, values in cloud.attributes.items()} == {
        "return_number": 2,
        "scale_1_5": 1,
        "scale_15": 3,
    }


def test_reduce_and_no_data_follow_any_spelling():
    cloud = vx.PointCloud(np.zeros((3, 3)), {"echo_width": np.int16([4, 9, -9])})
    cloud = declaring(cloud, echo_width=-9)
    assert vx.voxel_downsample(cloud, 1, reduce={"EchoWidth": "max"})["echo_width"] == 9
    assert vx.rasterize(cloud, 1, "Echo Width", "min").values == 4


def test_attributes_that_differ_only_in_case_must_be_spelled_exactly():
    cloud = vx.PointCloud([[0, 0, 0]], {"Range": [1], "range": [2], "z": [3]})
    cloud["Range"], cloud["z"] = [4], [5]
    with pytest.raises(ValueError, match="spell it exactly"):
        cloud["RANGE"] = [6]
    assert [values[0] for values in cloud.attributes.values()] == [4, 2, 5]
    assert not cloud.points.any()


@pytest.mark.filterwarnings("error")
def test_the_file_gets_the_new_heights_and_classes(scan_path, tmp_path):
    cloud = vx.read(scan_path("topography.laz"))
    heights = vx.height_above_ground(cloud)
    classes = np.where(heights > 2, 5, cloud["classification"])
    cloud["z"], cloud["Classification"] = heights, classes
    vx.write(tmp_path / "normalized.laz", cloud)
    again = vx.read(tmp_path / "normalized.laz")
    assert list(again.attributes) == list(vx.read(scan_path("topography.laz")).attributes)
    assert_array_equal(again["classification"], classes)
    np.testing.assert_allclose(again["z"], heights, rtol=0, atol=again.metadata["scales"][2])
