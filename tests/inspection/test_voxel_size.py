import numpy as np
import pyproj
import pytest

import voxlens as vx
from voxlens.cloud import length_unit
from voxlens.display import sample_rows
from voxlens.inspection import choose_voxel_size, interpolation_errors

SHEET = np.indices((60, 60, 1)).reshape(3, -1).T * 0.1


@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
def test_voxel_size_is_round_and_follows_the_spacing(device, scale):
    assert choose_voxel_size(SHEET * scale, device) == float(f"{0.2 * scale:.0e}")


def test_copies_strays_and_nan_do_not_sway_it():
    assert choose_voxel_size(np.repeat(SHEET, 30, axis=0)) == 0.2
    assert choose_voxel_size(np.vstack([SHEET, np.full((9000, 3), np.nan), [1e6, 0, 0]])) == 0.2


@pytest.mark.parametrize("points", [[], [[1, 2, 3]], [[np.nan] * 3], [[4.0, 4]] * 50])
def test_a_cloud_without_spacing_gets_one(points):
    assert choose_voxel_size(points) == 1


def test_the_spacing_is_measured_with_z_in_the_unit_of_x():
    pole = np.outer(np.arange(100.0), (0, 0, 1))
    assert choose_voxel_size(pole) == 10
    assert choose_voxel_size(vx.PointCloud(pole, crs=pyproj.CRS("EPSG:32612+8228"))) == 2
    with pytest.raises(ValueError, match="to_crs"):
        choose_voxel_size(vx.PointCloud(pole, crs=pyproj.CRS(4326)))


def test_interpolation_errors(device):
    points = np.array([[0, 0, 0.25], [np.inf, 0, np.inf], [0, 0, 0.75]])
    errors = interpolation_errors(vx.voxelize(points, 1, device=device), points)
    np.testing.assert_array_equal(errors, [0.25, np.nan, -0.25])


@pytest.mark.parametrize(
    ("crs", "unit"),
    [(pyproj.CRS(32612), "m"), (pyproj.CRS(2992), "ft"), ("?", "scan units"), (None, "scan units")],
)
def test_the_unit_comes_from_the_crs(crs, unit):
    assert length_unit(vx.PointCloud(SHEET, crs=crs)) == unit


def test_a_sample_has_no_row_twice():
    rows = sample_rows(1001, 1000)
    assert len(np.unique(rows)) == 1000
    assert rows.max() <= 1000
