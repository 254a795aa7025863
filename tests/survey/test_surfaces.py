import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import voxlens as vx
from landscapes import FOOT, classified, lattice, village, wkt


def crowns(x, y, z):
    """Over level ground of class 2, with a point under each of them."""
    return vx.concatenate([classified(x, y, 0, 2), classified(x, y, z, 5)])


def test_a_real_canopy_has_almost_no_holes_or_pits(scan_path):
    cloud = vx.read(scan_path("chablais.laz"))
    values = vx.canopy(cloud, 0.5).values
    assert np.isnan(values).mean() < 0.001
    medians = np.nanmedian(sliding_window_view(values, (3, 3)), axis=(2, 3))
    assert (values[1:-1, 1:-1] < medians - 3).mean() < 0.005
    highest = vx.rasterize(cloud, 0.5, vx.height_above_ground(cloud)).values
    assert not (values < np.maximum(highest, 0)).any()
    assert np.nanmax(values) == np.nanmax(highest)


def test_holes_are_filled_on_the_slope_of_their_roof(rng, device):
    x, y = lattice(80, 80, 0.5)
    kept = (rng.random(len(x)) < 0.4) | (np.maximum(abs(x - 20), abs(y - 20)) > 19.5)
    points = np.column_stack([x, y, 0.3 * x - 0.2 * y])
    expected = vx.rasterize(points, 0.5).values
    found = vx.surface(points[kept], 0.5, device=device).values
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_pit_is_closed_and_a_gap_stays_open(device):
    x, y = lattice(60, 60, 0.5)
    pits = (np.hypot(x - 8, y - 8) < 0.5) | (np.hypot(x - 8.25, y - 20.25) < 0.1)
    gap = (abs(x - 20) < 1.5) & (abs(y - 20) < 1.5)
    found = vx.canopy(crowns(x, y, 20.0 * ~(pits | gap)), 0.5, device=device)
    np.testing.assert_array_equal(found.at(np.column_stack([x, y])), 20.0 * ~gap)


def test_a_lake_and_what_lies_beyond_the_survey_stay_empty():
    x, y = lattice(80, 80)
    from_middle = np.hypot(x - 40, y - 40)
    places = np.column_stack([x, y, x * 0])
    levels = vx.surface(places[abs(from_middle - 27) < 12], 1).at(places)
    assert np.isnan(levels[(from_middle < 13) | (from_middle > 40)]).all()
    assert not levels[abs(from_middle - 27) < 12].any()


def test_no_canopy_is_negative_and_withheld_points_and_noise_are_none():
    x, y = lattice(30, 30)
    cloud = crowns(x, y, np.where(x < 15, 21, -1))
    cloud = cloud[(cloud["classification"] == 5) | (cloud["x"] % 4 < 2)]
    cloud["withheld"] = np.zeros(len(cloud), bool)
    birds = classified(x[:80] * 20, y[:80], 300, [1, 18] * 40, withheld=np.arange(80) % 2 == 0)
    values = vx.canopy(vx.concatenate([cloud, birds]), 1).values
    np.testing.assert_array_equal(values, np.tile(21.0 * (np.arange(30) < 15), (30, 1)))


def test_devices_windows_bounds_and_the_order_of_rows_change_nothing(rng, device, monkeypatch):
    cloud = village(rng, 100)
    truth, whole = cloud["truth"] > 0, vx.canopy(cloud, 0.5, cloud["truth"] > 0, device=device)
    on_host = vx.canopy(cloud, 0.5, truth, device="host")
    np.testing.assert_allclose(whole.values, on_host.values, rtol=0, atol=1e-12)
    order = rng.permutation(len(cloud))
    monkeypatch.setattr("voxlens.survey._finish._WINDOW", 64)
    found = vx.canopy(cloud[order], 0.5, truth[order], device=device)
    np.testing.assert_array_equal(found.values, whole.values)

    west, south, _, _ = whole.bounds
    box = west + 70, south + 60, west + 120, south + 90
    part = vx.canopy(cloud, 0.5, truth, bounds=box, device=device)
    np.testing.assert_array_equal(part.values[:, :60], whole.values[20:80, 140:200])
    assert np.isnan(part.values[:, 61:]).all()
    assert np.isnan(vx.surface(cloud, 1, bounds=(0, 0, 3, 3), device=device).values).all()


def test_feet_give_what_metres_give(rng):
    pytest.importorskip("pyproj")
    points = village(rng, 110).points + rng.uniform(-4e-4, 4e-4, (24_200, 3))
    in_feet = vx.surface(vx.PointCloud(points / FOOT, crs=wkt(2992)), 0.5 / FOOT)
    np.testing.assert_allclose(in_feet.values * FOOT, vx.surface(points, 0.5).values, atol=1e-4)
