import pickle

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import voxlens as vx
from landscapes import FOOT, classified, lattice, wkt


def test_at_is_bilinear_and_level_beyond_the_last_centres(rng, device):
    raster = vx.Raster(rng.random((5, 7)), (500_000, 40, 500_014, 50), 2)
    places = rng.uniform((499_999, 39), (500_015, 51), (900, 2))
    x, y = np.arange(500_001, 500_014, 2), np.arange(41, 50, 2)
    nearest = np.clip(places, (x[0], y[0]), (x[-1], y[-1]))
    expected = RegularGridInterpolator((x, y), raster.values[::-1].T)(nearest)
    expected[(abs(places - (500_007, 45)) > (7, 5)).any(axis=1)] = np.nan
    np.testing.assert_allclose(raster.at(places, device=device), expected, atol=1e-9)


@pytest.mark.parametrize(("empty", "no_data"), [(np.nan, None), (-1, -1)])
def test_an_empty_cell_has_no_value_and_no_say(empty, no_data):
    raster = vx.Raster(np.array([[4, empty]]), (0, 0, 2, 1), 1, no_data=no_data)
    found = raster.at([[0.9, 0.5], [1.1, 0.5], [np.nan, 0.5]])
    np.testing.assert_array_equal(found, [4, np.nan, np.nan])
    np.testing.assert_array_equal((raster - raster).values, [[0, np.nan]])
    assert raster.volumes() == (0, 4)


def test_a_difference_covers_the_shared_cells():
    before = vx.Raster(np.arange(9, dtype=np.uint8).reshape(3, 3), (0, 0, 6, 6), 2)
    change = vx.Raster(np.full((2, 3), 3, np.uint8), (2, 2, 8, 6), 2) - before
    assert change.bounds == (2, 2, 6, 6)
    assert change.values.tolist() == [[2, 1], [-1, -2]]
    assert change.volumes() == (12, 12)


@pytest.mark.parametrize(
    ("bounds", "resolution", "code", "message"),
    [
        ((0, 0, 4, 4), 2, 32610, "resolutions differ"),
        ((0, 0, 2, 2), 1, 32611, "CRS"),
        ((0.5, 0, 2.5, 2), 1, 32610, "do not line up"),
        ((2, 0, 4, 2), 1, 32610, "no cell in common"),
    ],
)
def test_rasters_that_do_not_match_are_not_subtracted(bounds, resolution, code, message):
    pytest.importorskip("pyproj")
    first = vx.Raster(np.ones((2, 2)), (0, 0, 2, 2), 1, wkt(32610))
    with pytest.raises(ValueError, match=message):
        first - vx.Raster(np.ones((2, 2)), bounds, resolution, wkt(code))


def test_the_earth_that_was_moved_for_a_real_track(scan_path):
    """z is in feet, and x and y in metres."""
    before, after = (vx.read(scan_path(f"bmx_{year}.las")) for year in (2010, 2023))
    cut, fill = (vx.terrain(after, 0.5) - vx.terrain(before, 0.5)).volumes()
    assert (cut, fill) == pytest.approx((48, 480), abs=10)


def test_a_volume_keeps_its_unit_in_a_file_and_a_pickle(tmp_path):
    pytest.importorskip("rasterio")
    x, y = lattice(10, 10)
    cloud = vx.concatenate([classified(x, y, 0, 2), classified(x, y, 10, 5)])
    cloud.crs = wkt("EPSG:26910+8228")
    for raster in vx.canopy(cloud, 1), vx.surface(cloud, 1) - vx.terrain(cloud, 1):
        raster.write(tmp_path / "map.tif")
        for stored in vx.read_raster(tmp_path / "map.tif"), pickle.loads(pickle.dumps(raster)):
            assert stored.volumes() == pytest.approx((0, 1000 * FOOT))
