import numpy as np
import pytest

import voxlens as vx
from landscapes import isprs_samples, kappa, village, wkt

FOOT = 0.3048


def test_the_isprs_samples_reach_a_kappa_of_86(scan_path):
    scores = [kappa(vx.ground(p), truth) for _, p, truth in isprs_samples(scan_path("isprs"))]
    assert len(scores) >= 8
    assert np.mean(scores) >= 86


def test_a_house_and_a_wood_go_and_hills_stay(rng, device):
    cloud = village(rng)
    found = vx.ground(cloud, device=device)
    assert (found != cloud["truth"]).mean() < 0.002
    np.testing.assert_array_equal(found, vx.ground(cloud, device="host"))


def test_a_real_forest_keeps_its_ground_and_loses_its_trees(scan_path):
    cloud = vx.read(scan_path("topography.laz"))
    found = vx.ground(cloud)
    assert found[cloud["classification"] == 2].mean() > 0.99
    assert (vx.height_above_ground(cloud)[found] > 2).mean() < 0.005


@pytest.mark.parametrize(
    ("crs", "unit"), [("EPSG:2992", (FOOT,) * 3), ("EPSG:26910+8228", (1, 1, FOOT))]
)
def test_feet_give_what_metres_give(rng, crs, unit):
    pytest.importorskip("pyproj")
    points = village(rng).points
    points[::9, 2] += rng.uniform(0, 1.5, len(points[::9]))  # undergrowth about the tolerance
    in_metres = vx.ground(points)
    assert (vx.ground(vx.PointCloud(points / unit, crs=wkt(crs))) != in_metres).mean() < 0.001
    assert (vx.ground(points / unit) != in_metres).mean() > 0.01


def test_a_real_scan_in_feet(scan_path):
    cloud = vx.read(scan_path("nebraska_1_4.las"))
    found, classes = vx.ground(cloud), cloud["classification"]
    assert found[classes == 2].mean() > 0.99
    assert found[np.isin(classes, (5, 6))].mean() < 0.01


def test_only_sound_last_returns_are_considered(rng):
    cloud = village(rng, 30)
    kind = rng.integers(0, 12, len(cloud))
    cloud["classification"] = np.select([kind == 0, kind == 1], [7, 18], 1)
    cloud["withheld"] = kind == 2
    cloud["return_number"], cloud["number_of_returns"] = np.where(kind == 3, 1, 2), kind * 0 + 2
    cloud.points[kind == 4, 1] = np.nan
    cloud.points[kind < 2, 2] -= 30
    found = vx.ground(cloud)
    assert not found[kind < 5].any()
    np.testing.assert_array_equal(found[kind >= 5], vx.ground(cloud.points[kind >= 5]))
    assert found[kind >= 5].mean() > 0.95


def test_echoes_from_under_the_ground_do_not_drag_it_down(rng):
    cloud = village(rng)
    low = np.flatnonzero(cloud["truth"])[:12]
    cloud.points[low, 2] -= 25
    cloud["truth"][low] = 0
    found = vx.ground(cloud)
    assert not found[low].any()
    assert (found != cloud["truth"]).mean() < 0.005


def test_a_steep_hillside_and_a_terrace_are_ground(rng):
    x, y = rng.uniform(0, 100, (2, 20_000))
    for z in (np.clip(x, 20, 70) * 0.8, 6.0 * (x + y > 100)):
        assert vx.ground(np.column_stack([x, y, z])).mean() > 0.98


def test_width_is_that_of_the_widest_building(rng):
    x, y = rng.uniform(0, 150, (2, 25_000))
    roof = (abs(x - 75) < 30) & (abs(y - 75) < 30)
    points = np.column_stack([x, y, 10.0 * roof])
    assert vx.ground(points)[roof].mean() > 0.9
    assert vx.ground(points, width=70)[roof].mean() < 0.01


@pytest.mark.parametrize("stray", [0, 1e12, -1e300])
def test_a_stray_point_changes_nothing_else(rng, stray):
    points = village(rng, 60).points
    np.testing.assert_array_equal(vx.ground([*points, [stray] * 3])[:-1], vx.ground(points))


def test_pieces_and_blocks_leave_no_seam(rng, monkeypatch):
    points = village(rng, 240, 0.7).points
    whole = vx.ground(points, width=4)
    monkeypatch.setattr("voxlens.survey._ground._MOST_IN_A_PIECE", 0)
    monkeypatch.setattr("voxlens.survey._opening._BLOCK", 1)
    assert (vx.ground(points, width=4) != whole).mean() < 1e-4


def test_few_points(device):
    assert vx.ground(np.empty((0, 3)), device=device).shape == (0,)
    assert vx.ground([[1.0, 2, 3]] * 3, device=device).tolist() == [True] * 3
    assert vx.ground([[np.nan, 2, 3]], device=device).tolist() == [False]


@pytest.mark.parametrize("name", ["cell", "width", "slope", "tolerance"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} is"):
        vx.ground([[0, 0, 0]], **{name: value})


def test_what_is_not_a_map_in_metres_is_refused(rng):
    pytest.importorskip("pyproj")
    with pytest.raises(ValueError, match="degrees"):
        vx.ground(vx.PointCloud([[10, 50, 3]], crs=wkt(4326)))
    with pytest.raises(ValueError, match="not metres"):
        vx.ground(village(rng).points * 1000)
    with pytest.raises(ValueError, match="1000 cells"):
        vx.ground([[0, 0, 0]], cell=1e-6)
    with pytest.raises(ValueError, match=r"\(n, 3\)"):
        vx.ground([[0, 0]])


def test_attributes_may_be_columns_as_open3d_has_them():
    field = [[x, y, 0] for x in range(10) for y in range(10)]
    returns = {"return_number": np.arange(100) % 2 + 1, "number_of_returns": np.full(100, 2)}
    cloud = vx.PointCloud(field, {name: values[:, None] for name, values in returns.items()})
    np.testing.assert_array_equal(vx.ground(cloud), returns["return_number"] == 2)
    cloud["withheld"] = np.ones((100, 1), bool)
    assert not vx.ground(cloud).any()
    cloud["return_number"] = np.ones((100, 2))
    with pytest.raises(ValueError, match=r"'return_number' has shape \(100, 2\)"):
        vx.ground(cloud)
