"""M3C2 against a plain reference, and against changes that are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlens as vx
from reference import assert_same

UP = np.array([0, 0, 1])
REALS = "distance", "uncertainty", "spread_before", "spread_after"


def plain(before, after, core, normals, radius, depth, registration_error=0.0):
    """All results but the normals, in float64, and each cylinder's gap to the nearest point."""
    found, gaps = {}, np.full(len(core), np.inf)
    for name, cloud in ("before", before), ("after", after):
        counts, (means, spreads) = np.zeros(len(core), np.int32), np.full((2, len(core)), np.nan)
        for row, (place, normal) in enumerate(zip(core, normals, strict=True)):
            offsets = cloud.astype(np.float64) - place
            along = offsets @ normal
            across = np.linalg.norm(offsets - along[:, None] * normal, axis=1)
            beyond = np.maximum(across - radius, abs(along) - depth)
            inside = along[beyond <= 0]
            counts[row], gaps[row] = len(inside), np.fmin.reduce(abs(beyond), initial=gaps[row])
            means[row] = inside.mean() if len(inside) else np.nan
            spreads[row] = inside.std(ddof=1) if len(inside) > 1 else np.nan
        found |= {f"count_{name}": counts, f"mean_{name}": means, f"spread_{name}": spreads}
    variance = sum(found[f"spread_{n}"] ** 2 / found[f"count_{n}"] for n in ("before", "after"))
    found["distance"] = found["mean_after"] - found["mean_before"]
    found["uncertainty"] = 1.96 * (np.sqrt(variance) + registration_error)
    return found, gaps


def assert_as_plain(found, before, after, core, radius, depth, registration_error=0.0):
    """A cylinder is left out if a point is within rounding of its surface."""
    normals, dtype = found["normals"].astype(np.float64), found["normals"].dtype
    expected, gaps = plain(before, after, core, normals, radius, depth, registration_error)
    error = 20 * np.finfo(dtype).eps * (radius + min(depth, 10 * radius))
    clear = gaps > error
    assert clear.mean() > 0.8
    for name in "count_before", "count_after":
        assert_same(found[name][clear], expected[name][clear])
    for name in REALS:
        assert found[name].dtype == dtype
        np.testing.assert_allclose(
            found[name][clear],
            expected[name][clear],
            atol=2 * error,
            rtol=1e3 * error,
            err_msg=name,
        )
    assert_same(found["significant"], abs(found["distance"]) > found["uncertainty"])


def hill(rng, count, noise=0.02):
    x, y = rng.random((2, count)) * 10
    return np.column_stack([x, y, np.sin(x) + 0.5 * y + rng.normal(0, noise, count)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("radius", "depth"), [(0.15, 0.6), (0.6, 0.2), (3, 2), (0.3, 1e30)])
def test_as_the_plain_reference_has_it_at_map_coordinates(device, rng, dtype, radius, depth):
    corner = [5_000, 9_000, 300]
    before, after = ((hill(rng, n) + corner).astype(dtype) for n in (6000, 4000))
    after[after[:, 0] > 5_005, 2] += 0.1
    before[:40], before[40:45], after[:5] = before[45:85], np.nan, np.inf
    options = {"depth": depth, "registration_error": 0.01, "device": device}
    found = vx.m3c2(before, after, radius, **options)
    assert_same(found["normals"], vx.normals(before, None, radius=2 * radius, device=device))
    some = {name: values[:300] for name, values in found.items()}
    with np.errstate(invalid="ignore"):
        assert_as_plain(some, before, after, before[:300], radius, depth, 0.01)
    assert found["significant"].any()


@given(st.integers(0, 2**32), st.integers(0, 700), st.integers(0, 700), st.floats(0.2, 9))
def test_any_clouds_core_points_and_directions(device, seed, earlier, later, radius):
    rng = np.random.default_rng(seed)
    before, after, core = (rng.normal(0, 2, (count, 3)) for count in (earlier, later, 37))
    directions = rng.normal(size=(37, 3)) * 10.0 ** rng.integers(-200, 200, (37, 1))
    found = vx.m3c2(before, after, radius, core=core, normals=directions, depth=3, device=device)
    scaled = directions / abs(directions).max(axis=1, keepdims=True)
    np.testing.assert_allclose(found["normals"], scaled / np.linalg.norm(scaled, axis=1)[:, None])
    assert_as_plain(found, before, after, core, radius, 3)


def test_a_core_point_gets_the_normal_of_before_and_is_none_of_its_points(device, rng):
    before, core = hill(rng, 3000), hill(rng, 60) + 0.2 * UP
    found = vx.m3c2(before, before[::2], 0.3, core=core, normal_radius=0.9, device=device)
    for place, normal in zip(core, found["normals"], strict=True):
        around = before[np.linalg.norm(before - place, axis=1) <= 0.9]
        expected = np.linalg.eigh(np.cov(around.T))[1][:, 0]
        np.testing.assert_allclose(normal, expected * np.sign(expected[2]), atol=1e-9)

    two_places = np.repeat([[0.0, 0, 0], [1, 0, 0]], 500, axis=0)
    found = vx.m3c2(two_places, two_places, 5, core=[[0, 1, 0]], device=device)
    assert np.isnan(found["normals"]).all() and np.isnan(found["distance"]).all()
    three_places = np.vstack([two_places, [[0, 0, 1]]])
    found = vx.m3c2(three_places, two_places, 5, core=[[0, 1, 0]], device=device)
    assert_same(abs(found["normals"]), np.array([[0.0, 1, 0]]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("copies", [2, 7, 150])
def test_rounding_never_makes_a_plane_of_two_places(device, rng, dtype, copies):
    centres = np.mgrid[:400:20, :400:20, :1].reshape(3, -1).T
    places, core = centres + rng.random((2, 400, 3)), centres + rng.random((400, 3))
    before = np.repeat(places.reshape(-1, 3), copies, axis=0).astype(dtype)
    found = vx.m3c2(before, before, 1, core=core.astype(dtype), device=device)
    assert np.isnan(found["normals"]).all()


def test_the_defaults_follow_from_the_radius(device, rng):
    before, after = hill(rng, 2000), hill(rng, 2000) + 1.3 * UP
    spelled_out = {"core": before.copy(), "normal_radius": 0.5, "depth": 1, "device": device}
    found = vx.m3c2(before, after, 0.25, device=device)
    expected = vx.m3c2(before, after, 0.25, **spelled_out)
    assert 0.1 < np.isfinite(found["distance"]).mean() < 0.9
    assert set(found) == {*REALS, "significant", "count_before", "count_after", "normals"}
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-9, strict=True)


def test_the_rim_and_the_ends_are_inside_and_the_core_point_counts_once(device):
    floor = np.mgrid[-6:7, -6:7, :1].reshape(3, -1).T
    for rise, count in (10, 81), (-10, 81), (10.000001, 0):
        found = vx.m3c2(floor, floor + rise * UP, 5, core=[[0, 0, 0]], depth=10, device=device)
        assert (found["count_before"], found["count_after"]) == (81, count)
        assert_same(found["distance"], np.array([rise if count else np.nan], float))


def test_what_too_few_points_leave_undefined(device):
    before = [[0, 0, 0.0], [0, 0, 0.2], [10, 0, 0], [10, 0, 0.2], [20, 0, 0], [20, 0, 0.2]]
    after = [[0, 0, 3.0], [0, 0, 3.2], [10, 0, 3], [30, 0, 0]]
    core = [[0, 0, 0], [10, 0, 0], [20, 0, 0], [30, 0, 0], [0, np.nan, 0]]
    found = vx.m3c2(before, after, 1, core=core, normals=[0, 0, 2], device=device)
    nan, spread = np.nan, 0.02**0.5
    assert found["count_before"].tolist() == [2, 2, 2, 0, 0]
    assert found["count_after"].tolist() == [2, 1, 0, 1, 0]
    assert found["significant"].tolist() == [True, False, False, False, False]
    np.testing.assert_allclose(found["distance"], [3, 2.9, nan, nan, nan])
    np.testing.assert_allclose(found["spread_before"], [spread, spread, spread, nan, nan])
    np.testing.assert_allclose(found["spread_after"], [spread, nan, nan, nan, nan])
    np.testing.assert_allclose(found["uncertainty"], [1.96 * spread, nan, nan, nan, nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("along", "normal"), [((1, 1), (-1, 1)), ((0, 1), (1, 0))])
def test_rounding_does_not_decide_which_way_an_exact_wall_faces(device, rng, dtype, along, normal):
    steps, heights = rng.random((2, 5000)) * 20
    wall, normal = np.column_stack([np.outer(steps, along), heights]), np.array([*normal, 0])
    before, after = wall.astype(dtype), (wall + 0.125 * normal).astype(dtype)
    found = vx.m3c2(before, after, 1, device=device)
    np.testing.assert_allclose(found["distance"], 0.125 * np.linalg.norm(normal), rtol=1e-4)
    assert (found["normals"][:, 2] >= 0).all()
    assert (vx.normals(before, device=device) @ normal > 0).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wire_is_measured_as_nearly_upward_as_can_be(device, rng, dtype):
    wire = np.outer(rng.random(400) * 10, [2, 2, 1]) / 3
    before, after = wire.astype(dtype), (wire + 0.05 * UP).astype(dtype)
    found = vx.m3c2(before, after, 0.3, device=device)
    normal = np.array([-1, -1, 4]) / 18**0.5
    np.testing.assert_allclose(found["normals"] - normal, 0, atol=1e-5)
    np.testing.assert_allclose(found["distance"], 0.05 * normal[2], rtol=1e-4)
    pole = np.outer(rng.random(50), UP).astype(dtype)
    assert (vx.normals(pole, device=device) == [0, 1, 0]).all()


def test_given_normals_keep_their_sign_and_one_without_a_direction_gives_nan(device):
    floor = np.mgrid[:5, :5, :1].reshape(3, -1).T
    normals = [[0, 0, -3], [0, 0, 0], [0, np.inf, 1], [np.nan, 0, 1]]
    found = vx.m3c2(floor, floor + UP, 1, core=floor[:4], normals=normals, device=device)
    assert_same(found["distance"], np.array([-1, np.nan, np.nan, np.nan]))
    assert np.isnan(found["normals"][1:]).all() and not found["count_before"][1:].any()


@pytest.mark.parametrize("radius", [0.3, 3])
def test_a_scan_has_not_changed_from_itself(device, rng, radius):
    points = hill(rng, 5000, noise=0).astype(np.float32)
    found = vx.m3c2(points, points.copy(), radius, device=device)
    assert not found["distance"].any() and not found["significant"].any()


@pytest.mark.parametrize("radius", [0.5, 4])
def test_float32_keeps_a_small_spread_beside_a_large_change(device, rng, radius):
    axes = np.array([[2, 2, -1], [-1, 2, 2], [2, -1, 2]]) / 3
    before, after = rng.random((2, 20_000, 3)) * [10, 10, 1e-3] - [5, 5, 0]
    before, after = ((p @ axes).astype(np.float32) for p in (before, after + 3 * UP))
    core = before[:50]
    found = vx.m3c2(before, after, radius, core=core, depth=4, normals=axes[2], device=device)
    expected, _ = plain(before, after, core, found["normals"].astype(float), radius, 4)
    np.testing.assert_allclose(found["spread_after"], expected["spread_after"], rtol=3e-3)
    np.testing.assert_allclose(found["distance"], expected["distance"], atol=1e-5)


def test_one_stable_place_in_twenty_is_significant_and_a_real_rise_always_is(device, rng):
    before, after = rng.random((2, 60_000, 3)) * [40, 40, 0]
    before[:, 2], after[:, 2] = rng.normal(0, 0.02, (2, 60_000))
    after[after[:, 0] > 30, 2] += 0.05
    found = vx.m3c2(before, after, 0.5, core=before[:6000], device=device)
    stable, raised = before[:6000, 0] < 29, before[:6000, 0] > 31
    assert 0.035 < found["significant"][stable].mean() < 0.075
    assert found["significant"][raised].mean() > 0.999
    assert found["distance"][raised].mean() == pytest.approx(0.05, abs=0.001)


def test_a_cylinder_that_holds_everything_does_not_take_every_pair(device, rng):
    """Taking each of the 10^11 pairs would stall the tests."""
    before, after = rng.random((2, 200_000, 3)).astype(np.float32)
    before[100_000:] = 0.5
    found = vx.m3c2(before, after + np.float32(0.25), 100, normals=[0, 0, 1], device=device)
    assert (found["count_before"] == 200_000).all() and (found["count_after"] == 200_000).all()
    rise = after[:, 2].mean(dtype=float) + 0.25 - before[:, 2].mean(dtype=float)
    np.testing.assert_allclose(found["distance"], rise, atol=1e-5)
    np.testing.assert_allclose(found["spread_after"], after[:, 2].std(dtype=float), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strays_at_the_ends_of_the_number_range_change_nothing(device, rng, dtype):
    before, after = hill(rng, 900).astype(dtype), hill(rng, 900).astype(dtype)
    strays = (np.finfo(dtype).max * rng.choice([-1, 1, 0], (9, 3)) + 99 * UP).astype(dtype)
    expected = vx.m3c2(before, after, 0.7, device=device)
    found = vx.m3c2(np.vstack([before, strays]), np.vstack([after, strays]), 0.7, device=device)
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][:900], values, atol=1e-4)


def test_withheld_points_and_noise_take_no_part(device, rng):
    before, after, birds = hill(rng, 1500), hill(rng, 1500), hill(rng, 200) + 0.5 * UP
    labels = {"classification": np.repeat([2, 7, 2], [1500, 100, 100])}
    labels["withheld"] = np.arange(1700) >= 1600
    clouds = [vx.PointCloud(np.vstack([points, birds]), labels) for points in (before, after)]
    expected = vx.m3c2(before, after, 0.5, device=device)
    for core in None, clouds[0][:]:
        found = vx.m3c2(*clouds, 0.5, core=core, device=device)
        assert np.isnan(found["distance"][1500:]).all()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name][:1500], values, atol=1e-9)


def test_z_in_feet_is_converted_in_each_scan(device, rng):
    pytest.importorskip("pyproj")
    before, after = hill(rng, 1500), hill(rng, 1500) + 0.3 * UP
    expected = vx.m3c2(before, after, 0.5, core=before[:99], device=device)
    feet = [1, 1, 3937 / 1200]
    in_feet = vx.PointCloud(before * feet, crs="EPSG:2991+6360")
    for later in vx.PointCloud(after, crs="EPSG:2991+5703"), after * feet:
        found = vx.m3c2(in_feet, later, 0.5, core=in_feet.points[:99], device=device)
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("EPSG:25832", "EPSG:25833", "before is 'EPSG:25832', but that of after"),
        ("EPSG:2991+5703", "EPSG:2991+5702", "5703.*5702.*another datum"),
        ("EPSG:25832+5714", "EPSG:25832+5715", "the other way"),
        ("EPSG:4326", None, "degrees.*to_crs"),
        (None, "EPSG:4326", "degrees.*to_crs"),
    ],
)
def test_scans_whose_coordinates_mean_different_things_are_refused(rng, first, second, words):
    pytest.importorskip("pyproj")
    before, after = (vx.PointCloud(hill(rng, 9), crs=crs) for crs in (first, second))
    with pytest.raises(ValueError, match=words):
        vx.m3c2(before, after, 1)


def test_heights_above_the_ellipsoid_differ_from_a_geoids_but_spellings_do_not(rng):
    pyproj, points = pytest.importorskip("pyproj"), hill(rng, 50)
    levelled = pyproj.CRS("EPSG:26910+5703")
    before = vx.PointCloud(points, crs=levelled.to_wkt())
    for same in levelled.to_wkt("WKT1_GDAL"), levelled.to_wkt("WKT1_ESRI"), "EPSG:26910":
        assert not vx.m3c2(before, vx.PointCloud(points, crs=same), 9)["distance"].any()
    with pytest.raises(ValueError, match="another datum"):
        vx.m3c2(before, vx.PointCloud(points, crs=pyproj.CRS(26910).to_3d().to_wkt()), 9)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"radius": 0}, ValueError, "radius is 0"),
        ({"radius": "1"}, TypeError, "radius is '1'"),
        ({"depth": np.inf}, ValueError, "depth is inf"),
        ({"normal_radius": -1}, ValueError, "normal_radius is -1"),
        ({"registration_error": np.nan}, ValueError, "registration_error is nan"),
        ({"after": np.zeros((5, 2))}, ValueError, r"after has shape \(5, 2\)"),
        ({"core": [1, 2, 3]}, ValueError, r"core has shape \(3,\)"),
        ({"normals": np.ones((4, 3))}, ValueError, r"expected \(5, 3\)"),
        ({"normals": np.ones((5, 3), bool)}, TypeError, "normals has dtype bool"),
    ],
)
def test_bad_arguments_are_named(change, error, words):
    with pytest.raises(error, match=words):
        vx.m3c2(**{"before": np.ones((5, 3)), "after": np.ones((5, 3)), "radius": 1} | change)


def test_empty_clouds(device, rng):
    points = hill(rng, 100)
    assert vx.m3c2([], points, 1, device=device)["normals"].shape == (0, 3)
    assert vx.m3c2(points, points, 1, core=[], device=device)["distance"].shape == (0,)
    assert np.isnan(vx.m3c2(points, [], 2, device=device)["distance"]).all()
