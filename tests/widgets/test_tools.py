"""The section, the ruler and the lasso, as Python sees them."""

import numpy as np
import pyproj
import pytest

import voxlens as vx
from voxlens.widgets import _stage
from widget_user import (
    canvas,
    click_download,
    click_point,
    control,
    downloaded,
    draw_lasso,
    drawn,
    drawn_places,
    drawn_rows,
    enter,
    in_picture,
    spot,
    tell,
    words,
)

FOOT = 0.3048
SQUARE = np.array([[-0.4, -0.4], [0.4, -0.4], [0.4, 0.4], [-0.4, 0.4]])


def in_square(view, points, shift=0):
    x, y, _ = in_picture(view, points)
    return (np.abs(x - shift) < 0.4) & (np.abs(y) < 0.4)


def changes_of(view, name):
    changes = []
    view.observe(lambda change: changes.append(change.new), name)
    return changes


def test_a_section_goes_both_ways_with_its_point_as_stored(cloud):
    cloud.crs = "EPSG:32612+8228"  # z in feet
    view = vx.show(cloud)
    seen = changes_of(view, "section")
    view.section = np.array([500_000, 4_900_000, 10]), [0, 0, 2], np.float32(0.5)
    assert view.section == ((500_000, 4_900_000, 10), (0, 0, 1), 0.5)
    assert canvas(view).slab == [500_000, 4_900_000, 10 * FOOT, 0, 0, 1, 0.5]
    assert view.summary.startswith("The section is at z = 10.000, and 0.5 m thick.")
    canvas(view).set_state({"slab": [500_001, 4_900_000, FOOT, 0.6, 0.8, 0, 2]})
    assert view.section == ((500_001, 4_900_000, 1), (0.6, 0.8, 0), 2)
    view.section = view.section
    canvas(view).set_state({"slab": []})
    assert [each and each.thickness for each in seen] == [0.5, 2, None]


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("section", 3, r"expected None or \(point, normal, thickness\)"),
        ("section", ((0, 0, 0), (0, 0, 0), 1), "normal is 0"),
        ("section", ((0, 0, np.nan), (0, 0, 1), 1), "point is .* finite"),
        ("section", ((0, 0, 0), (0, 0, 1), -1), "thickness is -1"),
        ("measured", [1, 2, 3], r"measured is .* shape \(2, 3\)"),
        ("up", "w", "up is 'w'"),
    ],
)
def test_a_bad_value_is_refused_and_the_last_good_one_stays(cloud, name, value, said):
    view = vx.show(cloud)
    view.section, view.measured = ((1, 2), (1, 0), 3), [[0, 0], [3, 4]]
    before = view.summary
    with pytest.raises(ValueError, match=said):
        setattr(view, name, value)
    assert view.summary == before


def test_the_ruler_has_the_exact_points_of_two_layers_and_a_length_in_the_unit_of_x(cloud):
    cloud.crs = "EPSG:32612+8228"
    above = vx.PointCloud(
        [(cloud.points[0] + (3, 4, 0)) * (1, 1, FOOT) + (0, 0, 12)], crs="EPSG:32612"
    )
    view = vx.show(scan=cloud, above=above)
    seen = changes_of(view, "measured")
    tell(view, "ruler", ends=[spot(view, 0, "scan"), spot(view, 0, "above")])
    first, second = view.measured
    np.testing.assert_array_equal(first, cloud.points[0])
    np.testing.assert_allclose(second - first, (3, 4, 12 / FOOT))
    assert canvas(view).ruler["label"] == "13.000 m"
    assert view.summary.endswith("is 13.000 m: 5 across and 12.000 up.")
    tell(view, "ruler", ends=[])
    assert (len(seen), view.measured, canvas(view).ruler) == (2, None, {})


def test_the_ruler_takes_the_clicked_place_on_a_face_or_on_a_layer_that_has_gone(rng):
    view = vx.show(map=rng.random((9, 3)))
    ends = [spot(view, 8), {"serial": drawn(view).serial, "row": None, "place": [1, 2, 3]}]
    view.update(map=rng.random((4, 3)))
    tell(view, "ruler", ends=ends)
    assert view.measured.tolist() == [end["place"] for end in ends]


def test_a_cloud_in_degrees_has_its_true_shape_and_is_measured_in_metres(scan_path):
    scan = vx.read(scan_path("chablais.laz"))[::50]
    degrees = scan.to_crs("EPSG:4326")
    view = vx.show(degrees, part=degrees.points[:2])
    tell(view, "ruler", ends=[spot(view, 0), spot(view, -1)])
    grid_scale = pyproj.Proj(scan.crs).get_factors(*degrees.points[0, :2]).parallel_scale
    true = np.linalg.norm((scan.points[-1] - scan.points[0]) / (grid_scale, grid_scale, 1))
    np.testing.assert_array_equal(view.measured, degrees.points[[0, -1]])
    assert float(canvas(view).ruler["label"].removesuffix(" m")) == pytest.approx(true, abs=2e-3)
    assert np.linalg.norm(np.subtract(*drawn_places(view)[[0, -1]])) == pytest.approx(
        true, rel=4e-3
    )
    np.testing.assert_allclose(drawn_places(view, "part"), drawn_places(view)[:2], 0, 1e-3)


def test_the_lasso_selects_among_all_points_and_not_only_those_drawn(cloud, monkeypatch):
    monkeypatch.setattr(_stage, "MOST_DRAWN", 100)
    view = vx.show(scan=cloud, other=cloud.points[::-2], off=cloud, path=np.eye(4) * np.nan)
    assert [mask.sum() for mask in view.selected.values()] == [0, 0, 0]
    seen = changes_of(view, "selected")
    drawn(view, "off").set_state({"visible": False})
    draw_lasso(view, SQUARE)
    expected = in_square(view, cloud.points)
    assert expected.sum() > 300
    np.testing.assert_array_equal(seen[0]["scan"], expected, strict=True)
    np.testing.assert_array_equal(view.selected["other"], expected[::-2])
    assert not view.selected["off"].any()
    assert list(drawn(view).selected) == expected[drawn_rows(view)].tolist()
    assert f"holds {expected.sum()} points of scan, " in words(view, "note")
    with pytest.raises(ValueError, match="read-only"):
        view.selected["scan"][0] = True
    draw_lasso(view, [])
    assert (len(seen), seen[1]["scan"].any(), drawn(view).selected) == (2, False, b"")


def test_lassos_add_and_remove_and_hold_only_what_the_section_shows(cloud):
    view = vx.show(scan=cloud)
    draw_lasso(view, SQUARE)
    draw_lasso(view, np.add(SQUARE, (0.6, 0)), "add")
    view.section = (0, 4_900_005, 0), (0, 1, 0), 1
    draw_lasso(view, SQUARE * 9, "remove")
    either = in_square(view, cloud.points) | in_square(view, cloud.points, 0.6)
    np.testing.assert_array_equal(
        view.selected["scan"], either & (abs(cloud["y"] - 4_900_005) > 0.5)
    )


@pytest.mark.parametrize(("button", "axes"), [("Top", [0, 1]), ("Side", [0, 2])])
def test_a_lasso_on_a_plan_or_an_elevation_holds_a_straight_column(rng, button, axes):
    points = rng.random((50_000, 3)) * (50, 50, 30) + (500_000, 4_900_000, 0)
    view = vx.show(points)
    control(view, button).click()
    canvas(view).set_state({"camera": closer(canvas(view).camera)})
    draw_lasso(view, np.add(SQUARE, 0.5))
    (held,) = view.selected.values()
    low, high = points[held][:, axes].min(axis=0), points[held][:, axes].max(axis=0)
    column = ((low + 0.01 < points[:, axes]) & (points[:, axes] < high - 0.01)).all(axis=1)
    assert held[column].all()
    assert column.sum() > 30


def closer(camera):
    """So close that some points are behind the eye."""
    eye, target, up = np.reshape(camera, (3, 3))
    return [*(target + (eye - target) / 9), *target, *up]


def test_an_empty_lasso_and_a_section_beside_the_scan_say_so(cloud):
    view = vx.show(cloud)
    view.section = cloud.points[0], (1, 0, 0), 5
    assert view.summary.endswith("thick.")
    view.section = (0, 0, 0), (1, 0, 0), 5
    draw_lasso(view, SQUARE)
    assert view.summary.endswith("beside all that is shown.\nThe lasso holds no point.")


def test_the_tools_are_cleared_when_the_view_goes_to_another_system(cloud):
    view = vx.show(scan=vx.PointCloud(cloud.points, crs="EPSG:32612"))
    view.section, view.measured = (cloud.points[0], (1, 0, 0), 9), cloud.points[:2]
    draw_lasso(view, SQUARE)
    view.update(scan=vx.PointCloud(cloud.points + 1000, crs="EPSG:2992"))
    assert (view.section, view.measured, view.summary) == (None, None, "")
    assert np.abs(in_picture(view, drawn_places(view))[:2]).max() < 1.4


def test_a_selection_follows_an_update_and_its_observer_may_update(cloud):
    view = vx.show(scan=cloud)
    view.observe(lambda change: view.update(picked=cloud[change.new["scan"]]), "selected")
    draw_lasso(view, SQUARE)
    expected = in_square(view, cloud.points)
    assert (len(drawn_rows(view, "picked")), view.selected["picked"].sum()) == (expected.sum(), 0)
    view.update(scan=cloud[1000:])
    np.testing.assert_array_equal(view.selected["scan"], expected[1000:])


def test_the_dashboard_has_the_tools_and_downloads_its_selection(cloud, tmp_path):
    dashboard = vx.explore(cloud, 1)
    enter(dashboard, "What to download", "selection")
    assert not click_download(dashboard, tmp_path)
    assert "with the Lasso first" in words(dashboard, "message")
    draw_lasso(dashboard, SQUARE)
    dashboard.color_by, dashboard.voxel_size = "outliers", 2
    saved, expected = (
        downloaded(dashboard, "selection", "npz", tmp_path),
        in_square(dashboard, cloud.points),
    )
    np.testing.assert_array_equal(saved.points, dashboard.cloud[expected].points)
    np.testing.assert_array_equal(saved["outlier"], vx.outliers(cloud)[expected])
    assert "The lasso holds" in dashboard.summary


def test_the_dashboard_takes_more_layers_until_another_scan_is_opened(cloud):
    dashboard = vx.explore(cloud, 1)
    view = dashboard.view
    view.update(voxels=dashboard.grid)
    view.section, view.measured = (cloud.points[0], (1, 0, 0), 1), cloud.points[:2]
    before, late = dashboard.neighbors.query, spot(view, 20)
    tell(view, "click", **spot(view, 3, "voxels"))
    dashboard.refresh()
    assert (view.layers, view.section.thickness) == (["scan", "voxels"], 1)
    assert dashboard.neighbors.query == before
    with pytest.raises(ValueError, match="'scan' is the page's own layer"):
        view.update(scan=cloud)
    dashboard.show(vx.PointCloud(cloud.points[:50], crs="EPSG:2154"))
    assert (view.layers, view.section, view.measured) == (["scan"], None, None)
    tell(view, "click", **late)
    assert "click again" in words(dashboard, "message")


def test_the_dashboard_and_its_view_have_one_axis_up(cloud):
    dashboard = vx.explore(cloud, 1)
    dashboard.view.up = "x"
    assert dashboard.up == "x"
    dashboard.up = "-y"
    assert (dashboard.view.up, canvas(dashboard).camera[6:]) == ("-y", [0, -1, 0])
    dashboard.show(cloud.points[:, :2])
    with pytest.raises(ValueError, match="up is 'y'"):
        dashboard.view.up = "y"
    assert dashboard.view.up == dashboard.up == "z"


def test_an_inspectors_selection_and_clicks_count_among_all_its_queries(rng):
    points = rng.random((300, 3))
    inspector = vx.widgets.NeighborInspector(points, points, splits=[0, 100, 300])
    inspector.batch = 1
    draw_lasso(inspector, 9 * SQUARE)
    assert np.flatnonzero(inspector.view.selected["queries"]).tolist() == list(range(100, 300))
    assert click_point(inspector, 7) == inspector.query == 107
