"""The dashboard with a later scan."""

import re
import shutil

import numpy as np
import pytest

import voxlens as vx
from voxlens.cli import main
from voxlens.widgets import page
from widget_user import (
    canvas,
    click_download,
    control,
    downloaded,
    drawn,
    drawn_colors,
    enter,
    pictures,
    upload,
    words,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*withheld point")

METRES, Z_IN_FEET = "EPSG:32610", "EPSG:32610+8228"
ORIGIN = np.array([500_000, 4_900_000, 0])


def slope(rng, count, rise=0.0, crs=METRES):
    """A rough slope of 20 x 20 m, whose eastern half is raised."""
    x, y = rng.uniform(0, 20, (2, count))
    z = 0.3 * y + rng.normal(0, 0.02, count) + rise * (x > 10)
    return vx.PointCloud(np.c_[x, y, z] + ORIGIN, crs=crs)


@pytest.fixture
def pair(rng):
    return slope(rng, 3000), slope(rng, 2000, 0.4)


@pytest.fixture
def files(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", None)  # which a page sets
    for name, cloud in zip(("a.npz", "b.npz"), pair, strict=True):
        vx.write(name, cloud)
    return tmp_path


def chosen_radius(dashboard):
    return float(control(dashboard, "Cylinder radius").placeholder.split()[0])


def offers_change(dashboard):
    return "change" in control(dashboard, "Colour by")._options_labels


def test_it_opens_on_the_change_and_the_boxes_are_the_functions_arguments(pair):
    dashboard = vx.explore(pair[0], after=pair[1])
    assert dashboard.color_by == "change"
    expected = vx.m3c2(*pair, chosen_radius(dashboard))
    np.testing.assert_array_equal(dashboard.analysis.values, expected["distance"])
    assert re.fullmatch(
        r"change \(m\) ≤? ?-(\S+)≥ \1 not significant.*", words(dashboard, "legend")
    )
    is_grey = (drawn_colors(dashboard) == (184, 190, 198)).all(axis=1)
    np.testing.assert_array_equal(
        is_grey, ~expected["significant"] & np.isfinite(expected["distance"])
    )
    assert f"significant at {expected['significant'].sum():,} points" in words(dashboard.analysis)
    assert dashboard.view.layers == ["scan", "later scan"]
    assert not drawn(dashboard, "later scan").visible

    typed = {"Cylinder radius (m)": 1, "Normal's radius (m)": 3, "Depth (m)": "200 cm"}
    for label, text in (typed | {"Registration error (m)": "5 cm"}).items():
        enter(dashboard, label, text)
    expected = vx.m3c2(*pair, 1, normal_radius=3, depth=2, registration_error=0.05)
    saved = dashboard.analysis.annotated()
    for name, values in expected.items():
        np.testing.assert_array_equal(saved[name], values)
    dashboard.show(pair[0], after=pair[1])
    assert (dashboard.analysis.depth, dashboard.analysis.registration_error) == (None, 0)


def test_without_a_later_scan_change_is_not_offered(pair):
    dashboard = vx.explore(pair[0])
    assert not offers_change(dashboard)
    assert control(dashboard, "Change").layout.display == "none"
    with pytest.raises(ValueError, match="after="):
        dashboard.color_by = "change"


@pytest.mark.parametrize("counts", [(20_000, 500), (500, 20_000), (4000, 4000)])
def test_a_blank_radius_suits_the_sparser_scan(rng, counts):
    before, after = (slope(rng, count) for count in counts)
    change = vx.m3c2(before, after, chosen_radius(vx.explore(before, after=after)))
    assert 10 <= min(np.median(change[f"count_{scan}"]) for scan in ("before", "after")) <= 20


@pytest.mark.parametrize("up", ["z", "-y", "x"])
def test_a_click_marks_exactly_the_points_in_the_cylinder(pair, rng, up):
    usable = []
    for cloud in pair:
        cloud["withheld"] = rng.random(len(cloud)) < 0.1
        cloud["classification"] = rng.choice(np.uint8([2, 7]), len(cloud), p=[0.9, 0.1])
        cloud.points[::50] = np.nan
        usable.append(cloud.points[~cloud["withheld"] & (cloud["classification"] == 2)])
        cloud["z"], cloud.crs = cloud["z"] / 0.3048, Z_IN_FEET
    dashboard = vx.explore(pair[0], after=pair[1])
    dashboard.up, dashboard.analysis.cylinder_radius, dashboard.analysis.depth = up, 1.2, 0.42
    saved = dashboard.analysis.annotated()
    rows = np.flatnonzero(np.isfinite(saved["uncertainty"]))
    upward = {"z": (0, 0, 1), "-y": (0, -1, 0), "x": (1, 0, 0)}[up]
    assert (saved["normals"][rows] @ upward >= 0).all()
    assert np.median(np.abs(saved["normals"][rows] @ (0, -0.287, 0.958))) > 0.99

    for point in rows[::400].tolist():
        dashboard.neighbors.query = point
        center, normal = saved.points[point] * (1, 1, 0.3048), saved["normals"][point]
        groups = canvas(dashboard).marks["groups"]
        for points, group, scan in zip(usable, groups, ("before", "after"), strict=True):
            along = (points - center) @ normal
            aside = np.linalg.norm(points - center - np.outer(along, normal), axis=1)
            inside = (np.abs(along) <= 0.42) & (aside <= 1.2)
            assert inside.sum() == saved[f"count_{scan}"][point]
            np.testing.assert_allclose(
                sorted(group["dots"]), sorted(points[inside].tolist()), 1e-12
            )
            level = (np.array(group["ring"]) - center) @ normal
            np.testing.assert_allclose(level, along[inside].mean(), atol=1e-6)
        said = re.search(r"by (\S+) ± (\S+) m .* which is (.*?):", words(dashboard.analysis))
        assert float(said[1]) == pytest.approx(saved["distance"][point], abs=1e-3)
        assert float(said[2]) == pytest.approx(saved["uncertainty"][point], abs=1e-3)
        assert (said[3] == "significant") == saved["significant"][point]
        assert f"{said[1]} ± {said[2]}" in pictures(dashboard.analysis)[0]


def test_points_on_the_wall_of_a_cylinder_are_counted_as_the_kernel_counts_them():
    floor = (0.1 * np.mgrid[:15, :15, :1].reshape(3, -1).T).astype(np.float32)
    dashboard = vx.explore(floor, after=floor + np.float32([0, 0, 0.25]))
    dashboard.analysis.cylinder_radius = 0.2
    counts = dashboard.analysis.annotated()["count_after"]
    for dashboard.neighbors.query in (0, 50, 112, 190):
        later = canvas(dashboard).marks["groups"][1]
        assert len(later["dots"]) == counts[dashboard.neighbors.query]
    assert "by +0.25 ± 0 scan units" in words(dashboard.analysis)


def test_a_point_without_a_result_or_an_uncertainty_says_what_to_change():
    floor = np.mgrid[:30, :9, :1].reshape(3, -1).T.astype(float)
    before = vx.PointCloud(np.vstack([floor, [[5, 5, 40], [6, 6, 0]]]))
    before["classification"] = np.uint8([2] * 271 + [7])
    after = floor[floor[:, 0] < 20]
    after[after[:, 0] >= 10, 2] = 6
    dashboard = vx.explore(before, after=after)
    dashboard.analysis.cylinder_radius, dashboard.analysis.normal_radius = 0.75, 2
    reasons = {
        9 * 4
        + 4: "not significant: an uncertainty takes two points of each scan. Raise the radius.",
        9 * 17 + 4: "is 6.00 scan units along the normal and 0.000 scan units from the axis. "
        "Raise the depth.",
        9 * 28 + 4: "unless the later scan does not cover this place",
        270: "it has 1 point there, itself included. Raise the normal's radius.",
        271: "no result: its class marks it as noise",
    }
    for dashboard.neighbors.query, reason in reasons.items():
        assert reason in words(dashboard.analysis)
        assert "nan" not in words(dashboard.analysis) + words(dashboard.analysis, "table")
    assert "no result" in words(dashboard, "legend")
    dashboard.analysis.normal_radius = 0.1
    assert "No point has a result" in words(dashboard.analysis)


@pytest.mark.parametrize("points", [[[1, 2, 3]], [[1, 2, 3]] * 30, [[0, 0, 0], [1, 0, 0]] * 3])
def test_a_degenerate_pair_has_no_result(points):
    assert "No point has a result" in vx.explore(points, after=points).summary


def test_each_scans_z_is_in_its_own_unit_and_a_scan_without_a_crs_has_the_others(pair):
    expected = vx.m3c2(*pair, 1)["distance"]
    before, after = (vx.PointCloud(each.points / (1, 1, 0.3048), crs=Z_IN_FEET) for each in pair)
    for first, second in ((before, pair[1]), (before, after.points), (before.points, after)):
        dashboard = vx.explore(first, after=second)
        dashboard.analysis.cylinder_radius = 1
        np.testing.assert_allclose(dashboard.analysis.values, expected, atol=1e-6)
        point = dashboard.neighbors.query
        earlier, later = (np.mean(g["dots"], axis=0) for g in canvas(dashboard).marks["groups"])
        normal = dashboard.analysis.annotated()["normals"][point]
        assert (later - earlier) @ normal == pytest.approx(expected[point], abs=1e-6)


def test_two_scans_in_degrees_are_projected_into_one_zone(pair):
    def in_degrees(cloud):
        x, y, z = (cloud.points - ORIGIN).T
        return vx.PointCloud(np.c_[6 + (x - 11) / 80_000, 44 + y / 111_000, z], crs="EPSG:4326")

    before, after = in_degrees(pair[0]), in_degrees(pair[1][pair[1]["x"] > ORIGIN[0] + 8])
    assert before.to_crs("utm").crs != after.to_crs("utm").crs
    dashboard = vx.explore(before, after=after)
    assert np.nanmedian(dashboard.analysis.values) == pytest.approx(0.4 * 0.958, abs=0.03)
    before.crs, after.crs = "EPSG:4326+5703", "EPSG:4326+5773"
    with pytest.raises(ValueError, match="another datum"):
        vx.explore(before, after=after)


def test_a_pair_that_cannot_be_compared_is_refused_and_the_present_one_stays(pair):
    before, after = pair
    dashboard = vx.explore(before, after=after)
    values = dashboard.analysis.values
    for wrong, reason in (
        (vx.PointCloud(after.points, crs="EPSG:32611"), "32610.*32611.*to_crs"),
        (after.to_crs("EPSG:4326"), "to_crs"),
        (after.points + np.array([21, 0, 0]), "do not overlap"),
        (after.points + np.array([0, 0, 400]), "do not overlap"),
        (after.points[:, :2], r"expected \(n, 3\)"),
        (after.points * np.nan, "no finite point"),
    ):
        with pytest.raises(ValueError, match=reason):
            dashboard.show(before, after=wrong)
        assert dashboard.analysis.values is values


def test_a_wall_that_has_moved_overlaps_itself():
    wall = np.mgrid[:1, :12, :12].reshape(3, -1).T
    dashboard = vx.explore(wall, after=wall + np.array([0.5, 0, 0]))
    np.testing.assert_allclose(np.abs(dashboard.analysis.values), 0.5)


def test_refresh_reads_the_later_scan_again(pair):
    dashboard = vx.explore(pair[0], after=pair[1])
    earlier = np.nanmedian(dashboard.analysis.values)
    pair[1]["z"] = pair[1]["z"] + 1
    dashboard.refresh()
    assert np.nanmedian(dashboard.analysis.values) > earlier + 0.5


@pytest.mark.parametrize("suffix", ["laz", "ply", "pcd", "csv", "npz"])
def test_a_download_has_every_result_and_reopens_in_the_same_colours(pair, suffix, tmp_path):
    dashboard = vx.explore(pair[0], after=pair[1])
    saved = downloaded(dashboard, "all points", suffix, tmp_path)
    for name, values in vx.m3c2(*pair, chosen_radius(dashboard)).items():
        np.testing.assert_allclose(saved[name], values, atol=1e-6)
    difference = drawn_colors(vx.explore(saved)).astype(int) - drawn_colors(dashboard)
    assert np.abs(difference).max() <= 3


def test_the_default_download_has_every_point_and_reopens_on_the_latest_change(pair, tmp_path):
    compared = vx.PointCloud(pair[0].points, vx.m3c2(*pair, 1))
    saved = vx.read(*click_download(vx.explore(compared, after=compared.points), tmp_path))
    assert len(saved) == len(compared) and saved["significant"].any()
    assert not saved["computed_significant"].any()
    assert vx.explore(saved).color_by == "computed_distance"


def test_results_replace_neither_an_attribute_nor_each_other(pair):
    before, after = pair
    before["distance"] = before["change"] = before["x"]
    dashboard = vx.explore(before, after=after)
    assert dashboard.color_by == "change (computed)"
    dashboard.color_by = "normals"
    saved, change = dashboard.analysis.annotated(), vx.m3c2(*pair, 1)
    assert set(saved.attributes) == {*change, "change"} - {"significant"} | {
        f"computed_{name}" for name in ("distance", "significant", "normals")
    }
    np.testing.assert_array_equal(saved["distance"], before["x"])
    np.testing.assert_array_equal(saved["computed_normals"], dashboard.analysis.values)
    assert vx.explore(saved).color_by == "computed_distance"


def test_a_reload_keeps_the_pair_until_another_scan_is_opened(files, monkeypatch):
    given = {}
    monkeypatch.setattr("voxlens.cli._server.serve", lambda asked, *_, **__: given.update(asked))
    assert main(["explore", "a.npz", "--after", "b.npz"]) == 0
    first = page(str(files), memory=str(files / "first"), **given)
    assert words(first, "title").endswith("a.npz → b.npz")
    first.analysis.cylinder_radius, first.analysis.registration_error = 1.5, 0.02
    shutil.copytree(files / "first" / "kept", files / "second" / "kept")
    second = page(str(files), memory=str(files / "second"), **given)
    assert second.analysis.summary == first.analysis.summary

    upload(second, files / "a.npz")
    assert "b.npz is closed too" in words(second, "warnings")
    for dashboard in (second, page(str(files), memory=str(files / "second"), **given)):
        assert not offers_change(dashboard)
        assert dashboard.view.layers == ["scan"]
        assert not dashboard.analysis.annotated().attributes

    first.color_by = "z"
    reloaded = page(str(files), memory=str(files / "first"), **given)
    assert (reloaded.color_by, offers_change(reloaded)) == ("z", True)


def test_the_command_refuses_a_wrong_pair_before_serving(files, pair, monkeypatch, capsys):
    monkeypatch.setattr("voxlens.cli._server.serve", None)  # so that serving fails, not hangs
    vx.write("far.npz", vx.PointCloud(pair[1].points + 1000, crs=METRES))
    vx.write("zone.npz", vx.PointCloud(pair[1].points, crs="EPSG:32611"))
    for name, reason in (("far", "do not overlap"), ("zone", "--to-crs"), ("absent", "No such")):
        assert main(["explore", "a.npz", "--after", f"{name}.npz"]) == 1
        assert re.search(f"{name}.npz.*{reason}", capsys.readouterr().err)


def test_the_bmx_epochs_are_compared_in_metres(scan_path):
    paths = scan_path("bmx_2010.las"), scan_path("bmx_2023.las")
    dashboard = vx.explore(paths[0], after=paths[1])
    change = vx.m3c2(*map(vx.read, paths), chosen_radius(dashboard))
    np.testing.assert_array_equal(dashboard.analysis.values, change["distance"])
    assert 10 <= np.median(change["count_after"]) <= 20
    assert words(dashboard, "legend").startswith("change (m)")
