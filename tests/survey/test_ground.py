import numpy as np
import pytest

import voxlens as vx
from interrupts import is_interrupted
from landscapes import FOOT, isprs_samples, kappa, lattice, village, wkt
from voxlens.runtime import Call


def test_the_isprs_samples_reach_a_kappa_of_87(scan_path, device):
    samples = isprs_samples(scan_path("isprs"))
    scores = [kappa(vx.ground(points, device=device), truth) for _, points, truth in samples]
    assert len(scores) >= 8
    assert np.mean(scores) >= 87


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


@pytest.mark.parametrize("turn", [0, 0.3, np.pi / 2, 2.4])
def test_a_bare_plane_at_45_degrees_is_ground_to_its_top(rng, device, turn):
    x, y = rng.uniform(0, 100, (2, 20_000))
    z = x * np.cos(turn) + y * np.sin(turn)
    assert vx.ground(np.column_stack([x, y, z]), device=device).mean() > 0.99


def with_hall(rng, side, turn=0.0, density=1):
    """Level land with a hall that is 8 m high, and which points are its roof."""
    x, y = rng.uniform(-side - 20, side + 20, (2, int(density * (2 * side + 40) ** 2)))
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    roof = (abs(along) < side / 2) & (abs(across) < side / 2)
    return np.column_stack([x, y, 8.0 * roof + rng.normal(0, 0.03, len(x))]), roof


@pytest.mark.parametrize(("side", "turn", "density"), [(60, 0, 4), (80, 0.8, 0.3), (100, 0.4, 1)])
def test_the_roof_of_a_hall_is_no_ground(rng, device, side, turn, density):
    points, roof = with_hall(rng, side, turn, density)
    np.testing.assert_array_equal(vx.ground(points, device=device), ~roof)


def test_a_mesa_as_wide_as_a_hall_is_ground(rng):
    x, y = rng.uniform(-100, 100, (2, 60_000))
    z = np.clip(0.5 * (46 - np.maximum(abs(x), abs(y))), 0, 8)
    assert vx.ground(np.column_stack([x, y, z])).mean() > 0.99


def test_width_removes_a_roof_that_is_wider_than_any_hall(rng, device):
    points, roof = with_hall(rng, 160, density=0.3)
    assert vx.ground(points, device=device)[roof].mean() > 0.9
    np.testing.assert_array_equal(vx.ground(points, width=180, device=device), ~roof)


def test_a_greater_width_still_removes_a_low_hall(rng):
    points, roof = with_hall(rng, 60)
    np.testing.assert_array_equal(vx.ground(points * [1, 1, 0.5], width=80), ~roof)


@pytest.mark.parametrize("side", [30, 60])
def test_clumps_of_low_noise_do_not_drag_the_ground_down(rng, device, side):
    x, y = rng.uniform(0, side, (2, 25 * side**2))
    land = np.column_stack([x, y, rng.normal(0, 0.02, len(x))])
    centres = np.column_stack([rng.uniform(2, side - 2, (12, 2)), np.full(12, -2)])
    clumps = centres.repeat(30, axis=0) + rng.uniform(-0.5, 0.5, (360, 3)) * [1, 1, 0.1]
    points = np.concatenate([land, clumps])
    found = vx.ground(points, device=device)
    assert found[: len(land)].mean() > 0.95
    assert not found[len(land) :].any()
    assert np.nanmax(np.abs(vx.terrain(points, 1, found, device=device).values)) < 0.3


def test_a_ditch_is_not_taken_for_low_noise(rng):
    x, y = rng.uniform(0, 60, (2, 40_000))
    floor = abs(x - 0.3 * y - 20) < 1
    assert vx.ground(np.column_stack([x, y, -1.0 * floor]))[floor].mean() > 0.9


def test_where_z_is_a_depth_the_ground_is_the_seabed(rng):
    pytest.importorskip("pyproj")
    cloud = village(rng)
    depths = vx.PointCloud(cloud.points * [1, 1, -1], crs=wkt("EPSG:32631+5715"))
    np.testing.assert_array_equal(vx.ground(depths), vx.ground(cloud))


def test_degrees_without_a_crs_are_refused(rng):
    x, y = rng.uniform(0, 0.002, (2, 5_000))
    with pytest.raises(ValueError, match="degrees"):
        vx.ground(np.column_stack([x + 6.5, y + 46.2, 400 + 20_000 * x]))


def test_tiny_cells_cost_what_their_number_does(device):
    x, y = lattice(300, 300, 1e-5)
    assert vx.ground(np.column_stack([x, y, 0 * x]), cell=1e-5, width=1e-4, device=device).all()


def test_ctrl_c_ends_a_wide_opening(device, monkeypatch):
    if device._gpu_schedule:
        pytest.skip("only a CPU's own schedule pauses")
    monkeypatch.setattr("voxlens.runtime._call.loader_threads", lambda: 2)
    run, unwritten = Call.run, []

    def run_until_interrupted(call, launcher, *arguments):
        if launcher.__name__ != "open_grid":
            return run(call, launcher, *arguments)
        radii = arguments[-2].numpy()
        radii.fill(7777)
        assert is_interrupted(lambda: run(call, launcher, *arguments), 0.01)
        unwritten.append((radii == 7777).all())
        raise KeyboardInterrupt

    monkeypatch.setattr(Call, "run", run_until_interrupted)
    x, y = lattice(500, 500, 4)
    with pytest.raises(KeyboardInterrupt):
        vx.ground(np.column_stack([x, y, 0 * x]), width=400, device=device)
    assert unwritten == [True]


@pytest.mark.parametrize("stray", [0, 1e12, -1e300])
def test_a_stray_point_changes_nothing_else(rng, stray):
    points = village(rng, 60).points
    np.testing.assert_array_equal(vx.ground([*points, [stray] * 3])[:-1], vx.ground(points))


def test_pieces_leave_no_seam(rng, device, monkeypatch):
    points = village(rng, 500, 0.4).points
    whole = vx.ground(points, width=4, device=device)
    monkeypatch.setattr("voxlens.survey._pieces._MOST_CELLS", 0)
    np.testing.assert_array_equal(vx.ground(points, width=4, device=device), whole)


def test_the_order_of_the_rows_changes_nothing(rng, device, scan_path):
    cloud = vx.read(scan_path("topography.laz"))
    order = rng.permutation(len(cloud))
    found = vx.ground(cloud[order], device=device)
    np.testing.assert_array_equal(found, vx.ground(cloud, device=device)[order])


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
